// What a compiler such as Triton makes while a model runs. The demo loads it from memory.
#include "device.h"

extern "C" KERNEL void triton_poi_fused_mul_silu_0(Work, float *data) {
    unsigned index = GROUP * 256 + THREAD;
    float gate = data[2 * index], up = data[2 * index + 1];
    data[index] = up * gate * __builtin_amdgcn_rcpf(1 + __builtin_amdgcn_exp2f(-1.442695f * gate));
}
