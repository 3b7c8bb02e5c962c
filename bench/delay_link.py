"""Joins two new network devices, `near` and `far`, by a link with a delay.

Usage: delay_link.py MICROSECONDS. It stands in for netem, which some kernels lack.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000


def device(name: bytes) -> int:
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", name, IFF_TUN | IFF_NO_PI))
    return descriptor


def relay(delay: float) -> None:
    near, far = device(b"near"), device(b"far")
    other = {near: far, far: near}
    under_way: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(0, under_way[0][0] - time.monotonic()) if under_way else None
        for source in select.select(other, [], [], wait)[0]:
            under_way.append((time.monotonic() + delay, other[source], os.read(source, 1 << 16)))
        while under_way and under_way[0][0] <= time.monotonic():
            _, target, packet = under_way.popleft()
            # A device that is not up yet loses packets, as a cable would.
            try:
                os.write(target, packet)
            except OSError:
                continue


if __name__ == "__main__":
    relay(float(sys.argv[1]) / 1e6)
