/* A training job with the processes, threads and waits of PyTorch, which records why its GPUs idle.
 *
 *   trainer publish BOARD SCENARIO GPUS   drives the NVML stand-in from the jobs on BOARD
 *   trainer await BOARD SLOTS             returns once that many slots are set up
 *   trainer go BOARD                      lets the jobs go
 *   trainer truth BOARD                   prints what has happened so far, as JSON
 *   trainer job BOARD                     a run or a bystander, from the variables in lab/job.py */

#include "trainer.h"

#include <err.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void export(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    setenv(name, text, true);
}

static _Noreturn void become_rank(int index)
{
    export("LAB_RANK", index);
    become("rank", (char *[]){"python", "-u", (char *)setting("SCRIPT"), NULL});
}

static _Noreturn void launcher(void)
{
    prctl(PR_SET_NAME, "pt_elastic");
    export("WORLD_SIZE", number("RANKS") + number("ABSENT"));
    export("LOCAL_WORLD_SIZE", number("RANKS"));
    export("MASTER_PORT", 29500 + number("SLOT"));
    setenv("MASTER_ADDR", "127.0.0.1", true);
    for (int index = 0; index < number("RANKS"); index++) {
        export("RANK", index);
        export("LOCAL_RANK", index);
        if (!fork_child("python"))
            become_rank(index);
    }
    wait(NULL);
    errx(1, "a rank ended");
}

static _Noreturn void job(void)
{
    char *cgroups = strdup(setting("CGROUPS"));
    for (char *each; (each = strsep(&cgroups, " ")) && *each;)
        join_cgroup(each);
    uid_t uid = number("UID");
    if (setgroups(0, NULL) || setgid(uid) || setuid(uid))
        err(1, "becoming user %u", uid);
    if (*setting("BYSTANDER"))
        become("bystander", (char *[]){"python", "preprocess.py", NULL});
    if (number("LAUNCHER"))
        become("launcher", (char *[]){"python", "/usr/bin/torchrun", (char *)setting("SCRIPT"), NULL});
    become_rank(0);
}

static _Noreturn void play(const char *role)
{
    board_open(setting("BOARD"));
    prctl(PR_SET_NAME, strcmp(role, "uploader") ? "python" : "wandb-core");
    if (!strcmp(role, "launcher"))
        launcher();
    if (!strcmp(role, "rank"))
        rank();
    if (!strcmp(role, "forkserver"))
        forkserver();
    if (!strcmp(role, "bystander"))
        bystander(setting("BYSTANDER"), true);
    if (!strcmp(role, "uploader"))
        bystander(setting("CHILD"), false);
    /* What is left is multiprocessing's resource tracker, which reads a silent pipe. */
    int ends[2];
    exit(pipe(ends) || read(ends[0], ends, 1));
}

int main(int argc, char **argv)
{
    if (*setting("ROLE"))
        play(setting("ROLE"));
    if (argc < 3)
        errx(2, "usage: trainer publish|await|go|truth|job BOARD ...");
    setenv("LAB_BOARD", argv[2], true);
    board_open(argv[2]);
    if (!strcmp(argv[1], "job"))
        job();
    if (!strcmp(argv[1], "publish") && argc == 5)
        publish(argv[3], atoi(argv[4]));
    if (!strcmp(argv[1], "await") && argc == 4) {
        for (int slot = 0; slot < atoi(argv[3]); slot++)
            while (!board->slots[slot].ready)
                usleep(100000);
        return 0;
    }
    if (!strcmp(argv[1], "go"))
        board->began = now();
    else if (!strcmp(argv[1], "truth"))
        board_print();
    else
        errx(2, "cannot do %s", argv[1]);
}
