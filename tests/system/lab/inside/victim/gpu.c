/* A pretend GPU, reported through the NVML stand-in's scenario file. */

#include "victim.h"

#include <err.h>
#include <limits.h>
#include <stdio.h>

/* NVML's own sampling period on most GPUs. */
#define PERIOD (1.0 / 6)

void gpu_compute(struct gpu *gpu, double seconds)
{
    double until = now() + seconds;
    gpu->version++;
    gpu->granted = gpu->granted + seconds;
    gpu->until = until;
    gpu->version++;
    sleep_until(until);
}

static double busy_seconds(struct gpu *gpu, double *time)
{
    for (;;) {
        unsigned version = gpu->version;
        double granted = gpu->granted, until = gpu->until;
        *time = now();
        if (version % 2 == 0 && version == gpu->version)
            return until > *time ? granted - (until - *time) : granted;
        sleep_until(*time + 0.001);
    }
}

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

void gpu_publish(struct gpu *gpu, const char *header, const char *path)
{
    double then, was_busy = busy_seconds(gpu, &then);
    for (;;) {
        sleep_until(then + PERIOD);
        double time, busy = busy_seconds(gpu, &time);
        int percent = 100 * (busy - was_busy) / (time - then) + 0.5;
        write_scenario(header, path, percent < 0 ? 0 : percent > 100 ? 100 : percent);
        then = time;
        was_busy = busy;
    }
}
