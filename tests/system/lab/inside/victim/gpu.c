/* A pretend GPU, reported through the NVML stand-in's scenario file. */

#include "victim.h"

#include <err.h>
#include <limits.h>
#include <stdio.h>

static void write_scenario(const char *header, const char *path, int percent)
{
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, "%s.new", path);
    FILE *from = fopen(header, "r"), *to = fopen(draft, "w");
    if (!from || !to)
        err(1, "%s", from ? draft : header);
    for (int byte; (byte = getc(from)) != EOF;)
        putc(byte, to);
    fprintf(to, "\ngpu.0.utilization = %d\n", percent);
    if (fclose(from) || fclose(to) || rename(draft, path))
        err(1, "%s", path);
}

void gpu_publish(struct meter *gpu, const char *header, const char *path)
{
    double then, was_busy = meter_read(gpu, &then);
    for (;;) {
        sleep_until(then + GPU_PERIOD);
        double time, busy = meter_read(gpu, &time);
        int percent = 100 * (busy - was_busy) / (time - then) + 0.5;
        write_scenario(header, path, percent < 0 ? 0 : percent > 100 ? 100 : percent);
        then = time;
        was_busy = busy;
    }
}
