/* PyTorch's DataLoader: each worker has two batches on order, and the rank takes them in turn. */

#include "trainer.h"

#include <err.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PREFETCH 2
/* Fixed, so that a forkserver finds them after its exec. */
#define FIRST_FD 100
#define PINNED (2 * MAX_WORKERS)

/* Queue 2N has worker N's orders, and 2N + 1 its batches. A batch is the cost of making it. */
static sem_t filled[PINNED + 1];
static int workers;
static bool threads;

/* Python's threads wait for each other on a lock, and its processes in poll. */
static bool uses_lock(int queue) { return threads || queue == PINNED; }

static void open_queue(int queue)
{
    int ends[2];
    if (pipe(ends))
        err(1, "pipe");
    for (int end = 0; end < 2; end++) {
        dup2(ends[end], FIRST_FD + 2 * queue + end);
        close(ends[end]);
    }
    sem_init(&filled[queue], false, 0);
}

static void put(int queue, struct cost batch)
{
    if (write(FIRST_FD + 2 * queue + 1, &batch, sizeof batch) != sizeof batch)
        err(1, "writing to a queue");
    if (uses_lock(queue))
        sem_post(&filled[queue]);
}

static struct cost get(int queue)
{
    struct cost batch;
    struct pollfd readable = {FIRST_FD + 2 * queue, POLLIN, 0};
    while (uses_lock(queue) ? sem_wait(&filled[queue]) : poll(&readable, 1, 5000) < 1) {}
    if (read(readable.fd, &batch, sizeof batch) != sizeof batch)
        err(1, "reading from a queue");
    return batch;
}

static void *work(void *argument)
{
    int orders = 2 * (long)argument;
    if (number("PINNED_WORKERS"))
        sched_setaffinity(0, sizeof(cpu_set_t), &(cpu_set_t){{1}});
    struct routine routine;
    routine_set_up(&routine, setting("LOAD"));
    struct slot *slot = own_slot();
    for (struct cost batch = {0};;) {
        put(orders + 1, batch);
        get(orders);
        batch = routine_run(&routine, INPUT);
        add_cost(slot->aside, &batch);
    }
    return NULL;
}

static void fork_workers(void)
{
    for (long index = 0; index < number("WORKERS"); index++) {
        if (fork_child(is("LOADER", "unnamed") ? "python" : "pt_data_worker"))
            continue;
        start_idle_thread("QueueFeederThre", false);
        /* Only what the steps allocate may be swapped. */
        mlockall(MCL_CURRENT | MCL_ONFAULT);
        work((void *)index);
    }
}

void forkserver(void)
{
    fork_workers();
    for (;;)
        poll(NULL, 0, -1);
}

static void start_forkserver(void)
{
    if (!fork_child("python"))
        become("tracker", (char *[]){"python", "-c", "from multiprocessing.resource_tracker import main;main(5)", NULL});
    if (!fork_child("python"))
        become("forkserver", (char *[]){"python", "-c", "from multiprocessing.forkserver import main; main(6, 7, ['__main__'])", NULL});
}

/* Returns when every worker is set up. */
void loader_start(void)
{
    workers = number("WORKERS");
    threads = is("LOADER", "threads");
    for (int queue = 0; queue < 2 * workers; queue++)
        open_queue(queue);
    if (is("LOADER", "forkserver"))
        start_forkserver();
    else if (!threads)
        fork_workers();
    for (long index = 0; threads && index < workers; index++)
        start_thread("python", work, (void *)index);
    for (int index = 0; index < workers; index++)
        get(2 * index + 1);
}

static void *pin_batches(void *unused)
{
    for (int turn = 0;; turn = (turn + 1) % workers)
        put(PINNED, get(2 * turn + 1));
    return NULL;
}

void loader_prefetch(void)
{
    if (is("LOADER", "pin_memory")) {
        open_queue(PINNED);
        start_thread("pt_data_pin", pin_batches, NULL);
    }
    for (int order = 0; order < PREFETCH * workers; order++)
        put(2 * (order % workers), (struct cost){0});
}

struct cost loader_next(void)
{
    static int turn;
    struct cost batch = get(is("LOADER", "pin_memory") ? PINNED : 2 * turn + 1);
    put(2 * turn, (struct cost){0});
    turn = (turn + 1) % workers;
    return batch;
}
