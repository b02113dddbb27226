/* The kinds of work. Each worker is a process, so the state here is one worker's. */

#include "common.h"

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE (2 * MIB)
#define CHUNK (256 * 1024ul)
#define HOLE (64 * 1024ul)
#define SAMPLE (128 * 1024ul)
#define SHUFFLE_TURNOVER 4
#define REHEARSALS 12

static char *region;
static size_t size, offset;
static int disk;
static off_t disk_start;

static char *map(size_t bytes, int advice)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *memory = mmap(NULL, bytes + HUGE_PAGE, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    memory += -(size_t)memory % HUGE_PAGE;
    madvise(memory, bytes, advice);
    return memory;
}

/* Not zeroes: Linux 6.12 swaps a page of zeroes without using the disk. */
static void touch(volatile char *memory, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += PAGE)
        memory[at] = 1;
}

static bool advance(size_t bytes)
{
    offset += bytes;
    if (offset + bytes > size)
        offset = 0;
    return offset != 0;
}

static void borrow_chunk(void)
{
    static char *scratch;
    if (!scratch)
        scratch = map(CHUNK, MADV_NOHUGEPAGE);
    touch(scratch, CHUNK);
    madvise(scratch, CHUNK, MADV_DONTNEED);
}

static void reserve(size_t bytes, int worker)
{
    size = bytes;
    region = map(bytes, MADV_NOHUGEPAGE);
}

static void fill(size_t bytes, int worker)
{
    reserve(bytes, worker);
    touch(region, size);
}

static void fragment(size_t bytes, int worker)
{
    reserve(bytes, worker);
    if (madvise(region, size, MADV_POPULATE_WRITE))
        err(1, "filling memory");
    for (size_t at = 0; at < size; at += 2 * HOLE)
        madvise(region + at, HOLE, MADV_DONTNEED);
}

/* The raw device has blocks to read without anyone writing them first. */
static void open_disk(size_t bytes, int worker, int flags)
{
    disk = open("/dev/data", O_RDONLY | flags);
    if (disk < 0)
        err(1, "/dev/data");
    region = map(CHUNK, MADV_NOHUGEPAGE);
    touch(region, CHUNK);
    size = bytes;
    disk_start = worker * bytes;
}

static void open_direct(size_t bytes, int worker) { open_disk(bytes, worker, O_DIRECT); }
static void open_cached(size_t bytes, int worker) { open_disk(bytes, worker, 0); }

static bool read_disk(size_t bytes)
{
    if (pread(disk, region, bytes, disk_start + offset) != (ssize_t)bytes)
        err(1, "reading /dev/data");
    return advance(bytes);
}

static bool read_page(void) { return read_disk(PAGE); }
static bool read_chunk(void) { return read_disk(CHUNK); }

/* A millisecond of CPU time, however fast the emulator is. */
static void compute(void)
{
    double spent = 0, last = now();
    while (spent < 0.001) {
        double time = now();
        /* A longer gap is time when this process was not running. */
        if (time - last < 0.0002)
            spent += time - last;
        last = time;
    }
}

static bool spin(void)
{
    compute();
    return true;
}

static void doze(void) { usleep(20000); }

static bool nap(void)
{
    doze();
    return true;
}

static bool grow(void)
{
    if (offset == 0)
        madvise(region, size, MADV_DONTNEED);
    touch(region + offset, CHUNK);
    return advance(CHUNK);
}

/* A shuffle buffer: samples arrive a huge page at a time and leave in random order. Memory stays
 * fragmented, where a plain array would get back the huge pages it had freed. */
static char **samples;
static size_t slots;

static void open_shuffle(size_t bytes, int worker)
{
    slots = bytes / SAMPLE;
    samples = calloc(slots, sizeof *samples);
    size = bytes * SHUFFLE_TURNOVER;
}

static char *load_samples(void)
{
    /* NumPy asks for huge pages in the same way. */
    char *page = map(HUGE_PAGE, MADV_HUGEPAGE);
    touch(page, HUGE_PAGE);
    /* Split it, so that its parts can be freed, and keep khugepaged from joining them again. */
    madvise(page, PAGE, MADV_COLD);
    madvise(page, HUGE_PAGE, MADV_NOHUGEPAGE);
    return page;
}

static void load_and_drop(void)
{
    char *page = load_samples();
    for (size_t at = 0; at < HUGE_PAGE; at += SAMPLE)
        munmap(page + at, SAMPLE);
}

static bool shuffle(void)
{
    char *page = load_samples();
    for (size_t at = 0; at < HUGE_PAGE; at += SAMPLE) {
        char **slot = &samples[rand() % slots];
        if (*slot)
            munmap(*slot, SAMPLE);
        *slot = page + at;
    }
    return advance(HUGE_PAGE);
}

static bool churn(void)
{
    borrow_chunk();
    return true;
}

/* One page in each stretch, so that swap readahead cannot serve the next step. */
static bool revisit(void)
{
    touch(region + offset, PAGE);
    return advance(HOLE);
}

const struct work *find_work(const char *name)
{
    static const struct work all[] = {
        {"nap", NULL, nap, doze, TIMED},
        {"spin", NULL, spin, compute, TIMED},
        {"fragment", fragment, nap, doze, TIMED},
        {"grow", reserve, grow, borrow_chunk, TO_THE_END},
        {"shuffle", open_shuffle, shuffle, load_and_drop, TO_THE_END},
        {"churn", fill, churn, borrow_chunk, TIMED},
        {"revisit", fill, revisit, NULL, TIMED},
        {"read", open_direct, read_page, NULL, TIMED},
        {"stream", open_cached, read_chunk, NULL, TIMED},
    };
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (!strcmp(all[i].name, name))
            return &all[i];
    errx(2, "no work is called %s", name);
}

double best_cost(const struct work *work)
{
    double best = 0;
    for (int i = 0; work->rehearse && i < REHEARSALS; i++) {
        double start = now();
        work->rehearse();
        double cost = now() - start;
        if (i == 0 || cost < best)
            best = cost;
    }
    return best;
}
