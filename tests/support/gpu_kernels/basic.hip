// The kernels that every test target loads.
#include "device.h"

extern "C" KERNEL void alpha(Work, float *data) { data[THREAD] += 1; }

extern "C" KERNEL void beta(Work, float *data) { data[THREAD] *= 2; }

namespace demo {
template <typename T, int Size> KERNEL void tiled(Work, T *data) {
    SHARED T tile[Size];
    tile[THREAD] = data[THREAD];
    __builtin_amdgcn_s_barrier();
    data[THREAD] = tile[Size - 1 - THREAD];
}
template KERNEL void tiled<float, 1024>(Work, float *);
} // namespace demo

extern "C" KERNEL void spill(Work, float *data) {
    volatile float stack[64];
    stack[THREAD % 64] = data[THREAD];
    data[THREAD] = stack[GROUP % 64];
}

extern "C" KERNEL void ncclDevKernel_Generic(Work, float *data) { data[THREAD] += data[THREAD + 64]; }
