// Code for generated thread traces: a loop with LDS, barriers and matrix instructions, and a call.
#include "device.h"

typedef float Four __attribute__((ext_vector_type(4)));

__attribute__((device, noinline)) float squash(float value) { return value / (1 + value * value); }

extern "C" KERNEL void multiply(Work, const float *left, const float *right, float *out, int steps) {
    SHARED float tile[256];
    Four sum = {};
#pragma nounroll
    for (int step = 0; step < steps; step++) {
        tile[THREAD] = left[step * 256 + THREAD];
        float factor = right[step * 256 + THREAD];
        __builtin_amdgcn_s_barrier();
        sum = __builtin_amdgcn_mfma_f32_16x16x4f32(tile[255 - THREAD], factor, sum, 0, 0, 0);
    }
    out[THREAD] = squash(sum.x + sum.y + sum.z + sum.w);
}

extern "C" KERNEL void increment(Work, float *data) { data[THREAD] += 1; }
