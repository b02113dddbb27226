/* A GPU's time, which one process hands out and another reads. */

#include "common.h"

static void change(struct meter *meter, double seconds, double until)
{
    meter->version++;
    meter->granted = meter->granted + seconds;
    meter->until = until;
    meter->version++;
}

/* Returns when it will end. Like a GPU, it runs on whatever becomes of the caller. */
double meter_run(struct meter *meter, double seconds)
{
    double until = now() + seconds;
    change(meter, seconds, until);
    return until;
}

void meter_stop(struct meter *meter)
{
    double time = now();
    if (meter->until > time)
        change(meter, time - meter->until, time);
}

/* The seconds that it has run, as of `time`. */
double meter_read(struct meter *meter, double *time)
{
    for (;;) {
        unsigned version = meter->version;
        double granted = meter->granted, until = meter->until;
        *time = now();
        if (version % 2 == 0 && version == meter->version)
            return until > *time ? granted - (until - *time) : granted;
        sleep_until(*time + 0.001);
    }
}
