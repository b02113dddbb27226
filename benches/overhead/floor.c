// The least that a sampler can do: wake each second, and pread each of its arguments once.
#include <err.h>
#include <fcntl.h>
#include <unistd.h>

int main(int count, char **paths) {
    static char buffer[1 << 16];
    int files[count];
    for (int at = 1; at < count; at++)
        if ((files[at] = open(paths[at], O_RDONLY)) < 0) err(1, "%s", paths[at]);
    for (;;) {
        for (int at = 1; at < count; at++)
            if (pread(files[at], buffer, sizeof buffer, 0) < 0) err(1, "%s", paths[at]);
        sleep(1);
    }
}
