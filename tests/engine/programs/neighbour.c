/* Another HSA tool. It counts doorbells through a hook of its own, and prints the count at exit.
 * NEIGHBOUR_INTERCEPTS makes every queue an intercept queue, as ROCm's profilers do. Tools loaded before it
 * then never see a queue created.
 * NEIGHBOUR_VERSION changes the version that later tools read in the table. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/hsa.h"

enum { SLOT_INTERCEPT_CREATE = 37, SLOT_INTERCEPT_REGISTER = 38, SLOTS_ADDED_IN_VERSION_2 = 2 };

typedef int create_queue(uint64_t, uint32_t, uint32_t, void *, void *, uint32_t, uint32_t,
                         struct aql_queue **);
typedef void write_packets(const void *packets, uint64_t count);

static void (*next_store)(struct aql_signal *, int64_t);
static create_queue *intercept_create;
static int (*intercept_register)(struct aql_queue *, void *handler, void *argument);
static unsigned long seen;

static void store(struct aql_signal *signal, int64_t value) {
    if (signal->kind == SIGNAL_DOORBELL) __atomic_fetch_add(&seen, 1, __ATOMIC_RELAXED);
    next_store(signal, value);
}

static void pass_on(const void *packets, uint64_t count, uint64_t index, void *unused, write_packets *write) {
    __atomic_fetch_add(&seen, count, __ATOMIC_RELAXED);
    write(packets, count);
}

static int create(uint64_t agent, uint32_t size, uint32_t type, void *on_error, void *argument,
                  uint32_t scratch, uint32_t lds, struct aql_queue **queue) {
    int status = intercept_create(agent, size, type, on_error, argument, scratch, lds, queue);
    return status ? status : intercept_register(*queue, pass_on, NULL);
}

static void report(void) { fprintf(stderr, "neighbour saw %lu\n", seen); }

bool OnLoad(struct root_table *table, uint64_t version, uint64_t failures, const char *const *failed) {
    next_store = table->core->slots[SLOT_SIGNAL_STORE + 1];
    table->core->slots[SLOT_SIGNAL_STORE + 1] = store;
    if (getenv("NEIGHBOUR_INTERCEPTS")) {
        struct core_table *extensions = (&table->core)[1];
        int shift = extensions->version.major == 1 ? SLOTS_ADDED_IN_VERSION_2 : 0;
        intercept_create = extensions->slots[SLOT_INTERCEPT_CREATE - shift];
        intercept_register = extensions->slots[SLOT_INTERCEPT_REGISTER - shift];
        table->core->slots[SLOT_QUEUE_CREATE] = create;
    }
    if (getenv("NEIGHBOUR_VERSION")) table->core->version.major = atoi(getenv("NEIGHBOUR_VERSION"));
    return !atexit(report);
}
