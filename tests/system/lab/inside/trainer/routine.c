/* Runs steps, and tells by the task's own clocks what their time went on. */

#include "trainer.h"

#include <err.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double cpu_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

struct clocks read_clocks(void)
{
    static _Thread_local int fd, owner;
    /* A forked child inherits its parent's descriptor. */
    if (owner != gettid()) {
        owner = gettid();
        fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    }
    char text[64] = "";
    if (pread(fd, text, sizeof text - 1, 0) <= 0)
        err(1, "schedstat");
    return (struct clocks){now(), cpu_seconds(), atoll(strchr(text, ' ')) / 1e9};
}

/* Mostly in user space, as Python is. */
void burn(double seconds)
{
    for (double until = cpu_seconds() + seconds; cpu_seconds() < until;)
        for (volatile int turn = 0; turn < 5000; turn++) {}
}

static void step_set_up(struct step *step, const char *text)
{
    char cause[32];
    if (sscanf(text, "%15[^:]:%d:%d:%31[^:]:%127s", step->kind, &step->count, &step->mib, cause, step->path) < 4)
        errx(2, "%s is not KIND:COUNT:MIB:CAUSE:PATH", text);
    for (step->cause = 0; strcmp(cause_names[step->cause], cause);)
        if (++step->cause == CAUSES)
            errx(2, "no cause is called %s", cause);
    bool is_timed = !strcmp(step->kind, "compute") || !strcmp(step->kind, "sleep") ||
                    !strcmp(step->kind, "lock");
    if (is_timed || file_set_up(step))
        return;
    step->work = find_work(step->kind);
    step->best = best_cost(step->work);
    if (step->work->set_up)
        step->work->set_up(step->mib * MIB, 0);
}

void routine_set_up(struct routine *routine, const char *text)
{
    *routine = (struct routine){.seed = gettid()};
    char *rest = strdup(text);
    for (char *each; routine->length < MAX_STEPS && (each = strsep(&rest, " ")) && *each;)
        step_set_up(&routine->steps[routine->length++], each);
}

/* As for a future that a download completes. */
static void wait_on_lock(double seconds)
{
    struct timespec timeout = {seconds, (seconds - (long)seconds) * 1e9};
    syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &timeout);
}

static void step_run(struct step *step, unsigned *seed)
{
    /* Real steps vary, and so must these, or they could keep in phase with a sampler. */
    double seconds = step->count / 1000.0 * (0.8 + 0.4 * rand_r(seed) / RAND_MAX);
    if (!strcmp(step->kind, "compute"))
        burn(seconds);
    else if (!strcmp(step->kind, "sleep"))
        sleep_until(now() + seconds);
    else if (!strcmp(step->kind, "lock"))
        wait_on_lock(seconds);
    else
        for (int turn = 0; turn < step->count; turn++)
            step->work ? (void)step->work->step() : file_access(step, rand_r(seed));
}

/* `own` gets the time that the steps would take with nothing in their way. */
struct cost routine_run(struct routine *routine, enum cause own)
{
    struct cost cost = {0};
    for (struct step *step = routine->steps; step < routine->steps + routine->length; step++) {
        struct clocks start = read_clocks();
        step_run(step, &routine->seed);
        struct clocks end = read_clocks();
        double delay = end.delay - start.delay, rest = end.wall - start.wall - delay;
        /* Compaction and reclaim run on the task's own CPU time. */
        double needed = step->best ? step->best * step->count : end.cpu - start.cpu;
        double stalled = step->cause != CODE && rest > needed ? rest - needed : 0;
        cost.seconds[DELAY] += delay;
        cost.seconds[step->cause] += stalled;
        cost.seconds[own] += rest - stalled;
    }
    return cost;
}
