/* A library that says when it is loaded. */
#include <unistd.h>

__attribute__((constructor)) static void announce(void) {
    if (write(STDOUT_FILENO, "loaded\n", 7) != 7) _exit(9);
}
