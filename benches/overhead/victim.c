// A memory-heavy job. For each line of input it takes that many steps, and prints their times.
// A step maps and faults new memory, as a loader does for a batch, and copies old memory into it.
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BATCH = 4 << 20, BATCHES = 64 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static char *map(size_t bytes) {
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) err(1, "mmap");
    return memory;
}

int main(void) {
    char *data = memset(map((size_t)BATCH * BATCHES), 1, (size_t)BATCH * BATCHES);
    for (int steps; scanf("%d", &steps) == 1;) {
        double *times = calloc(steps, sizeof *times);
        if (!times) err(1, "calloc");
        for (int step = 0; step < steps; step++) {
            double start = now();
            munmap(memcpy(map(BATCH), data + (size_t)(step % BATCHES) * BATCH, BATCH), BATCH);
            times[step] = now() - start;
        }
        for (int step = 0; step < steps; step++) printf("%.7f ", times[step]);
        puts("");
        fflush(stdout);
        free(times);
    }
}
