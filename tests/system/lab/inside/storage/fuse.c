/* A read-only FUSE file system with one file of zeroes, `samples`. It passes for an object store. */

#include "storage.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define THREADS 8
#define FILE_NODE 2
#define VALID_SECONDS 3600
#define REPLY(type, ...) reply(in, 0, &(struct type){__VA_ARGS__}, sizeof(struct type))

static int device, delay_us;
static char zeroes[1 << 20];

static void reply(const struct fuse_in_header *in, int error, void *body, size_t size)
{
    struct fuse_out_header out = {sizeof out + size, -error, in->unique};
    /* ENOENT means that the caller has been killed. */
    if (writev(device, (struct iovec[]){{&out, sizeof out}, {body, size}}, 2) < 0 && errno != ENOENT)
        err(1, "replying");
}

static struct fuse_attr attributes(int node)
{
    int mode = node == FILE_NODE ? S_IFREG | 0444 : S_IFDIR | 0555;
    return (struct fuse_attr){.ino = node, .size = 1 << 30, .mode = mode, .nlink = 1};
}

static void answer(const struct fuse_in_header *in, const void *body)
{
    if (in->opcode == FUSE_LOOKUP || in->opcode == FUSE_READ)
        usleep(delay_us);
    switch (in->opcode) {
    case FUSE_INIT:
        return REPLY(fuse_init_out, .major = 7, .minor = 31, .max_readahead = 1 << 17, .max_write = 4096,
                     .flags = FUSE_ASYNC_READ | FUSE_PARALLEL_DIROPS);
    case FUSE_LOOKUP:
        if (strcmp(body, "samples"))
            return reply(in, ENOENT, NULL, 0);
        return REPLY(fuse_entry_out, .nodeid = FILE_NODE, .entry_valid = VALID_SECONDS,
                     .attr_valid = VALID_SECONDS, .attr = attributes(FILE_NODE));
    case FUSE_GETATTR:
        return REPLY(fuse_attr_out, .attr_valid = VALID_SECONDS, .attr = attributes(in->nodeid));
    case FUSE_OPEN: {
        bool direct = ((struct fuse_open_in *)body)->flags & O_DIRECT;
        return REPLY(fuse_open_out, .open_flags = direct ? FOPEN_DIRECT_IO : FOPEN_KEEP_CACHE);
    }
    case FUSE_READ:
        return reply(in, 0, zeroes, ((struct fuse_read_in *)body)->size);
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        return;
    default:
        return reply(in, ENOSYS, NULL, 0);
    }
}

static void *serve(void *unused)
{
    struct fuse_in_header request[2 * FUSE_MIN_READ_BUFFER / sizeof(struct fuse_in_header)];
    for (;;) {
        if (read(device, request, sizeof request) > 0)
            answer(request, request + 1);
        else if (errno != ENOENT && errno != EINTR)
            err(errno != ENODEV, "reading a request");
    }
}

void serve_fuse(const char *directory, int milliseconds)
{
    char options[96];
    delay_us = milliseconds * 1000;
    device = open("/dev/fuse", O_RDWR);
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device);
    if (device < 0 || mount("s3fs", directory, "fuse.s3fs", MS_RDONLY, options))
        err(1, "mounting %s", directory);
    for (int i = 1; i < THREADS; i++)
        pthread_create(&(pthread_t){0}, NULL, serve, NULL);
    serve(NULL);
    _exit(1);
}
