// Fragments from tiles of e4m3. ldmatrix moves pairs of bytes, so a lane gets four neighbouring columns where it should
// get two and two. A sum does not mind the order, if q follows it; the output's columns are put back at the end.
#pragma once
#include "templates/base/portable.cuh"

template <class Layout> DEVICE Fragment load_left_for_fp8(u32 tile, int row, int step) {
    Fragment f;
    const int lane = lane_index();
    UNROLL
    for (int half = 0; half < 2; half++) {
        u32 address = tile + Layout::offset(row + half * 8 + lane / 4, 2 * step + lane % 4 / 2) + lane % 2 * 8;
        asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];"
                     : "=r"(f.r[half]), "=r"(f.r[half + 2])
                     : "r"(address)
                     : "memory");
    }
    return f;
}

template <class Layout> DEVICE Fragment load_fp8_right(u32 tile, int row, int step) {
    Fragment f = load_matrices<2, false>(tile + row * Layout::SWIZZLE + Layout::offset(lane_index() % 16, step));
    return {widen_e4m3_pair(__byte_perm(f.r[0], 0, 0x1404)), widen_e4m3_pair(__byte_perm(f.r[0], 0, 0x3424)),
            widen_e4m3_pair(__byte_perm(f.r[1], 0, 0x1404)), widen_e4m3_pair(__byte_perm(f.r[1], 0, 0x3424))};
}

// The product's first 8 columns are the block's even ones, and the others its odd ones.
template <class Layout> DEVICE Fragment load_fp8_right_transposed(u32 tile, int row, int step) {
    Fragment f = load_matrices<2, true>(tile + row * Layout::SWIZZLE + Layout::offset(lane_index() % 16, step));
    return {widen_e4m3_pair(f.r[0] << 8), widen_e4m3_pair(f.r[1] << 8), widen_e4m3_pair(f.r[0]),
            widen_e4m3_pair(f.r[1])};
}

// Undoes that order in an accumulator.
template <int N> DEVICE void interleave_columns(float (&o)[N]) {
    const int lane = lane_index();
    UNROLL
    for (int first = 0; first < N; first += 8) {
        float before[8];
        UNROLL
        for (int i = 0; i < 8; i++)
            before[i] = o[first + i];
        UNROLL
        for (int i = 0; i < 8; i++) {
            // Register i wants column 8 * (i / 4) + 2 * (lane % 4) + i % 2; each lane holds four columns in a row.
            const int source = lane / 4 * 4 + i / 4 * 2 + lane % 4 / 2, held = i % 2 * 4 + (i & 2);
            float even = __shfl_sync(ALL_LANES, before[held], source);
            float odd = __shfl_sync(ALL_LANES, before[held + 1], source);
            o[first + i] = lane % 2 ? odd : even;
        }
    }
}
