/* The training loop: take a batch, do the host's part, compute on the GPU, meet the other ranks. */

#include "trainer.h"

#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#define FOR_EVER 1e6

static struct slot *slot;
static bool spins;

static double least(double a, double b) { return a < b ? a : b; }

/* The wait is put down to the same causes, in the same shares, as the time that the batch took. */
static void wait_for_batch(void)
{
    struct clocks start = read_clocks();
    struct cost batch = loader_next();
    struct clocks end = read_clocks();
    double delay = end.delay - start.delay, total = 1e-9;
    for (int cause = 0; cause < CAUSES; cause++)
        total += batch.seconds[cause];
    for (int cause = 0; cause < CAUSES; cause++)
        batch.seconds[cause] *= (end.wall - start.wall - delay) / total;
    batch.seconds[DELAY] += delay;
    add_cost(slot->idle, &batch);
}

/* The GPU idles if the rank is late to see that it has finished. */
static void count_lateness(struct clocks start, double due)
{
    struct clocks end = read_clocks();
    if (end.wall > due)
        add_cost(slot->idle, &(struct cost){{[DELAY] = least(end.wall - due, end.delay - start.delay)}});
}

static void compute(double seconds)
{
    struct clocks start = read_clocks();
    double until = meter_run(&slot->working, seconds);
    while (now() < until)
        spins ? burn(0.0002) : sleep_until(until);
    count_lateness(start, until);
}

/* The last rank to arrive ends the others' spin, as its GPU would, whatever their hosts are doing. */
static void all_reduce(struct slot *first, int ranks)
{
    struct clocks start = read_clocks();
    meter_run(&slot->spinning, FOR_EVER);
    if (++first->arrived == ranks) {
        first->arrived = 0;
        for (int index = 0; index < ranks; index++)
            meter_stop(&first[index].spinning);
        for (int index = 0; index < ranks; index++)
            sem_post(&first[index].released);
    }
    while (spins ? sem_trywait(&slot->released) : sem_wait(&slot->released))
        burn(0.0002);
    count_lateness(start, slot->spinning.until);
}

void bystander(const char *steps, bool alone)
{
    struct routine routine;
    routine_set_up(&routine, steps);
    struct slot *own = own_slot();
    if (alone) {
        own->pid = getpid();
        own->ready = true;
    }
    board_await_start();
    for (;;) {
        struct cost cost = routine_run(&routine, CODE);
        add_cost(own->aside, &cost);
    }
}

static void *bystander_thread(void *unused) { bystander(setting("THREAD"), false); }

static void start_company(void)
{
    if (*setting("CHILD") && !fork_child("python"))
        become("uploader", (char *[]){"wandb-core", NULL});
    if (*setting("THREAD"))
        start_thread("python", bystander_thread, NULL);
    start_idle_thread("cuda-EvtHandlr", true);
    start_idle_thread("pt_autograd_0", false);
}

/* The GPU is busy 30% of the time, and nothing is in the way. */
static void warm_up(double until)
{
    while (now() < until) {
        compute(0.03);
        sleep_until(now() + 0.07);
        add_cost(slot->idle, &(struct cost){{[CODE] = 0.07}});
    }
}

void rank(void)
{
    slot = own_slot();
    spins = number("SPINS");
    int index = number("RANK"), ranks = number("RANKS") + number("ABSENT");
    int workers = number("WORKERS"), every = number("EVERY");
    double seconds = number("GPU_SECONDS");
    slot->pid = getpid();
    slot->gpu = number("GPU") + index;
    slot->gib = number("GIB");
    sem_init(&slot->released, true, 0);

    if (workers)
        loader_start();
    start_company();
    mlockall(MCL_CURRENT | MCL_ONFAULT);
    struct routine host;
    routine_set_up(&host, setting("HOST"));
    slot->ready = true;
    board_await_start();

    /* A notebook's kernel between cells. */
    while (!seconds)
        poll(NULL, 0, -1);
    warm_up(board->began + number("WARM_UP"));
    if (workers)
        loader_prefetch();
    for (int step = 1;; step++) {
        if (workers)
            wait_for_batch();
        if (step % every == 0) {
            struct cost cost = routine_run(&host, CODE);
            add_cost(slot->idle, &cost);
        }
        compute(seconds);
        if (ranks > 1)
            all_reduce(slot - index, ranks);
    }
}
