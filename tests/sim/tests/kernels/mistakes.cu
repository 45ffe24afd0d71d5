// Kernels that each break one rule. Defining MISTAKE selects one; `p` is 100 bytes of zeros, and there are 128 threads.
#include "hopper.cuh"

extern __shared__ __align__(1024) char dynamic[];

DEVICE void write_past_the_end(int *p) { p[25] = 1; }
DEVICE void read_before_the_start(int *p) { p[0] = p[-1]; }
DEVICE void misaligned_vector(int *p) { *(int4 *)(p + 2) = {}; }
DEVICE void past_shared(int *p) { ((volatile int *)dynamic)[p[0] + 1024] = 1; }
DEVICE void misaligned_shared(int *p) { *(volatile int *)(dynamic + p[0] + 2) = 1; }
DEVICE void past_local(int *p) {
    volatile int local[4];
    local[p[0] + 1000] = 1;
    p[1] = local[p[2]];
}
DEVICE void trap(int *) { __trap(); }
DEVICE void unknown_instruction(int *p) { p[0] = __dp4a(p[1], p[2], p[3]); }
DEVICE void lonely_barrier(int *) { named_sync(1 + threadIdx.x / 64, 128); }
DEVICE void lane_outside_its_mask(int *p) { p[0] = __shfl_sync(0xffff, p[1], 0); }
DEVICE void too_many_registers(int *) { registers_grow<232>(); }
DEVICE void uninitialised_mbarrier(int *) { barrier_arrive(shared_address(dynamic)); }
DEVICE void missing_bytes(int *) {
    u32 barrier = shared_address(dynamic);
    if (threadIdx.x == 0) barrier_init(barrier, 1), barrier_arrive_expecting(barrier, 48), barrier_wait(barrier, 0);
}

template <bool PROXY_FENCE, bool WGMMA_FENCE, bool OVERWRITE> DEVICE void product(int *p) {
    ((int4 *)dynamic)[threadIdx.x] = {};
    if (PROXY_FENCE) fence_async_proxy();
    __syncthreads();
    if (WGMMA_FENCE) mma_begin();
    asm volatile("{ .reg .b32 a<4>; .reg .f32 d<4>; mov.b32 a0, 0; mov.b32 a1, 0; mov.b32 a2, 0; mov.b32 a3, 0;\n"
                 "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {d0, d1, d2, d3}, {a0, a1, a2, a3}, %1, 0, 1, 1, 0;\n"
                 "wgmma.commit_group.sync.aligned; .reg .pred p; setp.ne.b32 p, %2, 0; @p mov.b32 a0, 1;\n"
                 "wgmma.wait_group.sync.aligned 0; mov.b32 %0, d0; }"
                 : "=r"(p[0]) : "l"(operand(shared_address(dynamic), 16)), "r"((int)OVERWRITE) : "memory");
}
DEVICE void no_proxy_fence(int *p) { product<false, true, false>(p); }
DEVICE void no_wgmma_fence(int *p) { product<true, false, false>(p); }
DEVICE void overwritten_operand(int *p) { product<true, true, true>(p); }
DEVICE void abandoned_copy(int *p) {
    u32 to = shared_address(dynamic);
    barrier_init(to + 16, 1);
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%0 + 16];" ::"r"(to), "l"(p));
}

extern "C" __global__ void __launch_bounds__(128, 4) mistake(int *p) { MISTAKE(p); }
