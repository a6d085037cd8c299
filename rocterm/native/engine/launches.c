/* What runs on a launching thread. It notes the slots that it claims, and looks at them when it rings the
 * doorbell. No other thread's packets are touched, so each is seen once and nobody waits. */
#include <pthread.h>

#include "engine.h"

enum { MOST_CLAIMS = 8, LARGEST_WORKGROUP = 1024 };

struct claim {
    struct queue *queue;
    struct counters *counters;
    const struct aql_signal *doorbell;
    uint64_t queue_id; /* the entry and the doorbell's address may pass to a new queue */
    uint64_t next, end;
    bool ends_in_batch;
};

struct thread {
    uint32_t id, count;
    struct claim claims[MOST_CLAIMS]; /* oldest first */
};

/* Not in static TLS: that is scarce, and running out of it would make the program's own dlopen fail. */
static __thread struct thread this_thread;

static struct thread *current_thread(void) {
    struct thread *thread = &this_thread;
    __asm__("" : "+r"(thread)); /* or the compiler looks it up again at each use */
    return thread;
}

static pthread_key_t thread_ends;
static bool follows_thread_ends;

static void give_up_counters(void *ending) {
    struct thread *thread = ending;
    for (uint32_t place = 0; place < thread->count; place++)
        thread->claims[place].counters = &thread->claims[place].queue->shared;
    for (struct queue *queue = NULL; (queue = queue_after(queue));)
        for (int number = 0; number < MOST_OWNED_COUNTERS; number++)
            SWAP_IF(&queue->owned[number].owner, thread, NULL);
}

void launches_prepare(void) { follows_thread_ends = !pthread_key_create(&thread_ends, give_up_counters); }

static struct counters *counters_of(struct queue *queue, const struct thread *thread) {
    struct counters *end = queue->owned + MOST_OWNED_COUNTERS;
    for (struct counters *pair = queue->owned; pair < end; pair++)
        if (PEEK(&pair->owner) == thread) return pair;
    for (struct counters *pair = queue->owned; pair < end && follows_thread_ends; pair++) {
        if (PEEK(&pair->owner) || !SWAP_IF(&pair->owner, NULL, thread)) continue;
        pthread_setspecific(thread_ends, thread);
        return pair;
    }
    return &queue->shared;
}

static void increase(const struct counters *pair, uint64_t *counter, uint64_t packets) {
    if (PEEK(&pair->owner))
        STORE(counter, PEEK(counter) + packets);
    else
        FETCH_ADD(counter, packets);
}

static void count_settled(const struct claim *claim, uint64_t packets) {
    increase(claim->counters, &claim->counters->settled, packets);
}

/* HIP leaves rubbish in a barrier's spare bytes, so nothing less than a whole, possible shape will do. */
static bool has_launch_shape(const struct aql_dispatch *packet) {
    uint64_t work_items = (uint64_t)packet->workgroup[0] * packet->workgroup[1] * packet->workgroup[2];
    bool has_grid = packet->grid[0] && packet->grid[1] && packet->grid[2];
    return work_items && work_items <= LARGEST_WORKGROUP && has_grid && packet->kernel_object;
}

/* A slot that the GPU has taken has lost its type but kept its body. */
static bool is_dispatch(const struct aql_dispatch *packet) {
    int type = packet->header & PACKET_TYPE_MASK;
    return type == PACKET_DISPATCH || (type == PACKET_INVALID && has_launch_shape(packet));
}

static enum rocterm_timing timing_of(const struct queue *queue, const struct aql_dispatch *packet,
                                     bool ends_batch) {
    if (PEEK(&engine_level) != ROCTERM_TIMING) return ROCTERM_COUNTED;
    if (packet->completion) return ROCTERM_OWN_SIGNAL;
    if ((packet->header & PACKET_TYPE_MASK) == PACKET_INVALID) return ROCTERM_TOO_LATE;
    /* HIP may yet add its own signal to the last packet of a batch. */
    return ends_batch || !PEEK(&queue->has_timestamps) ? ROCTERM_COUNTED : ROCTERM_IN_FLIGHT;
}

static void report(struct thread *thread, struct queue *queue, uint64_t index,
                   const struct aql_dispatch *packet, bool ends_batch, uint64_t unrung) {
    if (!thread->id) thread->id = syscall(SYS_gettid);
    if (!PEEK(&queue->some_kernel)) POKE(&queue->some_kernel, packet->kernel_object);
    struct rocterm_dispatch dispatch = {
        .queue = &queue->shown,
        .index = index,
        .kernel_object = packet->kernel_object,
        .grid = {packet->grid[0], packet->grid[1], packet->grid[2]},
        .workgroup = {packet->workgroup[0], packet->workgroup[1], packet->workgroup[2]},
        .timing = timing_of(queue, packet, ends_batch),
        .lds = packet->lds,
        .scratch = packet->scratch,
        .thread = thread->id,
    };
    struct flight *flight =
        dispatch.timing == ROCTERM_IN_FLIGHT ? timing_attach(queue, &dispatch, packet->header) : NULL;
    invoke(ROCTERM_DISPATCH, &dispatch);
    if (flight) timing_release(flight);
    if (PEEK(&thread_trace_is_armed)) thread_trace_launching(&dispatch, unrung);
}

/* By value, so that the caller's copy can stay in registers. */
static void intercept(const struct rocterm_callback *interceptor, const struct queue *queue, uint64_t index,
                      union aql_packet packet) {
    rocterm_write_interceptor *function = (void *)interceptor->function;
    function(&queue->shown, index, &packet, interceptor->argument);
}

/* Looks at the claim's packets before index `until`. */
static void settle(struct thread *thread, struct claim *claim, uint64_t until) {
    struct queue *queue = claim->queue;
    struct aql_queue *hsa = queue->shown.hsa_queue;
    uint64_t first = claim->next, end = SMALLER(claim->end, until);
    if (end <= first) return;
    claim->next = end;
    for (uint64_t index = first; index < end; index++) {
        union aql_packet packet = copy_slot(hsa, index);
        if (may_have_lapped(hsa, index)) {
            FETCH_ADD(&queue->lost, 1);
            continue;
        }
        const struct rocterm_callback *interceptor = LOAD(&queue->interceptor);
        if (interceptor) intercept(interceptor, queue, index, packet);
        if (is_dispatch(&packet.dispatch))
            report(thread, queue, index, &packet.dispatch, claim->ends_in_batch && index + 1 == claim->end,
                   first);
    }
    count_settled(claim, end - first);
}

static bool is_current(const struct claim *claim) {
    return LOAD(&claim->queue->ready) && PEEK(&claim->queue->shown.id) == claim->queue_id;
}

static void remove_claim(struct thread *thread, uint32_t place) {
    for (thread->count--; place < thread->count; place++) thread->claims[place] = thread->claims[place + 1];
}

/* True if the thread had a claim on that queue. */
static bool settle_claims(struct thread *thread, const struct aql_signal *doorbell, uint64_t until) {
    bool any = false;
    for (uint32_t place = 0; place < thread->count;) {
        struct claim *claim = &thread->claims[place];
        bool matches = claim->doorbell == doorbell, current = matches && is_current(claim);
        if (current) settle(thread, claim, until);
        any |= current;
        if (matches && (!current || claim->next == claim->end))
            remove_claim(thread, place);
        else
            place++;
    }
    return any;
}

static void give_up_oldest(struct thread *thread) {
    const struct claim *oldest = &thread->claims[0];
    if (is_current(oldest)) {
        FETCH_ADD(&oldest->queue->lost, oldest->end - oldest->next);
        count_settled(oldest, oldest->end - oldest->next);
    }
    remove_claim(thread, 0);
}

static void note_claim(struct thread *thread, struct queue *queue, uint64_t first, uint64_t count) {
    const struct aql_queue *hsa = queue->shown.hsa_queue;
    struct claim *newest = thread->count ? &thread->claims[thread->count - 1] : NULL;
    if (newest && newest->queue == queue && newest->end == first && is_current(newest)) {
        newest->end += count;
        newest->ends_in_batch = count > 1;
        return;
    }
    if (thread->count == MOST_CLAIMS) give_up_oldest(thread);
    struct counters *pair = counters_of(queue, thread);
    thread->claims[thread->count++] =
        (struct claim){queue, pair, hsa->doorbell, hsa->id, first, first + count, count > 1};
}

/* Gives NULL for a queue whose packets we do not look at. Reading device memory would slow every launch. */
static struct queue *begin_claim(struct thread *thread, struct aql_queue *hsa, uint64_t count) {
    struct queue *queue = queue_adopt(hsa);
    if (!queue || queue->in_device_memory || !count) return NULL;
    /* Packets that the GPU has taken with no doorbell that we saw are about to be overwritten. */
    if (thread->count) settle_claims(thread, hsa->doorbell, LOAD(&hsa->read_index));
    struct counters *pair = counters_of(queue, thread);
    increase(pair, &pair->claimed, count);
    return queue;
}

uint64_t launches_add(uint64_t (*add)(struct aql_queue *, uint64_t), struct aql_queue *hsa, uint64_t count) {
    struct thread *thread = current_thread();
    struct queue *queue = begin_claim(thread, hsa, count);
    uint64_t first = add(hsa, count);
    if (queue) note_claim(thread, queue, first, count);
    return first;
}

void launches_claim(struct aql_queue *hsa, uint64_t first, uint64_t count) {
    struct thread *thread = current_thread();
    struct queue *queue = begin_claim(thread, hsa, count);
    if (queue) note_claim(thread, queue, first, count);
}

void launches_before_store(struct aql_signal *signal, uint64_t value) {
    if (settle_claims(current_thread(), signal, value + 1) || !signal) return;
    if (signal->kind == SIGNAL_DOORBELL || signal->kind == SIGNAL_LEGACY_DOORBELL) queue_adopt(signal->queue);
}

void launches_forget_in_child(void) { this_thread = (struct thread){0}; }
