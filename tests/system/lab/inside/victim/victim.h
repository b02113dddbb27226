#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MIB (1ul << 20)
#define MAX_WORKERS 64

/* A kind of work, cut into steps that cost about the same when nothing is in their way. */
struct work {
    const char *name;
    void (*set_up)(size_t bytes, int worker);
    /* Returns false when the work has run out. The next call starts it again. */
    bool (*step)(void);
    /* Costs what an unhindered step does. Without one, a step is all waiting. */
    void (*rehearse)(void);
    /* A fixed amount of work makes the total times of two runs comparable. */
    enum { TIMED, TO_THE_END } length;
};

/* What a worker measured in one run, in seconds. */
struct loss {
    double lost, longest;
};

/* The GPU as the trainer sees it: busy time handed out so far, and when that ends. */
struct gpu {
    _Atomic unsigned version;
    _Atomic double granted, until;
};

double now(void);
void sleep_until(double time);
void *shared(size_t bytes);
int fork_child(const char *name);

const struct work *find_work(const char *name);

void gpu_compute(struct gpu *gpu, double seconds);
_Noreturn void gpu_publish(struct gpu *gpu, const char *header, const char *path);
