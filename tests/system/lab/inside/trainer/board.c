/* The record that all the trainer's processes share. */

#include "trainer.h"

#include <err.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

const char *const cause_names[CAUSES] = {
    "host_code", "input", "delay", "disk_io", "network_storage", "swap", "memory_limit", "compaction",
};

struct board *board;

void board_open(const char *path)
{
    umask(0);
    int fd = open(path, O_RDWR | O_CREAT, 0666);
    if (fd < 0 || ftruncate(fd, sizeof *board))
        err(1, "%s", path);
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_LOCKED, fd, 0);
    if (board == MAP_FAILED)
        err(1, "mapping %s", path);
    close(fd);
}

void board_await_start(void)
{
    while (!board->began)
        usleep(100000);
}

void add_cost(_Atomic double total[CAUSES], const struct cost *cost)
{
    for (int cause = 0; cause < CAUSES; cause++) {
        double seen = total[cause];
        while (!atomic_compare_exchange_weak(&total[cause], &seen, seen + cost->seconds[cause])) {}
    }
}

static void print_costs(const char *name, _Atomic double seconds[CAUSES])
{
    printf(",\"%s\":", name);
    for (int cause = 0; cause < CAUSES; cause++)
        printf("%c\"%s\":%.4f", cause ? ',' : '{', cause_names[cause], seconds[cause]);
    printf("}");
}

void board_print(void)
{
    double time = now();
    printf("{\"time\":%.4f,\"paused\":%.4f,\"slots\":[", time, board->paused);
    for (int index = 0; index < MAX_SLOTS && board->slots[index].ready; index++) {
        struct slot *slot = &board->slots[index];
        printf("%s{\"pid\":%d,\"worked\":%.4f,\"spun\":%.4f", index ? "," : "", slot->pid,
               meter_read(&slot->working, &time), meter_read(&slot->spinning, &time));
        print_costs("idle", slot->idle);
        print_costs("aside", slot->aside);
        printf("}");
    }
    puts("]}");
}
