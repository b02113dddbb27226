/* Clocks, memory and processes. */

#include "common.h"

#include <err.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

void sleep_until(double time)
{
    struct timespec until = {time, (time - (long)time) * 1e9};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

/* Locked, because a recipe that swaps the victim out must not take its bookkeeping too. */
void *shared(size_t bytes)
{
    int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_LOCKED;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

/* Forks a named process that dies with its parent. */
int fork_child(const char *name)
{
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, name);
    }
    return pid;
}

void join_cgroup(const char *directory)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/cgroup.procs", directory);
    FILE *procs = fopen(path, "w");
    if (!procs || fputs("0", procs) < 0 || fclose(procs))
        err(1, "%s", path);
}
