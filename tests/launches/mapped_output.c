/* An output lies in a file whose pages are on the disk alone, and a kernel sets a few of its cells. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
enum { N = 1 << 20, FEW = 16 };
static int first[N];

int main(void)
{
    for (int sharing = 0; sharing < 2; sharing++) {
        char name[] = "/tmp/mapped_output.XXXXXX";
        int file = mkstemp(name);
        for (int i = 0; i < N; i++)
            first[i] = i % 7 + 1;
        if (unlink(name) || write(file, first, sizeof first) != sizeof first || fsync(file))
            return 1;
        posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
        int *a = mmap(0, sizeof first, PROT_READ | PROT_WRITE, sharing ? MAP_SHARED : MAP_PRIVATE, file, 0);
#pragma acc data copyout(a[0:N])
#pragma acc parallel loop
        for (int i = 0; i < FEW; i++)
            a[i * i * i * 211] = 100;
        long sum = 0;
        for (int i = 0; i < N; i++)
            sum += a[i];
        printf("%ld\n", sum);
    }
}
