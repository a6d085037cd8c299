/* The CUDA shim: it fills rocterm's ring from CUPTI's activity records. */
#pragma once

#include "nvidia.h"
#include "writer.h"

/* libraries.c */
#define AS_MEMBER(name, ...) int (*name)(__VA_ARGS__);
extern struct nvidia {
    CUPTI_FUNCTIONS(AS_MEMBER)
    DRIVER_FUNCTIONS(AS_MEMBER)
} nv;

bool driver_is_initialised(void);
/* Describes the CUPTI that it found in `text` or, giving false, says there why none will do. */
bool cupti_bind(char text[RING_TEXT_BYTES]);

/* announcements.c. For any thread. */
void announce(uint32_t kind, const void *header, size_t size, const char *text);
void announcements_repeat(void);
void announcements_clear(void);

/* kernels.c. One thread at a time. */
void kernels_write(const struct nv_kernel *record, int64_t to_boot_time);
void kernels_note_module(const char *name, uint64_t module);
void kernels_forget(void);

/* modules.c */
void module_loaded(const struct nv_module *module);
void module_unloading(const struct nv_module *module);

/* buffers.c: what CUPTI calls, on threads of its choosing. */
nv_buffer_wanted on_buffer_wanted;
nv_buffer_filled on_buffer_filled;
nv_callback on_resource;
void buffers_begin(void);
void buffers_flush(void);
void buffers_end(void);
