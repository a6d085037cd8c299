/* Preloaded into a viewer: kills it just after its DIE_AT_STEP'th act upon the target. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { POKEDATA = 5, GETSIGINFO = 0x4202, POKES_A_STEP = 40 };

static int steps, pokes;

static void step(void) {
    if (++steps == atoi(getenv("DIE_AT_STEP"))) kill(getpid(), SIGKILL), pause();
}

long ptrace(int request, pid_t pid, void *address, void *data) {
    long result = ((__typeof__(&ptrace))dlsym(RTLD_NEXT, "ptrace"))(request, pid, address, data);
    if (request == POKEDATA ? pokes++ % POKES_A_STEP == 0 : request != GETSIGINFO || result == 0) step();
    return result;
}

ssize_t write(int descriptor, const void *data, size_t size) {
    ssize_t result = ((__typeof__(&write))dlsym(RTLD_NEXT, "write"))(descriptor, data, size);
    if (steps) step();
    return result;
}
