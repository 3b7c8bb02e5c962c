/* Preloaded, this makes a machine behave as one whose pages have 64 KiB, as a GH200's do. Where such a kernel would refuse
   an address, it ends the process. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE ((size_t)65536)
#define SMALL 4096
#define WHOLE(bytes) (((bytes) + PAGE - 1) / PAGE * PAGE)

static void *aligned(void *at, const char *call)
{
    if ((uintptr_t)at % PAGE) {
        fprintf(stderr, "%s at %p, which starts no page\n", call, at);
        abort();
    }
    return at;
}

int getpagesize(void) { return PAGE; }

long sysconf(int name)
{
    long value = ((long (*)(int))dlsym(RTLD_NEXT, "sysconf"))(name);
    return name == _SC_PAGESIZE ? PAGE : name == _SC_PHYS_PAGES ? value / (PAGE / SMALL) : value;
}

void *mmap(void *at, size_t bytes, int access, int flags, int file, off_t offset)
{
    aligned((void *)offset, "a file's offset");
    if (!(flags & MAP_FIXED)) {
        char *room = (char *)syscall(SYS_mmap, NULL, WHOLE(bytes) + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (room == MAP_FAILED)
            return room;
        at = (void *)WHOLE((uintptr_t)room);
    }
    return (void *)syscall(SYS_mmap, aligned(at, "mmap"), WHOLE(bytes), access, flags | MAP_FIXED, file, offset);
}

void *mmap64(void *at, size_t bytes, int access, int flags, int file, off_t offset) { return mmap(at, bytes, access, flags, file, offset); }
int munmap(void *at, size_t bytes) { return syscall(SYS_munmap, aligned(at, "munmap"), WHOLE(bytes)); }
int mprotect(void *at, size_t bytes, int access) { return syscall(SYS_mprotect, aligned(at, "mprotect"), WHOLE(bytes), access); }
int madvise(void *at, size_t bytes, int advice) { return syscall(SYS_madvise, aligned(at, "madvise"), WHOLE(bytes), advice); }
int msync(void *at, size_t bytes, int flags) { return syscall(SYS_msync, aligned(at, "msync"), bytes, flags); }

int mincore(void *at, size_t bytes, unsigned char *states)
{
    for (size_t page = 0; page < WHOLE(bytes) / PAGE; page++) {
        states[page] = 0;
        for (size_t part = 0; part < PAGE; part += SMALL) {
            unsigned char state = 0;
            syscall(SYS_mincore, (char *)aligned(at, "mincore") + page * PAGE + part, SMALL, &state);
            states[page] |= state;
        }
    }
    return 0;
}
