// One product each, on an image that is copied into shared memory. Every thread writes out its accumulator.
#include "hopper.cuh"

struct Operands { u64 a, b; };

DEVICE u32 stage(const u32 *image) {
    __shared__ __align__(1024) u32 memory[8192];
    for (int i = threadIdx.x; i < 8192; i += blockDim.x) memory[i] = image[i];
    fence_async_proxy();
    __syncthreads();
    return shared_address(memory);
}

template <int N> DEVICE void write_out(float *out, float (&d)[N]) {
    for (int i = 0; i < N; i++) out[threadIdx.x * N + i] = d[i];
}

#define FOUR(constraint, x, i) constraint(x[i]), constraint(x[i + 1]), constraint(x[i + 2]), constraint(x[i + 3])

#define WGMMA(name, type, transposes)                                                                       \
    extern "C" __global__ void name(const u32 *image, float *out, const Operands *operands) {               \
        u32 base = stage(image);                                                                            \
        float d[20] = {};                                                                                   \
        pin(d), mma_begin();                                                                                \
        asm volatile("wgmma.mma_async.sync.aligned.m64n40k16.f32." type "." type " {%0, %1, %2, %3, %4, %5," \
                     " %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19}, %20, %21, 1, 1, 1, " transposes ";" \
                     : FOUR("+f", d, 0), FOUR("+f", d, 4), FOUR("+f", d, 8), FOUR("+f", d, 12), FOUR("+f", d, 16) \
                     : "l"(operands->a + base / 16), "l"(operands->b + base / 16));                         \
        mma_commit();                                                                                       \
        asm volatile("mov.b32 %0, %1;" : "=f"(d[3]) : "f"(d[3])); /* As a compiler may, with d in flight. */ \
        mma_wait<0>(), pin(d);                                                                              \
        write_out(out, d);                                                                                  \
    }
WGMMA(wgmma_0, "bf16", "0, 0")
WGMMA(wgmma_1, "bf16", "0, 1")
WGMMA(wgmma_2, "bf16", "1, 0")
WGMMA(wgmma_3, "bf16", "1, 1")
WGMMA(wgmma_f16, "f16", "0, 0")

// A is 16 x 16 at byte 0. B is at byte 512: [n][k], or [k][n] for the forms that transpose it.
enum Load { PLAIN, TRANS, MOVED };
template <Load LOAD, bool HALF> DEVICE void mma(const u32 *image, float *out) {
    u32 base = stage(image), lane = threadIdx.x, a[4], b[2];
    u32 b_row = base + 512 + (LOAD == PLAIN ? lane % 8 * 32 + lane / 8 % 2 * 16 : lane % 16 * 16);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : FOUR("=r", a, 0) : "r"(base + lane % 16 * 32 + lane / 16 * 16));
    if (LOAD == TRANS)
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];" : "=r"(b[0]), "=r"(b[1]) : "r"(b_row));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(b[0]), "=r"(b[1]) : "r"(b_row));
    for (int i = 0; i < 2 && LOAD == MOVED; i++) asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(b[i]));
    float d[4] = {};
#define MMA(shape_and_types) \
    asm volatile("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : FOUR("+f", d, 0) : FOUR("r", a, 0), "r"(b[0]), "r"(b[1]))
    if (HALF) MMA("m16n8k16.row.col.f32.f16.f16.f32");
    else MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
    write_out(out, d);
}
extern "C" __global__ void mma_plain(const u32 *image, float *out) { mma<PLAIN, false>(image, out); }
extern "C" __global__ void mma_trans(const u32 *image, float *out) { mma<TRANS, false>(image, out); }
extern "C" __global__ void mma_moved(const u32 *image, float *out) { mma<MOVED, false>(image, out); }
extern "C" __global__ void mma_f16(const u32 *image, float *out) { mma<PLAIN, true>(image, out); }

// The same bf16 matrices as tf32, in two steps of eight.
extern "C" __global__ void mma_tf32(const unsigned short *image, float *out) {
    float d[4] = {};
    for (u32 k = threadIdx.x % 4; k < 16; k += 8) {
        const unsigned short *row = image + threadIdx.x / 4 * 16 + k;
        u32 a[4] = {(u32)row[0] << 16, (u32)row[128] << 16, (u32)row[4] << 16, (u32)row[132] << 16};
        u32 b[2] = {(u32)row[256] << 16, (u32)row[260] << 16};
        MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
    }
    write_out(out, d);
}

// Loads a box of 1024 bytes, copies shared memory out as it lies, and stores the box back 8 rows further down.
extern "C" __global__ void tma(const TensorMap *map, u32 *out, const int *corner) {
    __shared__ __align__(1024) u32 box[256];
    __shared__ u64 barrier;
    barrier_init(shared_address(&barrier), 1);
    barrier_arrive_expecting(shared_address(&barrier), sizeof box);
    asm volatile("prefetch.tensormap [%0];" ::"l"(map));
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];"
                 ::"r"(shared_address(box)), "l"(map), "r"(shared_address(&barrier)), "r"(corner[0]), "r"(corner[1]) : "memory");
    barrier_wait(shared_address(&barrier), 0);
    for (int i = 0; i < 256; i++) out[i] = box[i];
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2, %3}], [%0];\n"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 ::"r"(shared_address(box)), "l"(map), "r"(corner[0]), "r"(corner[1] + 8) : "memory");
}
