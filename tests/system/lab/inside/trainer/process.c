/* Settings, threads and changes of role. */

#include "trainer.h"

#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* LAB_NAME_R, for rank R alone, comes before LAB_NAME. */
const char *setting(const char *name)
{
    char key[64];
    snprintf(key, sizeof key, "LAB_%s_%s", name, getenv("LAB_RANK") ?: "");
    const char *own = getenv(key);
    snprintf(key, sizeof key, "LAB_%s", name);
    return own ?: getenv(key) ?: "";
}

double number(const char *name) { return atof(setting(name)); }
bool is(const char *name, const char *value) { return !strcmp(setting(name), value); }

struct slot *own_slot(void) { return &board->slots[(int)(number("SLOT") + number("RANK"))]; }

/* Through exec, since only that sets what /proc shows as the command line and the environment. */
void become(const char *role, char *const command[])
{
    setenv("LAB_ROLE", role, true);
    execv(strcmp(role, "uploader") ? "/bin/trainer" : "/bin/wandb-core", command);
    err(1, "becoming the %s", role);
}

void start_thread(const char *name, void *(*body)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t options;
    pthread_attr_init(&options);
    /* A larger stack could be given a huge page. */
    pthread_attr_setstacksize(&options, 128 * 1024);
    if (pthread_create(&thread, &options, body, argument))
        errx(1, "cannot start %s", name);
    pthread_setname_np(thread, name);
}

static void *idle(void *polls)
{
    sem_t never;
    sem_init(&never, false, 0);
    for (;;)
        polls ? poll(NULL, 0, -1) : sem_wait(&never);
    return NULL;
}

void start_idle_thread(const char *name, bool polls) { start_thread(name, idle, polls ? "" : NULL); }
