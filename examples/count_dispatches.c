/* Prints each code object as it loads, and the number of dispatches at exit. See docs/engine.md. */
#include <rocterm.h>
#include <stdio.h>

static struct rocterm_callback next;
static _Atomic unsigned long dispatches;

static void on_code(enum rocterm_change change, const struct rocterm_code_object *code, void *stream) {
    if (change == ROCTERM_ADDED) fprintf(stream, "loaded %s\n", code->uri);
}

static void on_dispatch(const void *dispatch, void *counter) {
    ++*(_Atomic unsigned long *)counter;
    if (next.function) next.function(dispatch, next.argument);
}

__attribute__((constructor)) static void subscribe(void) {
    rocterm_attach_table.add_code_object_callback(on_code, stderr);
    rocterm_callback_table.get(ROCTERM_DISPATCH, &next);
    rocterm_callback_table.set(ROCTERM_DISPATCH, on_dispatch, &dispatches);
    rocterm_attach_table.change_level(ROCTERM_IDLE, ROCTERM_COUNTING);
}

__attribute__((destructor)) static void report(void) { fprintf(stderr, "%lu dispatches\n", dispatches); }
