/* Wraps the NVML stand-in, which reads its scenario only when it is called. Asked once a second, it
 * would fill its ring with one sample in six. A real driver samples by itself, and so does this. */

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

int nvmlDeviceGetCount_v2(unsigned *count);

static void *sample(void *unused)
{
    for (unsigned count;; usleep(80000))
        nvmlDeviceGetCount_v2(&count);
    return NULL;
}

__attribute__((constructor)) static void start(void)
{
    /* The program's signals are for its own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&(pthread_t){0}, NULL, sample, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
