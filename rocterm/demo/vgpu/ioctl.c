/* Routes KFD's ioctls. They are told apart by number alone: their arguments grow with the driver. */
#include <errno.h>
#include <stdarg.h>
#include <sys/ioctl.h>

#include "vgpu.h"

static int read_clocks(struct kfd_clock_counters *args) {
    uint64_t now = now_ns(CLOCK_BOOTTIME);
    *args = (struct kfd_clock_counters){now / NS_PER_TICK, now, now, .system_frequency = 1000000000};
    return 0;
}

static int map_everywhere(struct kfd_map *args) {
    args->mapped_count = args->device_count;
    return 0;
}

static int handle(enum kfd_ioctl number, void *args) {
    switch (number) {
    case KFD_GET_VERSION: *(struct kfd_version *)args = (struct kfd_version){1, 14}; return 0;
    case KFD_GET_CLOCK_COUNTERS: return read_clocks(args);
    case KFD_SET_XNACK_MODE: *(int32_t *)args = 0; return 0;

    case KFD_GET_APERTURES: return get_apertures(args);
    case KFD_AVAILABLE_MEMORY: *(uint64_t *)args = VRAM_BYTES; return 0;
    case KFD_ALLOCATE_MEMORY: return allocate_memory(args);
    case KFD_FREE_MEMORY: return free_memory(*(uint64_t *)args);
    case KFD_MAP_MEMORY:
    case KFD_UNMAP_MEMORY: return map_everywhere(args);

    case KFD_CREATE_QUEUE: return create_queue(args);
    case KFD_DESTROY_QUEUE: return destroy_queue(*(uint32_t *)args);

    case KFD_CREATE_EVENT: return create_event(args);
    case KFD_DESTROY_EVENT: return destroy_event(*(uint32_t *)args);
    case KFD_SET_EVENT: return fire_event(*(uint32_t *)args);
    case KFD_RESET_EVENT: return reset_event(*(uint32_t *)args);
    case KFD_WAIT_EVENTS: return wait_events(args);

    case KFD_ACQUIRE_VM:
    case KFD_GET_TILE_CONFIG:
    case KFD_SET_CU_MASK:
    case KFD_SET_MEMORY_POLICY:
    case KFD_SET_SCRATCH_BACKING_VA:
    case KFD_SET_TRAP_HANDLER:
    case KFD_UPDATE_QUEUE: return 0;
    }
    return EINVAL;
}

EXPORT int ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *args = va_arg(rest, void *);
    va_end(rest);
    if (!is_kfd(fd) || _IOC_TYPE(request) != KFD_IOCTL_TYPE) return NEXT(ioctl)(fd, request, args);
    int error = handle(_IOC_NR(request), args);
    LOG("ioctl 0x%02lx -> %d\n", _IOC_NR(request), error);
    if (!error) return 0;
    errno = error;
    return -1;
}
