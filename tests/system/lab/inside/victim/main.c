/* A job that does chosen work and measures the time it loses.
 *
 *   victim [-c CGROUP_DIR]... [-t SECONDS -b SECONDS -h HEADER -g SCENARIO] KIND:MIB:STEPS...
 *
 * Each KIND starts a worker. When all are set up, their pids are printed. Each number read from
 * standard input then starts a run, that many seconds long if timed, answered with the line
 * "TOTAL LOST LONGEST GPU_IDLE". SIGUSR1 ends a timed run early.
 *
 * With -t the job is a trainer: every STEPS steps make a batch for a bounded queue, and the main
 * process keeps the GPU busy for -t seconds with each. STEPS of 0 means as many as take -b seconds
 * unhindered. SCENARIO is rewritten with the file HEADER and the GPU's utilization. */

#include "victim.h"

#include <err.h>
#include <limits.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define QUEUE_BATCHES 4

static struct {
    sem_t go[MAX_WORKERS], done, room, batches;
    _Atomic double deadline;
    struct loss losses[MAX_WORKERS];
    struct meter gpu;
} *job;

static double compute_seconds, batch_seconds;

static bool timed_step(const struct work *work, double *best, struct loss *loss)
{
    double start = now();
    bool more = work->step();
    double extra = now() - start - *best;
    /* The rehearsals may all have been hindered too. */
    if (extra < 0)
        *best += extra;
    /* Anything less is the emulator's jitter. */
    if (extra > *best / 2 + 0.0002) {
        loss->lost += extra;
        if (extra > loss->longest)
            loss->longest = extra;
    }
    return more;
}

static _Noreturn void worker(int index, const char *spec)
{
    char kind[16];
    size_t mib;
    int steps;
    if (sscanf(spec, "%15[^:]:%zu:%d", kind, &mib, &steps) != 3)
        errx(2, "%s is not KIND:MIB:STEPS", spec);
    const struct work *work = find_work(kind);

    /* Pinned, so that a rival's workers can be put on the same CPUs. */
    cpu_set_t cpu;
    CPU_ZERO(&cpu);
    CPU_SET(index % sysconf(_SC_NPROCESSORS_ONLN), &cpu);
    sched_setaffinity(0, sizeof cpu, &cpu);
    mlockall(MCL_CURRENT | MCL_ONFAULT);

    double best = best_cost(work);
    if (!steps && best)
        steps = batch_seconds / best;
    if (work->set_up)
        work->set_up(mib * MIB, index);

    for (struct loss *loss = &job->losses[index];;) {
        sem_post(&job->done);
        sem_wait(&job->go[index]);
        *loss = (struct loss){0};
        if (!compute_seconds) {
            while (timed_step(work, &best, loss) && (work->length == TO_THE_END || now() < job->deadline)) {}
            continue;
        }
        while (!sem_wait(&job->room) && now() < job->deadline) {
            for (int step = 0; step < steps && now() < job->deadline; step++)
                timed_step(work, &best, loss);
            sem_post(&job->batches);
        }
    }
}

/* Returns how long the GPU sat idle. */
static double train(double seconds, int workers)
{
    /* The GPU starts with a batch in hand, as it does in the middle of an epoch. */
    double start = now(), granted = job->gpu.granted;
    for (;;) {
        sleep_until(meter_run(&job->gpu, compute_seconds));
        if (now() >= start + seconds)
            break;
        sem_wait(&job->batches);
        sem_post(&job->room);
    }
    double idle = now() - start - (job->gpu.granted - granted);
    job->deadline = 0;
    for (int i = 0; i < workers; i++)
        sem_post(&job->room);
    return idle;
}

static void run(double seconds, int workers)
{
    double start = now();
    /* A trainer's workers go on until the main process has had its last batch. */
    job->deadline = compute_seconds ? INT_MAX : start + seconds;
    sem_init(&job->room, true, QUEUE_BATCHES);
    sem_init(&job->batches, true, 0);
    for (int i = 0; i < workers; i++)
        sem_post(&job->go[i]);
    double idle = compute_seconds ? train(seconds, workers) : 0;
    for (int i = 0; i < workers; i++)
        sem_wait(&job->done);

    struct loss all = {0};
    for (int i = 0; i < workers; i++) {
        all.lost += job->losses[i].lost / workers;
        if (job->losses[i].longest > all.longest)
            all.longest = job->losses[i].longest;
    }
    printf("%f %f %f %f\n", now() - start, all.lost, all.longest, idle);
}

/* A child that dies would leave the main process waiting for ever. */
static void child_died(int signal) { _exit(1); }

static void end_run(int signal) { job->deadline = 0; }

int main(int argc, char **argv)
{
    const char *cgroups[argc], *header = NULL, *scenario = NULL;
    int groups = 0;
    for (int option; (option = getopt(argc, argv, "c:t:b:h:g:")) != -1;) {
        switch (option) {
        case 'c': cgroups[groups++] = optarg; break;
        case 't': compute_seconds = atof(optarg); break;
        case 'b': batch_seconds = atof(optarg); break;
        case 'h': header = optarg; break;
        case 'g': scenario = optarg; break;
        default: return 2;
        }
    }
    int workers = argc - optind;
    if (workers < 1 || workers > MAX_WORKERS)
        errx(2, "give 1 to %d workers", MAX_WORKERS);

    setlinebuf(stdout);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = child_died, .sa_flags = SA_NOCLDSTOP}, NULL);
    job = shared(sizeof *job);
    sem_init(&job->done, true, 0);
    signal(SIGUSR1, end_run);
    /* Outside the cgroup: the job's limits do not slow a real GPU's reporting either. */
    if (scenario && !fork_child("gpu"))
        gpu_publish(&job->gpu, header, scenario);
    for (int i = 0; i < groups; i++)
        join_cgroup(cgroups[i]);

    pid_t pids[workers];
    for (int i = 0; i < workers; i++) {
        sem_init(&job->go[i], true, 0);
        if (!(pids[i] = fork_child(compute_seconds ? "pt_data_worker" : "victim")))
            worker(i, argv[optind + i]);
        /* One at a time, so that each rehearses undisturbed. */
        sem_wait(&job->done);
    }
    mlockall(MCL_CURRENT | MCL_ONFAULT);
    for (int i = 0; i < workers; i++)
        printf("%d%c", pids[i], i + 1 < workers ? ' ' : '\n');

    for (double seconds; scanf("%lf", &seconds) == 1;)
        run(seconds, workers);
}
