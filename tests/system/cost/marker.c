// Preloaded, it shows each allocation to strace as a system call that steadyd never makes.
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static void *marked(void *memory) {
    syscall(SYS_getpgid, 0);
    return memory;
}

void *malloc(size_t size) { return marked(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return marked(__libc_calloc(count, size)); }
void *realloc(void *old, size_t size) { return marked(__libc_realloc(old, size)); }
