/* The guest's process 1: runs shell commands for the host, over a serial port.
 *
 * Request: "UID COMMAND_BYTES STDIN_BYTES\n", the command, its input.
 * Reply:   "STATUS STDOUT_BYTES STDERR_BYTES\n", then both streams.
 * A newline that arrives while a command runs kills it. */

#include <err.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

static int port;
static FILE *requests, *replies;

static void open_port(const char *path)
{
    struct termios mode;
    port = open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (port < 0 || tcgetattr(port, &mode))
        err(1, "%s", path);
    cfmakeraw(&mode);
    cfsetspeed(&mode, B115200);
    tcsetattr(port, TCSANOW, &mode);
    requests = fdopen(port, "r");
    replies = fdopen(port, "w");
}

/* Under icount an idle guest jumps to its next timer, and would live through hours while the
 * host thinks. This process keeps it from idling between commands. */
static pid_t start_brake(void)
{
    pid_t pid = fork();
    if (pid)
        return pid;
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    /* `pause` is slow to emulate, so few instructions, and little guest time, go by. */
    for (;;)
        __asm__ volatile(".rept 16; nop; .endr; pause");
}

static char *receive(size_t size)
{
    char *bytes = calloc(size + 1, 1);
    if (!bytes || fread(bytes, 1, size, requests) != size)
        err(1, "reading a request");
    return bytes;
}

static pid_t spawn(uid_t uid, const char *command, const int streams[3])
{
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (pid)
        return pid;
    setsid();
    for (int fd = 0; fd < 3; fd++)
        dup2(streams[fd], fd);
    if (setgroups(0, NULL) || setgid(uid) || setuid(uid))
        err(126, "becoming user %u", uid);
    execl("/bin/sh", "sh", "-c", command, NULL);
    err(127, "/bin/sh");
}

static int finish(pid_t pid)
{
    int status;
    struct pollfd events[] = {{syscall(SYS_pidfd_open, pid, 0), POLLIN, 0}, {port, POLLIN, 0}};
    poll(events, 2, -1);
    if (!events[0].revents)
        kill(-pid, SIGKILL);
    close(events[0].fd);
    waitpid(pid, &status, 0);
    while (waitpid(-1, NULL, WNOHANG) > 0) {}
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void send_stream(int fd, off_t size)
{
    char *bytes = malloc(size + 1);
    if (!bytes || pread(fd, bytes, size, 0) != size)
        err(1, "reading a command's output");
    fwrite(bytes, 1, size, replies);
    free(bytes);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: agent PORT icount|host");
    open_port(argv[1]);
    pid_t brake = strcmp(argv[2], "icount") ? 0 : start_brake();
    /* The host must get its answers however short of memory the guest is. */
    mlockall(MCL_CURRENT);
    fputs("0 0 0\n", replies);

    uid_t uid;
    size_t command_size, input_size;
    while (!fflush(replies) && fscanf(requests, "%u %zu %zu%*c", &uid, &command_size, &input_size) == 3) {
        char *command = receive(command_size), *input = receive(input_size);
        /* Files, not pipes: a background process that keeps one open does not hold up the reply. */
        int streams[3];
        for (int fd = 0; fd < 3; fd++)
            streams[fd] = memfd_create("stream", MFD_CLOEXEC);
        if (pwrite(streams[0], input, input_size, 0) != (ssize_t)input_size)
            err(1, "storing a command's input");

        if (brake)
            kill(brake, SIGSTOP);
        int status = finish(spawn(uid, command, streams));
        if (brake)
            kill(brake, SIGCONT);

        off_t out = lseek(streams[1], 0, SEEK_END), errors = lseek(streams[2], 0, SEEK_END);
        fprintf(replies, "%d %ld %ld\n", status, out, errors);
        send_stream(streams[1], out);
        send_stream(streams[2], errors);
        for (int fd = 0; fd < 3; fd++)
            close(streams[fd]);
        free(command);
        free(input);
    }
    errx(1, "unreadable request");
}
