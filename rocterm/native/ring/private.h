/* What the writer's files share. */
#pragma once

#include "writer.h"

extern struct ring *the_ring;

/* memory.c */
int ring_memory_create(struct ring **ring); /* gives its descriptor, or a negated errno */
void ring_memory_release(struct ring *ring);

/* handover.c: true if a viewer will get the descriptor, or the errno that stands in for it */
bool ring_hand_over(int descriptor_or_error);

/* seats.c */
void seats_keep_one_for_handover(struct ring *ring);
struct ring_audience seats_review(struct ring *ring);
void seats_forget(void);

/* records.c */
void records_free_events(struct ring *ring, uint64_t position); /* those before it */
void records_forget(void);
