/* Ranks that are hard to look at. None of them does any work.
 *
 *   crowd threads N   has N threads and a twentieth as many workers, all named as loaders
 *   crowd brief       starts workers and threads that soon end, or start another program
 *   crowd restless    starts itself anew every 1.3 s, from its main thread and from another in turn
 *   crowd headless    ends its main thread after 5 s, and lives on in another
 *   crowd nap MS      is the program that the workers start */

#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static void start_thread(void *(*body)(void *))
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 16);
    pthread_attr_setguardsize(&attributes, 0);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    if (pthread_create(&(pthread_t){0}, &attributes, body, NULL))
        errx(1, "cannot start a thread");
}

static void become(const char *mode, const char *argument)
{
    execl("/bin/crowd", "crowd", mode, argument, NULL);
    err(1, "cannot start itself");
}

/* steadyd watches a loader from when it finds it, and others only once it has seen them run. */
static void pass_for_a_loader(void)
{
    prctl(PR_SET_NAME, "pt_data_worker");
}

static void *rest(void *unused)
{
    for (;;)
        pause();
    return NULL;
}

static void *rest_briefly(void *unused)
{
    pass_for_a_loader();
    usleep(random() % 4000000);
    return NULL;
}

static void *nap(void *unused)
{
    become("nap", "1500");
    return NULL;
}

static void *restart(void *unused)
{
    become("restless", NULL);
    return NULL;
}

static void threads(int count)
{
    pass_for_a_loader();
    for (int i = 0; i < count / 20; i++)
        if (fork() == 0)
            rest(NULL);
    for (int i = 0; i < count; i++)
        start_thread(rest);
    prctl(PR_SET_NAME, "crowded");
    rest(NULL);
}

static void live_briefly(int turn, int microseconds)
{
    pass_for_a_loader();
    usleep(microseconds);
    switch (turn % 4) {
    case 0:
        _exit(0);
    case 1:
        raise(SIGKILL);
        break;
    case 2:
        nap(NULL);
        break;
    default:
        start_thread(nap);
        rest(NULL);
    }
}

static void brief(void)
{
    signal(SIGCHLD, SIG_IGN);
    for (int turn = 0;; turn++) {
        int microseconds = random() % 3000000;
        if (fork() == 0)
            live_briefly(turn, microseconds);
        start_thread(rest_briefly);
        usleep(100000);
    }
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "threads") && argc == 3)
        threads(atoi(argv[2]));
    if (!strcmp(mode, "brief"))
        brief();
    if (!strcmp(mode, "restless")) {
        usleep(1300000);
        if (argc == 2)
            become("restless", "aside");
        start_thread(restart);
        rest(NULL);
    }
    if (!strcmp(mode, "headless")) {
        start_thread(rest);
        sleep(5);
        pthread_exit(NULL);
    }
    if (strcmp(mode, "nap") || argc != 3)
        errx(2, "usage: crowd threads N | brief | restless | headless | nap MS");
    usleep(atoi(argv[2]) * 1000);
}
