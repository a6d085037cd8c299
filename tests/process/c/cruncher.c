/* Threads that repeat one floating-point sum, allocate and nap, under a hail of signals.
 *
 * For each line on stdin it prints the rounds done, how many went wrong, and the longest that a nap has
 * overrun since the line before, in nanoseconds. */
#define _GNU_SOURCE
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 3, TERMS = 4000, NAP_NS = 1000000 };

static atomic_long rounds, wrong, worst_overrun, signals_handled;
static double expected;
static pthread_t threads[THREADS];

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static double sum(void) {
    double *terms = malloc(TERMS * sizeof *terms), total = 0;
    for (int i = 0; i < TERMS; i++) terms[i] = sin(i) / 3;
    for (int i = 0; i < TERMS; i++) total += terms[i] * terms[TERMS - 1 - i];
    free(terms);
    return total;
}

static void count_signal(int number) { signals_handled += number > 0; }

static void *crunch(void *unused) {
    for (;; rounds++) {
        wrong += sum() != expected;
        long began = now();
        int failed = nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
        long overrun = now() - began - NAP_NS;
        wrong += failed ? errno != EINTR : overrun < 0;
        if (overrun > worst_overrun) worst_overrun = overrun;
    }
    return unused;
}

/* Sends each signal once the one before has been handled, and counts one that never is as wrong. */
static void *hail(void *unused) {
    for (long sent = 0;; sent++) {
        pthread_kill(threads[sent % THREADS], SIGUSR1);
        long deadline = now() + 5000000000;
        do usleep(2000);
        while (signals_handled <= sent && now() < deadline);
        wrong += signals_handled != sent + 1;
    }
    return unused;
}

int main(void) {
    pthread_t hailer;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setvbuf(stdout, NULL, _IONBF, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL);
    expected = sum();
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, crunch, NULL);
    pthread_create(&hailer, NULL, hail, NULL);
    puts("ready");
    while (getchar() != EOF) printf("%ld %ld %ld\n", rounds, wrong, atomic_exchange(&worst_overrun, 0));
    _exit(0);
}
