// A memory-heavy job. Each line of input gives the seconds to step for, and a share to lengthen
// each step by. It answers with the steps' times.
// A step maps and faults new memory, as a loader does for a batch, and copies old memory into it.
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BATCH = 4 << 20, BATCHES = 64, MOST_STEPS = 1 << 18 };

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
    static double times[MOST_STEPS];
    for (double seconds, slowed_by; scanf("%lf %lf", &seconds, &slowed_by) == 2;) {
        int steps = 0;
        for (double end = now() + seconds; now() < end && steps < MOST_STEPS; steps++) {
            double start = now();
            munmap(memcpy(map(BATCH), data + (size_t)(steps % BATCHES) * BATCH, BATCH), BATCH);
            double finish = start + (now() - start) * (1 + slowed_by);
            while (now() < finish) continue;
            times[steps] = now() - start;
        }
        for (int step = 0; step < steps; step++) printf("%.7f ", times[step]);
        puts("");
        fflush(stdout);
    }
}
