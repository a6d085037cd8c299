// The kernels of a small transformer. The virtual GPU never runs them: they are here for their names,
// registers and instructions, which are of the kind that a real model has.
#include "device.h"

typedef _Float16 half;
typedef half half4 __attribute__((ext_vector_type(4)));
typedef float float16 __attribute__((ext_vector_type(16)));

DEVICE void sync_workgroup() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

DEVICE float wave_sum(float value) {
    for (int distance = 32; distance; distance /= 2) {
        int other = __builtin_amdgcn_ds_bpermute((THREAD ^ distance) * 4, __builtin_bit_cast(int, value));
        value += __builtin_bit_cast(float, other);
    }
    return value;
}

namespace tiles {
struct RowMajor;
struct ColumnMajor;
template <int M, int N, int K> struct Shape {
    static constexpr int accumulators = M * N / 4096, depth = K / 8, slots = (M + N) * K / 4;
};
template <typename Element, typename Layout> struct Operand;
template <int Stages> struct LdsPipeline;
template <typename Out, typename Accumulator> struct LinearEpilogue;

// One step along K: both operands go through LDS, and then into the matrix cores.
template <typename Tile> DEVICE void multiply(float16 *sums, half4 *lds, const half4 *operands, int step) {
    const half4 *first = operands + (GROUP * 64 + step) * 512 + THREAD;
    half4 left = first[0], right = first[256];
    lds[THREAD] = left;
    lds[Tile::slots / 2 + THREAD] = right;
    sync_workgroup();
#pragma unroll
    for (int block = 0; block < Tile::accumulators; block++) {
        half4 a = lds[(THREAD + 64 * block) % (Tile::slots / 2)];
        half4 b = lds[Tile::slots / 2 + (THREAD * Tile::depth + block) % (Tile::slots / 2)];
        sums[block] = __builtin_amdgcn_mfma_f32_32x32x8f16(a, b, sums[block], 0, 0, 0);
    }
    sync_workgroup();
}

template <typename Tile, typename A, typename B, typename Pipeline, typename Epilogue>
KERNEL __attribute__((amdgpu_flat_work_group_size(256, 256))) void gemm(Work, half4 *data) {
    SHARED half4 lds[Tile::slots];
    float16 sums[Tile::accumulators] = {};
#pragma nounroll
    for (int step = 0; step < 64; step++) multiply<Tile>(sums, lds, data, step);
#pragma unroll
    for (int block = 0; block < Tile::accumulators; block++)
        data[(GROUP * 256 + THREAD) * Tile::accumulators + block] =
            __builtin_convertvector(sums[block].s0123 + sums[block].s89ab, half4);
}

#define GEMM(M, N, K, A, B)                                                                              \
    template KERNEL void gemm<Shape<M, N, K>, Operand<half, A>, Operand<half, B>, LdsPipeline<2>,        \
                              LinearEpilogue<half, float>>(Work, half4 *)
GEMM(256, 256, 64, RowMajor, ColumnMajor);
GEMM(256, 128, 32, RowMajor, RowMajor);
GEMM(128, 128, 32, ColumnMajor, RowMajor);
} // namespace tiles

namespace attention {
template <int HeadSize, bool Causal> struct Traits {
    using Tile = tiles::Shape<128, HeadSize, 64>;
};

template <typename Traits> DEVICE void attend(half4 *lds, half4 *data, int steps) {
    float16 scores[Traits::Tile::accumulators] = {};
    float total = 0;
#pragma nounroll
    for (int step = 0; step < steps; step++) {
        tiles::multiply<typename Traits::Tile>(scores, lds, data, step);
        for (float16 &block : scores) total += __builtin_amdgcn_exp2f(block.s0);
    }
    data[GROUP * 256 + THREAD] = __builtin_convertvector(scores[0].s0123 / wave_sum(total), half4);
}

#define ATTENTION(name, steps)                                                                           \
    template <typename Traits>                                                                           \
    KERNEL __attribute__((amdgpu_flat_work_group_size(256, 256))) void name(Work, half4 *data) {         \
        SHARED half4 lds[Traits::Tile::slots];                                                           \
        attend<Traits>(lds, data, steps);                                                                \
    }                                                                                                    \
    template KERNEL void name<Traits<128, true>>(Work, half4 *)
ATTENTION(flash_forward, 16);
ATTENTION(flash_backward, 40);
} // namespace attention

namespace ops {
struct Add {
    __attribute__((device)) half4 operator()(half4 a, half4 b) { return a + b; }
};
struct Rotary {
    __attribute__((device)) half4 operator()(half4 a, half4 b) { return a * b.xxzz + a.yxwz * b.yyww; }
};
struct AdamStep {
    __attribute__((device)) half4 operator()(half4 a, half4 b) { return a - b / (b * b + (half)0.01); }
};

template <int Width, typename Functor> KERNEL void elementwise(Work, half4 *data) {
    unsigned index = GROUP * 256 + THREAD;
    data[index] = Functor()(data[index], data[index + (1 << 20)]);
}
template KERNEL void elementwise<4, Add>(Work, half4 *);
template KERNEL void elementwise<4, Rotary>(Work, half4 *);
template KERNEL void elementwise<4, AdamStep>(Work, half4 *);

template <typename T> KERNEL void rms_norm(Work, T *data) {
    float value = data[GROUP * 256 + THREAD];
    data[GROUP * 256 + THREAD] = value * __builtin_amdgcn_rsqf(wave_sum(value * value) / 64 + 1e-6f);
}
template KERNEL void rms_norm<half>(Work, half *);

template <typename T> KERNEL void cross_entropy(Work, T *data) {
    float value = data[GROUP * 256 + THREAD];
    data[GROUP] = __builtin_amdgcn_logf(wave_sum(__builtin_amdgcn_exp2f(value))) - value;
}
template KERNEL void cross_entropy<float>(Work, float *);
} // namespace ops

extern "C" KERNEL void gather_embeddings(Work, unsigned *data) { data[THREAD] = data[data[GROUP] + THREAD]; }

extern "C" KERNEL void pack_checkpoint(Work, unsigned *data) { data[THREAD] ^= data[GROUP * 256 + THREAD]; }

// It bears the name of RCCL's kernel, so that it is recognised as a collective.
extern "C" KERNEL void ncclDevKernel_Generic(Work, volatile unsigned *data) {
    while (!data[GROUP]) __builtin_amdgcn_s_sleep(1);
    data[256 + THREAD] = data[256 + THREAD] + data[512 + THREAD];
}
