// Kernels whose results depend on how threads, memory spaces and asynchronous copies are modelled.
#include "hopper.cuh"

__constant__ short table[5] = {3, -1, 4};
__device__ float weights[2] = {1.5f, 2.5f};
__device__ const float *last_weight = weights + 1;

struct Pair { int count; double total; };

__device__ __noinline__ Pair sum_through(const int *values, int count, Pair start) {
    for (int i = 0; i < count; i++) start.count++, start.total += values[i];
    return start;
}

// One function reads global, shared and local memory through generic pointers, in a loop that diverges.
extern "C" __global__ void spaces(int *out, const int *in) {
    __shared__ int shared[64];
    int local[8], t = threadIdx.x;
    shared[t] = in[t];
    for (int i = 0; i < 8; i++) local[i] = in[i];
    __syncthreads();
    Pair pair = sum_through(t % 3 == 0 ? in : t % 3 == 1 ? shared : local, t % 8, {100, *last_weight});
    out[t] = pair.count + (int)(2 * pair.total) + table[t % 5];
}

extern "C" __global__ void collectives(u32 *out) {
    u32 t = threadIdx.x, lane = t % 32, elected, jumped;
    out += t * 12;
    out[0] = __shfl_up_sync(~0u, t, 3, 8);
    out[1] = __shfl_down_sync(~0u, t, 5);
    out[2] = __shfl_sync(~0u, t, 18, 16);
    out[3] = __ballot_sync(~0u, lane % 3 == 0);
    out[4] = __match_any_sync(~0u, lane / 4);
    out[5] = __reduce_add_sync(lane < 16 ? 0xffff : 0xffff0000, lane);
    out[6] = __syncthreads_count(t < 40);
    if (lane % 2) out[7] = __activemask(), __syncwarp();
    else __syncwarp(), out[7] = out[12 + 7];
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected) : : "memory");
    out[8] = elected;
    asm volatile("{ T: .branchtargets A, B; brx.idx %1, T; A: mov.u32 %0, 5; bra E; B: mov.u32 %0, 7; E: }" : "=r"(jumped) : "r"(t % 2));
    out[9] = jumped;
}

extern "C" __global__ void atomics(u32 *order, float4 *sums) {
    __shared__ int largest;
    if (threadIdx.x == 0) largest = -1000;
    __syncthreads();
    atomicMax(&largest, (int)threadIdx.x - 100);
    if (threadIdx.x % 32 == 0) order[1 + atomicAdd(order, 1)] = blockIdx.x * 2 + threadIdx.x / 32;
    __syncthreads();
    atomicAdd(sums, float4{1, 0.5f, (float)largest, (float)blockIdx.x});
}

// Notes what two copies have left in shared memory before and after each wait.
extern "C" __global__ void late_copies(int *out, const int *in) {
    __shared__ __align__(16) volatile int shared[8];
    u32 to = shared_address((void *)shared);
    out[0] = shared[0];
    shared[0] = 5;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, 8; cp.async.commit_group;\n"
                 "cp.async.ca.shared.global [%0 + 16], [%1], 4; cp.async.commit_group;" ::"r"(to), "l"(in) : "memory");
    out[1] = shared[0];
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    out[2] = shared[1], out[3] = shared[2], out[4] = shared[4];
    asm volatile("cp.async.wait_all;" ::: "memory");
    out[5] = shared[4];
}
