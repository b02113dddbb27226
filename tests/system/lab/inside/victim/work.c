/* The kinds of work. Each worker is a process, so the state here is one worker's. */

#include "victim.h"

#include <err.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096ul
#define HUGE_PAGE (2 * MIB)
#define CHUNK (256 * 1024ul)
#define HOLE (64 * 1024ul)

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

static void borrow(size_t bytes)
{
    static char *scratch;
    if (!scratch)
        scratch = map(HUGE_PAGE, MADV_NOHUGEPAGE);
    touch(scratch, bytes);
    madvise(scratch, bytes, MADV_DONTNEED);
}

static void borrow_chunk(void) { borrow(CHUNK); }
static void borrow_huge_page(void) { borrow(HUGE_PAGE); }

static void reserve(size_t bytes, int advice)
{
    size = bytes;
    region = map(bytes, advice);
}

static void reserve_small(size_t bytes, int worker) { reserve(bytes, MADV_NOHUGEPAGE); }

/* As NumPy does for a large array. */
static void reserve_huge(size_t bytes, int worker) { reserve(bytes, MADV_HUGEPAGE); }

static void fill(size_t bytes, int worker)
{
    reserve(bytes, MADV_NOHUGEPAGE);
    touch(region, size);
}

static void fragment(size_t bytes, int worker)
{
    reserve(bytes, MADV_NOHUGEPAGE);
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

static bool grow_by(size_t bytes)
{
    if (offset == 0)
        madvise(region, size, MADV_DONTNEED);
    touch(region + offset, bytes);
    return advance(bytes);
}

static bool grow(void) { return grow_by(CHUNK); }
static bool grow_huge(void) { return grow_by(HUGE_PAGE); }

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
        {"nap", NULL, nap, doze},
        {"spin", NULL, spin, compute},
        {"fragment", fragment, nap, doze},
        {"grow", reserve_small, grow, borrow_chunk},
        {"grow_huge", reserve_huge, grow_huge, borrow_huge_page},
        {"churn", fill, churn, borrow_chunk},
        {"revisit", fill, revisit, NULL},
        {"read", open_direct, read_page, NULL},
        {"stream", open_cached, read_chunk, NULL},
    };
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (!strcmp(all[i].name, name))
            return &all[i];
    errx(2, "no work is called %s", name);
}
