// A rank that waits for its loader, with as many threads and workers as a real one, and no work.
// It prints the pids of its descendants. Usage: rank WORKERS
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define THREADS 32

static void *rest(void *unused) {
    poll(NULL, 0, -1);
    return unused;
}

static void work(int index) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "pt_data_worker");
    close(STDOUT_FILENO);
    // Half are blocked in a function that steadyd does not know, which is the costliest to sample.
    if (index % 2 && vfork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
    }
    for (;;)
        sleep(3600);
}

int main(int argc, char **argv) {
    for (int index = 0; argc > 1 && index < atoi(argv[1]); index++) {
        pid_t pid = fork();
        if (pid == 0)
            work(index);
        printf("%d ", pid);
    }
    pthread_t thread;
    for (int index = 0; index < THREADS; index++)
        pthread_create(&thread, NULL, rest, NULL);
    fclose(stdout);
    rest(NULL);
}
