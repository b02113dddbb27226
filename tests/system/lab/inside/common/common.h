#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MIB (1ul << 20)
#define PAGE 4096ul
/* NVML's own sampling period on most GPUs. */
#define GPU_PERIOD (1.0 / 6)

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

/* Time that a GPU spends in one state: what has been handed out so far, and when that ends. */
struct meter {
    _Atomic unsigned version;
    _Atomic double granted, until;
};

double now(void);
void sleep_until(double time);
void *shared(size_t bytes);
int fork_child(const char *name);
void join_cgroup(const char *directory);

const struct work *find_work(const char *name);
double best_cost(const struct work *work);

double meter_run(struct meter *meter, double seconds);
void meter_stop(struct meter *meter);
double meter_read(struct meter *meter, double *time);
