#pragma once

#include "../common/common.h"

#define MAX_WORKERS 64

/* What a worker measured in one run, in seconds. */
struct loss {
    double lost, longest;
};

_Noreturn void gpu_publish(struct meter *gpu, const char *header, const char *path);
