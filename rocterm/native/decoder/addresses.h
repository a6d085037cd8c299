/* What register writes say about addresses: where each pipe's kernel starts, and what code is loaded. */
#pragma once
#include "array.h"

enum { PIPES = 8, MARKER_WORDS = 7 };

struct loaded_code {
    uint64_t id, base, size;
    bool before_trace; /* so it also explains addresses seen before its marker */
};

struct addresses {
    struct {
        uint32_t program[2];
        uint32_t marker[MARKER_WORDS];
    } pipes[PIPES];
    bool payload_due;
    unsigned payload_word;
    ARRAY(struct loaded_code) loaded;
};

void note_compute_register(struct addresses *addresses, uint64_t token);
bool note_register(struct addresses *addresses, uint64_t token); /* false if memory ran out */

decoder_pc locate(const struct addresses *addresses, uint64_t gpu_address);
decoder_pc locate_wave_start(const struct addresses *addresses, uint64_t token);
/* Tries again, for an address that was met before the markers were. */
decoder_pc locate_late(const struct addresses *addresses, decoder_pc pc);
