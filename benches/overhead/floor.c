// The least that a sampler can do: wake, and pread each file once. Usage: floor TIMES_A_SECOND FILE...
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **arguments) {
    static char buffer[1 << 16];
    int files[count];
    for (int at = 2; at < count; at++)
        if ((files[at] = open(arguments[at], O_RDONLY)) < 0) err(1, "%s", arguments[at]);
    for (;;) {
        for (int at = 2; at < count; at++)
            if (pread(files[at], buffer, sizeof buffer, 0) < 0) err(1, "%s", arguments[at]);
        usleep(1000000 / atoi(arguments[1]));
    }
}
