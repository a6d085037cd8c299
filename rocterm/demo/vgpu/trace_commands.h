/* What the stand-in for aqlprofile and the virtual GPU say to each other, in place of PM4. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { VENDOR_TRACE = 0x7e, TRACE_ENGINES = 32 };

struct engine_buffer {
    uint8_t *bytes; /* NULL: this engine is not traced */
    uint64_t capacity;
    uint64_t written; /* this and `full` are the GPU's to fill in */
    bool full;
};

struct trace_setup {
    uint32_t target_cu, simd_mask;
    struct engine_buffer engines[TRACE_ENGINES];
};

struct trace_marker {
    uint64_t id, address, size;
    uint32_t flags;
};

enum trace_action { TRACE_START, TRACE_MARK, TRACE_STOP };

/* A vendor packet. Like the real ones, it points into memory that must outlive it. */
struct trace_packet {
    uint16_t header;
    uint8_t format, action;
    void *operand; /* a trace_setup or a trace_marker */
};
