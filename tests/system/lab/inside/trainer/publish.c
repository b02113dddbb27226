/* The GPUs, as the NVML stand-in's scenario file. Each figure is a mean over one sampling period. */

#include "trainer.h"

#include <err.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>

#define IDLE_WATTS 100
#define SPINNING_WATTS 128
#define WORKING_WATTS 600
#define NAP 0.02

/* Shares of the period. */
struct activity {
    double working, spinning;
};

static double share(struct meter *meter, double *was, double period)
{
    double time, seconds = meter_read(meter, &time), rise = seconds - *was;
    *was = seconds;
    return rise > 0 ? rise / period : 0;
}

static void print_gpu(FILE *to, int gpu, struct activity now, double *joules, double period)
{
    double working = now.working > 1 ? 1 : now.working;
    double spinning = now.spinning > 1 - working ? 1 - working : now.spinning;
    double watts = IDLE_WATTS + working * (WORKING_WATTS - IDLE_WATTS) +
                   spinning * (SPINNING_WATTS - IDLE_WATTS);
    *joules += watts * period;
    long used = 0;
    for (struct slot *slot = board->slots; slot < board->slots + MAX_SLOTS; slot++) {
        if (!board->began || !slot->gib || slot->gpu != gpu)
            continue;
        used ? fprintf(to, ",") : fprintf(to, "gpu.%d.processes = ", gpu);
        fprintf(to, "%d:%ld", slot->pid, (long)slot->gib << 30);
        used += (long)slot->gib << 30;
    }
    const struct {
        const char *key;
        double value;
    } lines[] = {
        {"memory_used", used},
        {"utilization", 100 * (working + spinning)},
        {"memory_utilization", 40 * working},
        {"power_mw", 1000 * watts},
        {"energy_mj", 1000 * *joules},
        {"gpm.sm_utilization", 90 * working + 12 * spinning},
        {"gpm.tensor", 50 * working},
        {"gpm.dram", 40 * working},
    };
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        fprintf(to, "\ngpu.%d.%s = %ld", gpu, lines[i].key, (long)(lines[i].value + 0.5));
    fputc('\n', to);
}

/* Nothing in the guest can keep a real-time task waiting, so a late waking is the host's doing. */
static void *count_pauses(void *unused)
{
    for (;;) {
        double due = now() + NAP;
        sleep_until(due);
        double late = now() - due;
        if (late > NAP / 2)
            board->paused = board->paused + late;
    }
    return NULL;
}

void publish(const char *scenario, int gpus)
{
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, "%s.new", scenario);
    /* A real GPU's figures do not wait for a CPU. */
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1});
    start_thread("pauses", count_pauses, NULL);

    struct activity was[MAX_SLOTS] = {0};
    double joules[MAX_GPUS] = {0};
    for (double then = now() - GPU_PERIOD;; sleep_until(then + GPU_PERIOD)) {
        double period = now() - then;
        then += period;
        struct activity by_gpu[MAX_GPUS] = {0};
        for (int i = 0; i < MAX_SLOTS && board->slots[i].ready; i++) {
            struct slot *slot = &board->slots[i];
            by_gpu[slot->gpu].working += share(&slot->working, &was[i].working, period);
            by_gpu[slot->gpu].spinning += share(&slot->spinning, &was[i].spinning, period);
        }
        FILE *to = fopen(draft, "w");
        if (!to)
            err(1, "%s", draft);
        fprintf(to, "gpus = %d\n", gpus);
        for (int gpu = 0; gpu < gpus; gpu++)
            print_gpu(to, gpu, by_gpu[gpu], &joules[gpu], period);
        if (fclose(to) || rename(draft, scenario))
            err(1, "%s", scenario);
    }
}
