/* What CUPTI calls: for buffers, with their records, and as modules come and go. */
#include <pthread.h>
#include <stdlib.h>

#include "shim.h"

#define CLOCK_STEP MILLISECOND

/* CUPTI hands back no buffer that holds a running kernel, so a busy GPU's records show only as buffers fill.
 * Yet each new buffer costs a launch tens of microseconds. So they are sized to what the GPU finishes between
 * two flushes, from one record up, and grow at once in a burst. */
enum { SMALLEST_BUFFER = NV_LARGEST_RECORD, LARGEST_BUFFER = 1 << 20, REQUESTS_IN_A_BURST = 16 };

static size_t buffer_bytes, bytes_since_flush, requests_since_flush;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool listening;
static int64_t to_boot_time;
static pid_t owner;

void on_buffer_wanted(uint8_t **buffer, size_t *size, size_t *most_records) {
    *size = PEEK(&buffer_bytes);
    if (FETCH_ADD(&requests_since_flush, 1) % REQUESTS_IN_A_BURST == REQUESTS_IN_A_BURST - 1)
        POKE(&buffer_bytes, SMALLER(2 * *size, LARGEST_BUFFER));
    *buffer = malloc(*size);
    if (!*buffer) *size = 0;
    *most_records = 0; /* as many as fit */
}

/* False, with no lock, when nobody wants what CUPTI has. A forked child's lock may be held for ever. */
static bool lock_if_listening(void) {
    if (getpid() != PEEK(&owner)) return false;
    pthread_mutex_lock(&lock);
    if (listening) return true;
    pthread_mutex_unlock(&lock);
    return false;
}

void on_buffer_filled(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t filled) {
    (void)size;
    size_t dropped = 0;
    nv.cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
    FETCH_ADD(&bytes_since_flush, filled);
    if (lock_if_listening()) {
        struct nv_kernel *record = NULL;
        while (filled && nv.cuptiActivityGetNextRecord(buffer, filled, &record) == NV_SUCCESS)
            if (record->kind == NV_KIND_KERNEL) kernels_write(record, PEEK(&to_boot_time));
        if (dropped)
            ring_write_event(RING_DROPPED, &(struct iovec){&(uint64_t){dropped}, sizeof(uint64_t)}, 1);
        pthread_mutex_unlock(&lock);
    }
    free(buffer);
}

void on_resource(void *argument, int domain, uint32_t event, const struct nv_resource *resource) {
    (void)argument;
    if (domain != NV_DOMAIN_RESOURCE || !lock_if_listening()) return;
    if (event == NV_MODULE_LOADED) module_loaded(resource->module);
    if (event == NV_MODULE_UNLOADING) module_unloading(resource->module);
    pthread_mutex_unlock(&lock);
}

/* CUPTI could take its time from us, but would then give it to every later profiler too. So we keep the
 * difference between the clocks, and change it only when its clock has been set. */
static void compare_clocks(void) {
    uint64_t theirs;
    int64_t before = now_ns();
    if (nv.cuptiGetTimestamp(&theirs) != NV_SUCCESS) return;
    int64_t after = now_ns(), difference = after - theirs;
    if (llabs(difference - PEEK(&to_boot_time)) > CLOCK_STEP + after - before)
        POKE(&to_boot_time, difference);
}

static void listen(bool on) {
    pthread_mutex_lock(&lock);
    listening = on;
    if (!on) kernels_forget();
    pthread_mutex_unlock(&lock);
}

void buffers_begin(void) {
    POKE(&owner, getpid());
    POKE(&buffer_bytes, SMALLEST_BUFFER);
    compare_clocks();
    listen(true);
}

void buffers_flush(void) {
    compare_clocks();
    nv.cuptiActivityFlushAll(NV_FLUSH_COMPLETE);
    size_t finished = __atomic_exchange_n(&bytes_since_flush, 0, __ATOMIC_RELAXED);
    POKE(&requests_since_flush, 0);
    size_t bytes = SMALLEST_BUFFER,
           enough = finished > PEEK(&buffer_bytes) ? finished : PEEK(&buffer_bytes) / 2;
    while (2 * bytes <= SMALLER(enough, LARGEST_BUFFER)) bytes *= 2;
    POKE(&buffer_bytes, bytes);
}

/* Kernels that are still running come without their times. */
void buffers_end(void) {
    nv.cuptiActivityFlushAll(NV_FLUSH_FORCED);
    listen(false);
}
