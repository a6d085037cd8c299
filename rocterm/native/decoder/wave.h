/* One traced wave: turns its issue and instruction tokens into timed records, with no addresses yet. */
#pragma once
#include "array.h"

enum { MOST_UNTYPED = 64, MEMORY_TYPES = 17 };

/* A record that was issued, but whose type the trace has not given. */
enum { CATEGORY_UNTYPED = 0xFF };

enum issue { ISSUE_NONE, ISSUE_STALL, ISSUE_INSTRUCTION, ISSUE_IMMEDIATE };

enum wave_phase { WAVE_ABSENT, WAVE_RUNNING, WAVE_SAVING, WAVE_SAVED, WAVE_RESUMING };

/* A record whose address the trace states: a wave's first, and each one after a computed jump. */
struct anchor {
    size_t record;
    decoder_pc pc;
};

struct wave {
    enum wave_phase phase;
    unsigned simd, contexts;
    int64_t begin_time, end_time;
    ARRAY(decoder_instruction) records;
    ARRAY(struct anchor) anchors;
    size_t anchors_filled;
    ARRAY(int64_t) stalls; /* times at which the wave was refused issue */
    size_t stalls_used;
    size_t untyped[MOST_UNTYPED], untyped_first, untyped_count; /* a ring of record numbers */
    size_t latest_of_type[MEMORY_TYPES];                        /* record number + 1, for replays */
};

/* Those that give a bool give false if memory ran out. */
bool wave_begin(struct wave *wave, unsigned simd, int64_t time, decoder_pc start);
bool wave_issue(struct wave *wave, enum issue issue, int64_t time);
/* `rotation` is shared by the compute unit's waves: see "Durations" in docs/att-format.md. */
bool wave_instruction(struct wave *wave, unsigned type, int64_t time, unsigned *rotation);
bool wave_jump_to(struct wave *wave, decoder_pc pc);
bool wave_switch_context(struct wave *wave, int64_t time);
void wave_free(struct wave *wave);
