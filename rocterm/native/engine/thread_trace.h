/* Agent-wide thread trace. A capture has a thread of its own, which lasts as long as the viewer's conversation.
 * Only that thread calls aqlprofile or the runtime. Launching threads just tell it of launches, and wait. */
#pragma once

#include "engine.h"
#include "thread_trace_abi.h"
#include "thread_trace_messages.h"

/* thread_trace.c */

/* Notes why the capture must end, unless a reason is known already. Gives false. */
bool trace_fail(enum trace_problem problem, int32_t gpu, uint64_t number, const char *text);
bool trace_must_leave_runtime(void);
void trace_wake(void);

/* thread_trace_gpu.c: the packets, memory and private queue for one GPU */

struct tracer;
bool tracers_load_library(void);
bool tracers_prepare(const struct trace_plan *plan);
struct tracer *tracer_on(int32_t gpu);
bool tracer_is_on(const struct tracer *tracer);
bool tracer_start(struct tracer *tracer);
bool tracer_stop(struct tracer *tracer);
bool tracer_read(struct tracer *tracer, att_receive *receive, uint8_t *overflowed);
/* Stops any trace, and frees everything. False if a GPU has yet to answer; what it may still use is kept. */
bool tracers_release(void);
void tracers_forget(void);

/* thread_trace_window.c: which launches a trace covers, and when it may start and stop */

enum window_step { WINDOW_IDLE, WINDOW_WAIT, WINDOW_START, WINDOW_STOP };

void window_follow(const struct trace_plan *plan); /* keeps the pointer; NULL ends the capture */
void window_try_again(const struct trace_retry *retry);
enum window_step window_next_step(struct trace_window *window);
void window_opened(struct trace_window *window);
void window_closed(void);
void window_allow(bool allowed); /* whether a launch may be chosen now; one that may not is made up for later */
uint64_t window_launches(void);
void window_forget_in_child(void);
