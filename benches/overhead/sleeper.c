// A process with a name and a /proc directory, and no work.
#include <unistd.h>

int main(void) { return pause(); }
