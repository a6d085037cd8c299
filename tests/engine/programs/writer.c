/* The ring's writer with no GPU runtime. It answers each request with its bytes reversed, and prints a line
 * when it is ready and when a conversation is over. It ends when its input does. */
#include <stdio.h>

#include "writer.h"

static int64_t tick(const struct ring_audience *audience) {
    static char request[RING_MESSAGE_BYTES], reply[RING_MESSAGE_BYTES];
    static uint64_t conversation;
    static int64_t size = -1;
    static uint32_t kind;
    if (audience->wants_snapshot) {
        ring_write_event(RING_SNAPSHOT_BEGIN, NULL, 0);
        ring_write_event(RING_SNAPSHOT_END, NULL, 0);
    }
    if (conversation != ring_conversation()) {
        if (conversation) dprintf(STDOUT_FILENO, "over\n");
        conversation = ring_conversation();
        size = -1;
    }
    if (size < 0) size = ring_take_request(conversation, &kind, request);
    for (int64_t place = 0; place < size; place++) reply[place] = request[size - 1 - place];
    if (size >= 0 && ring_reply(conversation, kind + 1, reply, size)) {
        size = -1;
        ring_wake(); /* for a request that came meanwhile */
    }
    return SECOND;
}

int main(void) {
    ring_start(tick);
    dprintf(STDOUT_FILENO, "ready\n");
    while (getchar() != EOF) continue;
}
