// Types and warp-wide helpers for every kernel. NVRTC has no standard headers, so this stands in for them.
#pragma once

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t i64;

#include "runtime/params.h"

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define MINUS_INFINITY __uint_as_float(0xff800000u)

// From sm_90 on, a run's launches start while the one before still works, and wait here for its results. Only then may
// the next start, so all but the last launch before it are over.
DEVICE void follow_earlier_launch() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Both start the definition of a kernel, whose body gets `params`. Each thread of an early one must itself call
// follow_earlier_launch().
#define EARLY_KERNEL(name, threads, blocks_per_sm)                                                                     \
    extern "C" __global__ void __launch_bounds__(threads, blocks_per_sm) name(const __grid_constant__ lc_params params)
#define KERNEL(name, threads, blocks_per_sm)                                                                           \
    DEVICE void name##_body(const lc_params &params);                                                                  \
    EARLY_KERNEL(name, threads, blocks_per_sm) {                                                                       \
        follow_earlier_launch();                                                                                       \
        name##_body(params);                                                                                           \
    }                                                                                                                  \
    DEVICE void name##_body(const lc_params &params)

constexpr u32 ALL_LANES = 0xffffffffu;
constexpr float LOWEST_FLOAT = -3.4028235e38f;
constexpr float LOG2_E = 1.4426950408889634f, LN_2 = 0.6931471805599453f;

template <bool CONDITION, class Then, class Else> struct Choose { typedef Then Type; };
template <class Then, class Else> struct Choose<false, Then, Else> { typedef Else Type; };
template <bool CONDITION, class Then, class Else> using Conditional = typename Choose<CONDITION, Then, Else>::Type;

// Read anew each time. Otherwise the compiler lifts every address that follows from it out of the loops, and spills.
DEVICE u32 thread_index() {
    u32 index;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
    __builtin_assume(index < 1024);
    return index;
}
DEVICE int lane_index() { return thread_index() % 32; }
// The shuffle tells the compiler that all lanes agree, so that what follows from it may use uniform registers.
DEVICE int warp_index() { return __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); }
DEVICE int clamp(int x, int low, int high) { return min(max(x, low), high); }
DEVICE constexpr u32 divide_up(u32 x, u32 divisor) { return (x + divisor - 1) / divisor; }

// The sum of x over this lane and the lanes before it.
template <class T> DEVICE T warp_prefix_sum(T x) {
    UNROLL
    for (int step = 1; step < 32; step *= 2) {
        T before = __shfl_up_sync(ALL_LANES, x, step);
        x += lane_index() >= step ? before : 0;
    }
    return x;
}

DEVICE float fast_exp2(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}
