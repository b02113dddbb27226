/* Makes storage slow.
 *
 *   storage fuse DIRECTORY MS   mounts and serves a file system whose answers take MS
 *   storage netem MS            delays each packet on the loopback */

#include "storage.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (argc == 4 && !strcmp(argv[1], "fuse"))
        serve_fuse(argv[2], atoi(argv[3]));
    if (argc != 3 || strcmp(argv[1], "netem"))
        errx(2, "usage: storage fuse DIRECTORY MS | storage netem MS");
    delay_loopback(atoi(argv[2]));
}
