/* Turns CUPTI's kernel records into launches and endings, and announces each kernel and stream once. */
#include <stdlib.h>

#include "rocterm.h"
#include "shim.h"

#define MIXER UINT64_C(0x9e3779b97f4a7c15)

enum { FIRST_SLOTS = 1024, MOST_SLOTS = 1 << 22 };

/* By hashes, which are never 0. */
struct table {
    struct slot {
        uint64_t key, value;
    } *slots;
    size_t size, used;
};

static struct table modules_by_name, announced;
static uint64_t launches; /* it never starts again, so that indices rise in every stream */

static struct slot *slot_for(const struct table *table, uint64_t key) {
    size_t place = (key >> 1) & (table->size - 1);
    while (table->slots[place].key && table->slots[place].key != key) place = (place + 1) & (table->size - 1);
    return &table->slots[place];
}

static uint64_t look_up(const struct table *table, uint64_t key) {
    return table->size ? slot_for(table, key)->value : 0;
}

static bool make_room(struct table *table) {
    if (2 * table->used < table->size) return true;
    struct table larger = {.size = table->size ? 2 * table->size : FIRST_SLOTS, .used = table->used};
    if (larger.size > MOST_SLOTS || !(larger.slots = calloc(larger.size, sizeof *larger.slots))) return false;
    for (const struct slot *slot = table->slots; slot < table->slots + table->size; slot++)
        if (slot->key) *slot_for(&larger, slot->key) = *slot;
    free(table->slots);
    *table = larger;
    return true;
}

static bool put(struct table *table, uint64_t key, uint64_t value) {
    if (!make_room(table)) return false;
    struct slot *slot = slot_for(table, key);
    table->used += !slot->key;
    *slot = (struct slot){key, value};
    return true;
}

static bool is_new(uint64_t key) { return !look_up(&announced, key) && put(&announced, key, true); }

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * MIXER;
    return (hash ^ hash >> 32) * MIXER;
}

static uint64_t as_key(uint64_t hash) { return (hash ^ hash >> 32) | 1; }

/* By its text, since a name's address may be another's after a module is unloaded. */
static uint64_t hash_name(const char *name) {
    size_t left = strlen(name);
    uint64_t hash = left, word;
    for (; left >= sizeof word; left -= sizeof word, name += sizeof word) {
        memcpy(&word, name, sizeof word);
        hash = mix(hash, word);
    }
    word = 0;
    memcpy(&word, name, left);
    return as_key(mix(hash, word));
}

void kernels_note_module(const char *name, uint64_t module) {
    put(&modules_by_name, hash_name(name), module);
}

static uint64_t identify_kernel(const struct nv_kernel *record) {
    const char *name = record->name ? record->name : "";
    uint64_t name_hash = hash_name(name), module = look_up(&modules_by_name, name_hash);
    uint64_t resources = (uint64_t)record->registers << 32 | record->static_shared;
    uint64_t id = as_key(mix(mix(name_hash, module), resources));
    struct ring_kernel kernel = {id, module, record->registers, record->static_shared, record->local_bytes};
    if (*name && is_new(id)) announce(RING_KERNEL, &kernel, sizeof kernel, name);
    return id;
}

static void identify_stream(const struct nv_kernel *record) {
    if (!is_new(as_key(mix(0, record->stream)))) return;
    struct ring_queue stream = {.id = record->stream, .gpu = record->device};
    announce(RING_QUEUE, &stream, sizeof stream, "");
}

void kernels_write(const struct nv_kernel *record, int64_t to_boot_time) {
    identify_stream(record);
    bool timed = record->start && record->end;
    struct ring_launch launch = {
        .queue = record->stream,
        .index = launches++,
        .kernel = identify_kernel(record),
        .timing = timed ? RING_IN_FLIGHT : ROCTERM_UNFINISHED,
        .lds = record->static_shared + record->dynamic_shared,
        .scratch = record->local_bytes,
    };
    launch.flight_or_time = timed ? launch.index : (uint64_t)now_ns();
    for (int axis = 0; axis < 3; axis++) {
        uint64_t threads = (uint64_t)record->grid[axis] * record->block[axis];
        launch.grid[axis] = threads <= UINT32_MAX ? threads : 0;
        launch.workgroup[axis] = record->block[axis];
    }
    ring_write_launch(&launch);
    if (!timed) return;
    ring_write_ending(&(struct ring_ending){
        .timing = ROCTERM_TIMED,
        .flight = launch.index,
        .start = record->start + to_boot_time,
        .end = record->end + to_boot_time,
    });
}

void kernels_forget(void) {
    free(modules_by_name.slots);
    free(announced.slots);
    modules_by_name = announced = (struct table){0};
}
