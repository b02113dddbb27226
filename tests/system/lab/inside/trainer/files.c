/* The ways in which a job reaches storage. Each access misses the page cache. */

#include "trainer.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool kind(const struct step *step, const char *name) { return !strcmp(step->kind, name); }

static int open_file(const struct step *step, int flags)
{
    int fd = open(step->path, flags | O_CLOEXEC, 0666);
    if (fd < 0)
        err(1, "%s", step->path);
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    return fd;
}

/* Returns false for a step that is not about a file. */
bool file_set_up(struct step *step)
{
    if (!*step->path)
        return false;
    if (kind(step, "direct") || kind(step, "buffered") || kind(step, "mmap"))
        step->fd = open_file(step, kind(step, "direct") ? O_DIRECT : O_RDONLY);
    else if (kind(step, "fsync"))
        step->fd = open_file(step, O_WRONLY | O_CREAT);
    else if (!kind(step, "open") && !kind(step, "stat"))
        errx(2, "no access is called %s", step->kind);

    if (kind(step, "mmap"))
        step->memory = mmap(NULL, step->mib * MIB, PROT_READ, MAP_SHARED, step->fd, 0);
    else
        step->memory = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (step->memory == MAP_FAILED)
        err(1, "mapping %s", step->path);
    if (kind(step, "mmap"))
        madvise(step->memory, step->mib * MIB, MADV_RANDOM);
    return true;
}

static void read_page(struct step *step, int fd, off_t at)
{
    if (kind(step, "mmap")) {
        (void)*(volatile char *)(step->memory + at);
        madvise(step->memory, step->mib * MIB, MADV_DONTNEED);
    } else if (pread(fd, step->memory, PAGE, at) != PAGE) {
        err(1, "reading %s", step->path);
    }
    posix_fadvise(fd, at, PAGE, POSIX_FADV_DONTNEED);
}

void file_access(struct step *step, unsigned random)
{
    off_t at = random % (step->mib * MIB / PAGE) * PAGE;
    if (kind(step, "stat")) {
        char name[160];
        snprintf(name, sizeof name, "%s.%u", step->path, random);
        stat(name, &(struct stat){0});
    } else if (kind(step, "fsync")) {
        if (pwrite(step->fd, step->memory, PAGE, 0) != PAGE || fsync(step->fd))
            err(1, "writing %s", step->path);
    } else if (kind(step, "open")) {
        int fd = open_file(step, O_RDONLY);
        read_page(step, fd, at);
        close(fd);
    } else {
        read_page(step, step->fd, at);
    }
}
