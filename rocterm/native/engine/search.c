/* Loaded late, the engine is handed no table. It looks for one in the data of the runtime that is in use. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>

#include "engine.h"

enum { MOST_COPIES = 4, MOST_SPANS = 4, SMALLEST_ROOT = 48, LARGEST_ROOT = 512, PROBE = 0x7357 };

/* A process can hold several copies of the runtime, such as the system's and one from a Python wheel. */
static struct copy {
    char name[PATH_MAX];
    struct span {
        uintptr_t begin, end;
    } data[MOST_SPANS];
} copies[MOST_COPIES];

typedef int status_string(int status, const char **text);
static status_string *real_status_string;

/* A child that was forked during dl_iterate_phdr would find the dynamic linker's list locked for ever. */
static pthread_mutex_t listing = PTHREAD_MUTEX_INITIALIZER;
static void hold_listing(void) { pthread_mutex_lock(&listing); }
static void release_listing(void) { pthread_mutex_unlock(&listing); }

static int note_copy(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    int *count = argument, spans = 0;
    if (!strstr(library->dlpi_name, "libhsa-runtime64")) return 0;
    struct copy *copy = memset(&copies[*count], 0, sizeof *copy);
    snprintf(copy->name, sizeof copy->name, "%s", library->dlpi_name);
    for (int number = 0; number < library->dlpi_phnum && spans < MOST_SPANS; number++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[number];
        uintptr_t begin = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            copy->data[spans++] = (struct span){(begin + 7) & ~(uintptr_t)7, begin + segment->p_memsz};
    }
    return ++*count == MOST_COPIES;
}

static int list_copies(void) {
    static bool follows_forks;
    if (!follows_forks) follows_forks = !pthread_atfork(hold_listing, release_listing, release_listing);
    int count = 0;
    hold_listing();
    dl_iterate_phdr(note_copy, &count);
    release_listing();
    return count;
}

/* The root table is followed at once by the core table, and points to it. */
__attribute__((no_sanitize("address", "thread"))) static bool looks_like_root(const struct root_table *table) {
    uint32_t size = table->version.size;
    return size >= SMALLEST_ROOT && size <= LARGEST_ROOT && (uintptr_t)table->core == (uintptr_t)table + size;
}

static int answer_probe(int status, const char **text) {
    return status == PROBE ? STATUS_OK : LOAD(&real_status_string)(status, text);
}

/* The runtime keeps a twin of the table for itself. Only the real one is reached from its exported functions. */
static bool is_reached_from(struct root_table *table, status_string *exported) {
    void **slot = &table->core->slots[SLOT_STATUS_STRING], *real = LOAD(slot);
    const char *text;
    Dl_info owner;
    if (!dladdr(real, &owner)) return false;
    STORE(&real_status_string, real);
    if (!SWAP_IF(slot, real, answer_probe)) return false;
    bool reached = exported(PROBE, &text) == STATUS_OK;
    SWAP_IF(slot, answer_probe, real);
    return reached;
}

static struct root_table *table_in(const struct copy *copy, status_string *exported) {
    bool any = false;
    for (const struct span *span = copy->data; span < copy->data + MOST_SPANS; span++) {
        for (uintptr_t at = span->begin; at + LARGEST_ROOT + sizeof(struct core_table) <= span->end; at += 8) {
            struct root_table *table = (struct root_table *)at;
            if (!looks_like_root(table)) continue;
            any = true;
            if (runtime_knows(table) && is_reached_from(table, exported)) return table;
        }
    }
    if (!any)
        ring_set_problem("rocterm cannot find the GPU runtime's table of functions. "
                         "Launch the job with `rocterm run -- CMD`, or after `rocterm env`.");
    return NULL;
}

struct root_table *runtime_find(void) {
    struct root_table *table = NULL;
    for (int number = 0, count = list_copies(); number < count && !table; number++) {
        /* This waits until the library's constructors have run, and keeps it mapped. */
        void *library = dlopen(copies[number].name, RTLD_LAZY | RTLD_NOLOAD);
        if (!library) continue;
        struct runtime candidate = {.system_get_info = dlsym(library, "hsa_system_get_info")};
        status_string *exported = dlsym(library, "hsa_status_string");
        if (exported && candidate.system_get_info && runtime_is_open(&candidate))
            table = table_in(&copies[number], exported);
        if (!table) dlclose(library);
    }
    return table;
}
