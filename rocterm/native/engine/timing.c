/* Times dispatches with a pool of signals. A launching thread takes one, and the engine's thread polls it.
 *
 * The GPU may have copied a packet before our signal went in, and then the signal never fires. It is used
 * again only once it has fired, or once a later packet that waits for all earlier ones has. The read index
 * proves nothing. A signal that may still be in some packet is retired: never freed or used again. */
#include "engine.h"

enum {
    MOST_FLIGHTS = 49152,
    STOCK = 20480, /* signals kept free: more than one of HIP's queues holds */
    MOST_SIGNALS = MOST_FLIGHTS + 8192, /* retired ones included */
    LINE_LENGTH = 65536,
    TICKETS_BETWEEN_WAKES = 4096,
    READ_INDEX_LAG = 256, /* a GPU need not update it after each packet */
};

#define STUCK_AFTER SECOND /* with no launch or completion for so long, we poll less often */

enum stage { FREE, FLYING, UNUSED, STRAYED, RETURNED };

struct flight {
    _Alignas(32) struct aql_signal *signal;
    uint64_t ticket, index;
    uint32_t queue_id;
    uint16_t queue_number;
    bool waits_for_earlier;
    uint8_t stage; /* still FREE while a launching thread has it in hand */
};

static struct flight flights[MOST_FLIGHTS];

/* Free flights wait in line. Launching threads take tickets at the front, and we add at the back. */
static uint16_t line[LINE_LENGTH];
static _Alignas(64) uint64_t front;
static _Alignas(64) uint64_t back;
static bool dozing; /* our thread is in a long sleep */

static _Alignas(64) struct {
    uint64_t followed; /* tickets before this are in `taken` */
    uint32_t flights, signals, taken;
    int64_t moved_at;
    uint64_t ticks_per_second;
} pool;
static uint16_t taken[MOST_FLIGHTS]; /* in the order of their tickets */

static struct flight *take_flight(void) {
    uint64_t ticket;
    struct flight *flight;
    do {
        ticket = LOAD(&front);
        if (ticket >= LOAD(&back)) return NULL;
        flight = &flights[PEEK(&line[ticket % LINE_LENGTH])];
    } while (!SWAP_IF(&front, ticket, ticket + 1));
    __builtin_prefetch(&flights[PEEK(&line[(ticket + 4) % LINE_LENGTH])], 1);
    POKE(&flight->ticket, ticket);
    return flight;
}

struct flight *timing_attach(struct queue *queue, struct rocterm_dispatch *dispatch, uint16_t header) {
    struct aql_queue *hsa = queue->shown.hsa_queue;
    struct flight *flight = take_flight();
    dispatch->timing = ROCTERM_NO_SIGNAL;
    if (!flight) return NULL;
    bool attached = SWAP_IF(&slot_at(hsa, dispatch->index)->dispatch.completion, 0, (uint64_t)flight->signal);
    if (!attached || may_have_lapped(hsa, dispatch->index)) {
        dispatch->timing = ROCTERM_TOO_LATE;
        STORE(&flight->stage, attached ? STRAYED : UNUSED);
        return NULL;
    }
    flight->index = dispatch->index;
    flight->queue_id = queue->shown.id;
    flight->queue_number = queue - queues;
    flight->waits_for_earlier = header & PACKET_WAITS_FOR_EARLIER;
    dispatch->timing = ROCTERM_IN_FLIGHT;
    dispatch->flight = flight->ticket;
    return flight;
}

void timing_release(struct flight *flight) {
    bool is_due = flight->ticket % TICKETS_BETWEEN_WAKES == 0;
    STORE(&flight->stage, FLYING);
    if (is_due || (PEEK(&dozing) && SWAP_IF(&dozing, true, false))) ring_wake();
}

static void join_line(struct flight *flight) {
    POKE(&flight->stage, FREE);
    POKE(&line[back % LINE_LENGTH], flight - flights);
    STORE(&back, back + 1);
}

static void reuse(struct flight *flight) {
    POKE(&flight->signal->start_ticks, 0);
    POKE(&flight->signal->end_ticks, 0);
    POKE(&flight->signal->value, 1);
    join_line(flight);
}

static bool give_new_signal(struct flight *flight) {
    if (pool.signals == MOST_SIGNALS || !engine_may_call_runtime()) return false;
    if (runtime.signal_create(1, 0, NULL, SIGNAL_GPU_ONLY, &flight->signal)) {
        ring_set_problem("The GPU runtime has no memory for more signals, so some dispatches are not timed. "
                         "Raise the job's memory limit to time them all.");
        pool.signals = MOST_SIGNALS;
        return false;
    }
    pool.signals++;
    reuse(flight);
    return true;
}

void timing_stock_signals(void) {
    if (!pool.ticks_per_second) runtime.system_get_info(SYSTEM_TIMESTAMP_FREQUENCY, &pool.ticks_per_second);
    if (!pool.ticks_per_second) return;
    while (back - LOAD(&front) < STOCK && pool.flights < MOST_FLIGHTS &&
           give_new_signal(&flights[pool.flights]))
        pool.flights++;
}

/* Some builds of the runtime print a warning if they shut down with signals left. */
void timing_return_signals(void) {
    for (struct flight *flight; (flight = take_flight()); pool.signals--) {
        runtime.signal_destroy(flight->signal);
        STORE(&flight->stage, RETURNED);
    }
}

static void complete_untimed(const struct flight *flight, enum rocterm_timing timing) {
    int64_t now = now_ns();
    invoke(ROCTERM_COMPLETION, &(struct rocterm_completion){flight->ticket, now, now, timing});
}

static int64_t to_ns(uint64_t ticks) {
    uint64_t rate = pool.ticks_per_second;
    return rate == SECOND ? ticks : ticks / rate * SECOND + ticks % rate * SECOND / rate;
}

static void complete(const struct flight *flight, const struct queue *queue) {
    struct aql_signal *signal = flight->signal;
    struct dispatch_time time;
    bool stamped = signal->start_ticks && signal->start_ticks <= signal->end_ticks;
    if (!stamped || runtime.get_dispatch_time(queue->shown.agent, signal, &time) || time.end < time.start)
        return complete_untimed(flight, ROCTERM_BAD_CLOCK);
    invoke(ROCTERM_COMPLETION,
           &(struct rocterm_completion){flight->ticket, to_ns(time.start), to_ns(time.end), ROCTERM_TIMED});
}

static struct queue *queue_under(const struct flight *flight) {
    struct queue *queue = &queues[flight->queue_number];
    return LOAD(&queue->ready) && (uint32_t)queue->shown.id == flight->queue_id ? queue : NULL;
}

/* These give true once they are done with the flight. */

static bool abandon(struct flight *flight) {
    complete_untimed(flight, ROCTERM_UNFINISHED);
    give_new_signal(flight);
    return true;
}

static bool try_to_land(struct flight *flight) {
    struct queue *queue = queue_under(flight);
    if (!queue) return abandon(flight);
    if (flight->index > queue->horizon) return false;
    bool is_over = flight->index < queue->all_ended_before;
    int64_t value = LOAD(&flight->signal->value);
    if (value > 0 && !is_over) return false;
    if (value < 0) { /* it fired twice, so a program has left it in the slot for another packet */
        complete_untimed(flight, ROCTERM_BAD_CLOCK);
        give_new_signal(flight);
        return true;
    }
    if (value > 0)
        complete_untimed(flight, ROCTERM_TOO_LATE);
    else
        complete(flight, queue);
    if (!value && flight->waits_for_earlier && flight->index > queue->all_ended_before)
        queue->all_ended_before = flight->index;
    reuse(flight);
    return true;
}

static bool try_to_finish(struct flight *flight, const struct queue *abandoned) {
    switch (LOAD(&flight->stage)) {
    case UNUSED: reuse(flight); return true;
    case STRAYED: give_new_signal(flight); return true;
    case RETURNED: return give_new_signal(flight);
    case FLYING: return abandoned ? queue_under(flight) == abandoned && abandon(flight) : try_to_land(flight);
    default: return false;
    }
}

/* Gives how many it finished. */
static uint32_t sweep(const struct queue *abandoned) {
    for (uint64_t end = LOAD(&front); pool.followed < end; pool.followed++)
        taken[pool.taken++] = line[pool.followed % LINE_LENGTH];
    uint32_t before = pool.taken, kept = 0;
    for (uint32_t place = 0; place < before; place++)
        if (!try_to_finish(&flights[taken[place]], abandoned)) taken[kept++] = taken[place];
    pool.taken = kept;
    return before - kept;
}

bool timing_collect(void) {
    if (!pool.taken && pool.followed == LOAD(&front)) {
        POKE(&dozing, true);
        return false;
    }
    for (struct queue *queue = NULL; (queue = queue_after(queue));)
        queue->horizon = LOAD(&queue->hsa->read_index) + READ_INDEX_LAG;
    uint64_t followed = pool.followed;
    uint32_t finished = sweep(NULL);
    if (finished && pool.taken) sweep(NULL); /* for those that the first has proved to be over */
    int64_t now = now_ns();
    if (finished || followed != pool.followed) pool.moved_at = now;
    bool busy = now - pool.moved_at < STUCK_AFTER;
    POKE(&dozing, !busy);
    return busy;
}

bool timing_has_landed(uint64_t flight) {
    timing_collect();
    for (uint32_t place = 0; place < pool.taken; place++)
        if (PEEK(&flights[taken[place]].ticket) == flight) return false;
    return true;
}

void timing_abandon(const struct queue *queue) { sweep(queue); }

void timing_forget(void) {
    for (struct queue *queue = NULL; (queue = queue_after(queue));) timing_abandon(queue);
    timing_forget_in_child();
}

/* Tickets go on counting, since a viewer may still hold some. */
void timing_forget_in_child(void) {
    memset(&pool, 0, sizeof pool);
    STORE(&front, back);
    pool.followed = back;
}
