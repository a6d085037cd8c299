/* Each GPU's thread trace: its packets, its markers, and the kernels that start while it is on. Kernels that
 * overlap in time are written one after the other. */
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "trace.h"

enum { TOKEN_REGISTER = 2, TOKEN_COMPUTE_REGISTER = 5, USER_DATA = 0x8c80, MARKER_REGISTER = 0xc342 };
enum { PROGRAM_LOW = 0xc, PROGRAM_HIGH = 0xd, MARKERS_FOLLOW = 0x434f5200, LONGEST_GAP = 255 };
enum { PAGE = 4096, MOST_CODE_PAGES = 64, LDS_BYTES = 65536, VGPRS = 512, WAVE_SIZE = 64 };

struct kernel_descriptor {
    char unused0[16];
    int64_t entry_offset;
    char unused1[24];
    uint32_t resources;
};

static struct trace_unit {
    struct trace_setup *setup; /* NULL while it is off */
    struct stream streams[TRACE_ENGINES];
} units[MAX_GPUS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t tracing;

/* For tests: how many GPUs have their trace on. */
EXPORT uint32_t vgpu_traces(void) { return LOAD(&tracing); }

static void append(struct engine_buffer *buffer, uint64_t bits, size_t size) {
    buffer->full |= buffer->written + size > buffer->capacity;
    if (buffer->full) return;
    memcpy(buffer->bytes + buffer->written, &bits, size);
    buffer->written += size;
}

void write_token(struct stream *stream, uint64_t bits, size_t size) {
    uint64_t gap = stream->now - stream->last_token_at;
    for (uint64_t part; gap > 1; gap -= part) {
        part = gap < LONGEST_GAP ? gap : LONGEST_GAP;
        append(stream->buffer, part << 4, 2);
    }
    append(stream->buffer, bits | gap << 4, size);
    stream->last_token_at = stream->now;
}

static void write_user_data(struct trace_unit *unit, uint32_t value) {
    uint64_t token = TOKEN_REGISTER | USER_DATA | (uint64_t)MARKER_REGISTER << 16 | (uint64_t)value << 32;
    for (struct stream *stream = unit->streams; stream < unit->streams + TRACE_ENGINES; stream++)
        if (stream->buffer) write_token(stream, token, 8);
}

static void start(struct trace_unit *unit, struct trace_setup *setup) {
    *unit = (struct trace_unit){.setup = setup};
    for (int engine = 0; engine < settings()->model->shader_engines; engine++) {
        struct engine_buffer *buffer = &setup->engines[engine];
        *buffer = (struct engine_buffer){.bytes = buffer->bytes, .capacity = buffer->capacity};
        if (buffer->bytes) unit->streams[engine].buffer = buffer;
    }
    write_user_data(unit, MARKERS_FOLLOW);
}

static void mark(struct trace_unit *unit, const struct trace_marker *marker) {
    const uint32_t words[] = {marker->flags,      marker->size, marker->address, marker->address >> 32,
                              marker->size >> 32, marker->id,   marker->id >> 32};
    for (int number = sizeof words / sizeof *words; number--;) { /* word 0 commits the rest */
        write_user_data(unit, 4 | number << 8);
        write_user_data(unit, words[number]);
    }
}

void run_trace_packet(int gpu, const union packet *any) {
    struct trace_packet packet;
    struct trace_unit *unit = &units[gpu];
    memcpy(&packet, any, sizeof packet);
    pthread_mutex_lock(&lock);
    uint32_t others = tracing - (unit->setup != NULL);
    if (packet.action == TRACE_START) start(unit, packet.operand);
    if (packet.action == TRACE_MARK) mark(unit, packet.operand);
    if (packet.action == TRACE_STOP) *unit = (struct trace_unit){0};
    STORE(&tracing, others + (unit->setup != NULL));
    pthread_mutex_unlock(&lock);
}

/* Gives how many bytes there were before the mapping ended. */
static size_t read_memory(void *to, uint64_t from, size_t size) {
    ssize_t got = process_vm_readv(getpid(), &(struct iovec){to, size}, 1, &(struct iovec){POINTER(from), size}, 1, 0);
    return got < 0 ? 0 : got;
}

static uint32_t groups_at_once(const struct dispatch_packet *packet, uint32_t resources, uint32_t waves) {
    uint32_t by_registers = 4 * (VGPRS / (8 * (resources % 64 + 1))) / waves;
    uint32_t most = packet->lds && LDS_BYTES / packet->lds < by_registers ? LDS_BYTES / packet->lds : by_registers;
    return most ? most : 1;
}

static void record(struct trace_unit *unit, const struct dispatch_packet *packet) {
    static uint32_t code[MOST_CODE_PAGES * PAGE / 4];
    struct kernel_descriptor descriptor;
    uint64_t threads = (uint64_t)packet->workgroup[0] * packet->workgroup[1] * packet->workgroup[2];
    if (!threads || read_memory(&descriptor, packet->kernel_object, sizeof descriptor) < sizeof descriptor) return;
    uint64_t entry = packet->kernel_object + descriptor.entry_offset, engines = settings()->model->shader_engines;
    struct traced_launch launch = {.code = code,
                                   .words = read_memory(code, entry, sizeof code) / 4,
                                   .waves_a_group = (threads + WAVE_SIZE - 1) / WAVE_SIZE,
                                   .target_cu = unit->setup->target_cu,
                                   .simd_mask = unit->setup->simd_mask};
    launch.groups_at_once = groups_at_once(packet, descriptor.resources, launch.waves_a_group);
    for (uint64_t engine = 0; engine < engines; engine++) {
        struct stream *stream = &unit->streams[engine];
        if (!stream->buffer) continue;
        write_token(stream, TOKEN_COMPUTE_REGISTER | 1 << 7 | PROGRAM_LOW << 9 | (entry >> 8 & UINT32_MAX) << 16, 6);
        write_token(stream, TOKEN_COMPUTE_REGISTER | 1 << 7 | PROGRAM_HIGH << 9 | entry >> 40 << 16, 6);
        launch.groups = (workgroups(packet) + engines - 1 - engine) / engines;
        play_launch(stream, &launch);
    }
}

void trace_kernel(int gpu, const struct dispatch_packet *packet) {
    if (!LOAD(&tracing)) return;
    pthread_mutex_lock(&lock);
    if (units[gpu].setup) record(&units[gpu], packet);
    pthread_mutex_unlock(&lock);
}
