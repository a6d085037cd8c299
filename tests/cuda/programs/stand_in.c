/* Stands in for the CUDA driver and CUPTI, with NVIDIA's own types. It runs nothing: a launch is only a
 * record. As in CUPTI, a buffer that holds a running kernel comes back only when it is forced. */
#include <cupti_activity.h>
#include <cupti_version.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

typedef CUpti_ActivityKernel10 record;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static bool initialised, enabled;
static CUpti_CallbackFunc subscriber;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static size_t dropped;
static struct {
    uint8_t *bytes;
    size_t size, filled;
    bool running;
} buffer;

CUresult cuInit(unsigned flags) {
    memfd_create("/dev/nvidia0", flags);
    const char *tool = getenv("CUDA_INJECTION64_PATH");
    if (tool) ((int (*)(void))dlsym(dlopen(tool, RTLD_NOW), "InitializeInjection"))();
    initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) { return *version = 13000, CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) {
    return initialised ? (*count = 2, CUDA_SUCCESS) : CUDA_ERROR_NOT_INITIALIZED;
}
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    return snprintf(name, room, "Stand-in %d", device), CUDA_SUCCESS;
}
CUresult cuDeviceGetPCIBusId(char *address, int room, CUdevice device) {
    return snprintf(address, room, "FFFF:A%d:00.0", device), CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    *value = attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT       ? 132
             : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9
                                                                         : 0;
    return CUDA_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    *version = getenv("STAND_IN_VERSION") ? atoi(getenv("STAND_IN_VERSION")) : CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **name) {
    return *name = "CUPTI_ERROR_NOT_COMPATIBLE", CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return *timestamp = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec, CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *argument) {
    if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    return subscriber = callback, CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) { return subscriber = NULL, CUPTI_SUCCESS; }

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId event) {
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *size, void *value) {
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc wanted,
                                           CUpti_BuffersCallbackCompleteFunc filled) {
    return request = wanted, complete = filled, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    enabled = kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && !getenv("STAND_IN_FAILS");
    return enabled ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_COMPATIBLE;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return enabled = false, CUPTI_SUCCESS; }

CUptiResult cuptiActivityFlushAll(uint32_t how) {
    pthread_mutex_lock(&lock);
    if (buffer.bytes && (how == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED || !buffer.running)) {
        complete(NULL, 0, buffer.bytes, buffer.size, buffer.filled);
        memset(&buffer, 0, sizeof buffer);
    }
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *bytes, size_t filled, CUpti_Activity **last) {
    uint8_t *next = *last ? (uint8_t *)*last + sizeof(record) : bytes;
    return next < bytes + filled ? (*last = (CUpti_Activity *)next, CUPTI_SUCCESS)
                                 : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    return *count = dropped, dropped = 0, CUPTI_SUCCESS;
}

/* The rest is for the test's program. */

/* With an `ns` of 0, it never ends. An odd stream is on the second GPU. */
void launch(const char *name, int stream, int ns, int blocks) {
    uint64_t now;
    size_t most_records;
    cuptiGetTimestamp(&now);
    pthread_mutex_lock(&lock);
    if (enabled) {
        if (buffer.filled + sizeof(record) > buffer.size)
            cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        if (!buffer.bytes) request(&buffer.bytes, &buffer.size, &most_records);
        *(record *)(buffer.bytes + buffer.filled) = (record){
            .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
            .name = name,
            .streamId = stream,
            .deviceId = stream % 2,
            .start = ns ? now - ns : 0,
            .end = ns ? now : 0,
            .gridX = blocks,
            .gridY = 2,
            .gridZ = 1,
            .blockX = 128,
            .blockY = 1,
            .blockZ = 1,
            .registersPerThread = 40,
            .staticSharedMemory = 1024,
            .dynamicSharedMemory = 512,
            .localMemoryPerThread = 16,
        };
        buffer.filled += sizeof(record);
        buffer.running |= !ns;
    }
    pthread_mutex_unlock(&lock);
}

void change_module(bool load, int id, const char *cubin, int size) {
    CUpti_ModuleResourceData module = {id, size, cubin};
    CUpti_CallbackId event =
        load ? CUPTI_CBID_RESOURCE_MODULE_LOADED : CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING;
    if (subscriber)
        subscriber(NULL, CUPTI_CB_DOMAIN_RESOURCE, event,
                   &(CUpti_ResourceData){.resourceDescriptor = &module});
}

static void rival(void *argument, CUpti_CallbackDomain domain, CUpti_CallbackId event, const void *data) {}

void set_rival(bool present) { subscriber = present ? rival : NULL; }
void drop(int count) { dropped += count; }
int is_enabled(void) { return enabled; }
int is_subscribed(void) { return subscriber != NULL; }
