#pragma once

#include "../common/common.h"

#include <semaphore.h>

#define MAX_SLOTS 16
#define MAX_GPUS 8
#define MAX_WORKERS 16
#define MAX_STEPS 4

/* What time went on. CODE is a rank's own, and INPUT a loader's. DELAY is waiting for a CPU. */
enum cause { CODE, INPUT, DELAY, DISK, NETWORK, SWAP, MEMORY_LIMIT, COMPACTION, CAUSES };
extern const char *const cause_names[CAUSES];

struct cost {
    double seconds[CAUSES];
};

/* One rank or bystander. */
struct slot {
    _Atomic int pid, gpu, gib;
    _Atomic bool ready;
    struct meter working, spinning;
    /* Why its GPU idled; and what its loader or its bystanders spent, whether or not it did. */
    _Atomic double idle[CAUSES], aside[CAUSES];
    sem_t released;
    /* Of a run's first rank: how many have reached the collective. */
    _Atomic int arrived;
};

/* A file that the jobs, the GPUs' publisher and the host's commands all map. */
struct board {
    _Atomic double began, paused;
    struct slot slots[MAX_SLOTS];
};
extern struct board *board;

struct step {
    char kind[16], path[128];
    int count, mib;
    enum cause cause;
    const struct work *work;
    double best;
    int fd;
    char *memory;
};

/* What makes one batch, or one turn of any other loop. */
struct routine {
    int length;
    unsigned seed;
    struct step steps[MAX_STEPS];
};

/* A task's own clocks. */
struct clocks {
    double wall, cpu, delay;
};

const char *setting(const char *name);
double number(const char *name);
bool is(const char *name, const char *value);
void start_thread(const char *name, void *(*body)(void *), void *argument);
void start_idle_thread(const char *name, bool polls);
_Noreturn void become(const char *role, char *const command[]);

void board_open(const char *path);
void board_await_start(void);
void board_print(void);
void add_cost(_Atomic double total[CAUSES], const struct cost *cost);
_Noreturn void publish(const char *scenario, int gpus);

struct clocks read_clocks(void);
void burn(double seconds);
void routine_set_up(struct routine *routine, const char *text);
struct cost routine_run(struct routine *routine, enum cause own);

bool file_set_up(struct step *step);
void file_access(struct step *step, unsigned random);

void loader_start(void);
void loader_prefetch(void);
struct cost loader_next(void);
_Noreturn void forkserver(void);

struct slot *own_slot(void);
_Noreturn void rank(void);
_Noreturn void bystander(const char *steps, bool alone);
