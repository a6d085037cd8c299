/* The one thread that rocterm keeps in a target. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "private.h"

#define LONGEST_SLEEP_WITH_VIEWERS (100 * MILLISECOND)
#define LONGEST_WAIT_FOR_FIRST_TICK (5 * SECOND)

_Static_assert(sizeof(pthread_mutex_t) <= sizeof((struct ring *)0)->life, "room for the mutex");

__attribute__((weak)) enum ring_vendor ring_vendor = RING_AMD;
struct ring *the_ring;
static bool started;
static uint32_t first_tick_is_over;

static void let_starter_go(void) {
    if (PEEK(&first_tick_is_over)) return;
    STORE(&first_tick_is_over, true);
    futex_wake(&first_tick_is_over);
}

static void hold_for_life(pthread_mutex_t *mutex) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutex_lock(mutex);
}

/* With no ring to say why there is none, the thread's name says it. */
static int create_when_possible(struct ring **ring) {
    int result = ring_memory_create(ring);
    if (result < 0) ring_hand_over(result);
    for (; result < 0; result = ring_memory_create(ring)) {
        char name[32];
        snprintf(name, sizeof name, "rocterm-off-%d", -result);
        prctl(PR_SET_NAME, name);
        let_starter_go();
        sleep(1);
    }
    prctl(PR_SET_NAME, "rocterm");
    return result;
}

static struct ring *open_ring(void) {
    struct ring *ring;
    int descriptor = create_when_possible(&ring);
    hold_for_life((pthread_mutex_t *)ring->life);
    seats_keep_one_for_handover(ring);
    ring->vendor = ring_vendor;
    ring->version = RING_VERSION;
    STORE(&ring->magic, RING_MAGIC);
    STORE(&the_ring, ring);
    if (!ring_hand_over(descriptor)) STORE(&ring->seats[0].owner, 0);
    return ring;
}

static void *serve(void *function) {
    ring_tick *tick = function;
    struct ring *ring = open_ring();
    for (;;) {
        uint32_t calls = LOAD(&ring->calls);
        struct ring_audience audience = seats_review(ring);
        int64_t sleep_ns = tick(&audience);
        let_starter_go();
        if (PEEK(&ring->calls_served) != calls) {
            STORE(&ring->calls_served, calls);
            futex_wake(&ring->calls_served);
        }
        futex_wait(&ring->calls, calls,
                   audience.present ? SMALLER(sleep_ns, LONGEST_SLEEP_WITH_VIEWERS) : sleep_ns);
    }
    return NULL;
}

static void forget_in_child(void) {
    if (the_ring) ring_memory_release(the_ring);
    the_ring = NULL;
    started = false;
    first_tick_is_over = false;
    seats_forget();
    records_forget();
}

static bool start_thread(ring_tick *tick) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, serve, tick);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        ring_hand_over(-error);
    else
        pthread_detach(thread);
    return !error;
}

void ring_start(ring_tick *tick) {
    static bool follows_forks;
    if (!SWAP_IF(&started, false, true)) return;
    if (!follows_forks) follows_forks = !pthread_atfork(NULL, NULL, forget_in_child);
    if (!start_thread(tick)) return;
    int64_t deadline = now_ns() + LONGEST_WAIT_FOR_FIRST_TICK;
    while (!LOAD(&first_tick_is_over) && now_ns() < deadline) futex_wait(&first_tick_is_over, false, SECOND);
}

void ring_wake(void) {
    struct ring *ring = LOAD(&the_ring);
    if (ring) call_writer(ring);
}
