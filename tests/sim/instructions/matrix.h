/* What mma.sync and wgmma share: one warp's 16 rows of a product, and how its registers hold them. */
#pragma once

#include "tests/sim/instructions/instructions.h"

enum { ROWS = 16, DEPTH = 16 };

/* A column of A or of the accumulator. Products of 16-bit and tf32 values are exact in a float, so the sums are
 * the same with and without fused multiply-add. */
typedef float column[ROWS];

ALWAYS_INLINE float element_value(u32 bits, bool is_bf16) {
    return is_bf16 ? float_from_bf16(bits) : float_from_f16(bits);
}

ALWAYS_INLINE void require_all_lanes(warp *w, lane_mask lanes) {
    if (lanes != ALL_LANES)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "lanes %#x are missing from a matrix instruction", ~lanes);
}

/* Two registers hold four columns: lane l has column l % 4, of row l / 4 in one and of row l / 4 + 8 in the other. */
ALWAYS_INLINE void read_columns(const warp *w, const operand *upper, const operand *lower,
                                u32 columns[restrict 4][ROWS]) {
    u32 both[2 * LANES];
    memcpy(both, narrow_lanes(w, upper), SLOT_BYTES);
    memcpy(both + LANES, narrow_lanes(w, lower), SLOT_BYTES);
#pragma omp simd
    for (int row = 0; row < ROWS; row++) {
        columns[0][row] = both[4 * row], columns[1][row] = both[4 * row + 1];
        columns[2][row] = both[4 * row + 2], columns[3][row] = both[4 * row + 3];
    }
}

/* Eight columns of an accumulator, from four registers. */
ALWAYS_INLINE void read_accumulator(const warp *w, const operand *registers, column *d) {
    for (int odd = 0; odd < 2; odd++) {
        u32 columns[4][ROWS];
        read_columns(w, registers + odd, registers + odd + 2, columns);
        for (int i = 0; i < 4; i++)
            memcpy(d[2 * i + odd], columns[i], sizeof(column));
    }
}

ALWAYS_INLINE void write_accumulator(const warp *w, const operand *registers, column *d) {
    for (int odd = 0; odd < 2; odd++) {
        float both[2 * LANES];
#pragma omp simd
        for (int row = 0; row < ROWS; row++) {
            both[4 * row] = d[odd][row], both[4 * row + 1] = d[2 + odd][row];
            both[4 * row + 2] = d[4 + odd][row], both[4 * row + 3] = d[6 + odd][row];
        }
        memcpy(narrow_lanes(w, registers + odd), both, SLOT_BYTES);
        memcpy(narrow_lanes(w, registers + odd + 2), both + LANES, SLOT_BYTES);
    }
}

/* Eight columns of a 16-bit A, from two registers. */
ALWAYS_INLINE void read_a_fragment(const warp *w, const operand *registers, bool is_bf16, column *a) {
    u32 pairs[4][ROWS];
    read_columns(w, registers, registers + 1, pairs);
    for (int i = 0; i < 4; i++)
#pragma omp simd
        for (int row = 0; row < ROWS; row++) {
            a[2 * i][row] = element_value(pairs[i][row], is_bf16);
            a[2 * i + 1][row] = element_value(pairs[i][row] >> 16, is_bf16);
        }
}

/* Eight columns of d += a b, where b's element (k, n) is at k * k_stride + n * n_stride. */
ALWAYS_INLINE void multiply_columns(column *d, column *a, int depth, const float *b, int k_stride, int n_stride) {
#pragma omp simd
    for (int row = 0; row < ROWS; row++) {
        float d0 = d[0][row], d1 = d[1][row], d2 = d[2][row], d3 = d[3][row];
        float d4 = d[4][row], d5 = d[5][row], d6 = d[6][row], d7 = d[7][row];
#pragma GCC unroll 16
        for (int k = 0; k < depth; k++) {
            const float x = a[k][row], *y = b + k * k_stride;
            d0 += x * y[0], d1 += x * y[n_stride], d2 += x * y[2 * n_stride], d3 += x * y[3 * n_stride];
            d4 += x * y[4 * n_stride], d5 += x * y[5 * n_stride], d6 += x * y[6 * n_stride], d7 += x * y[7 * n_stride];
        }
        d[0][row] = d0, d[1][row] = d1, d[2][row] = d2, d[3][row] = d3;
        d[4][row] = d4, d[5][row] = d5, d[6][row] = d6, d[7][row] = d7;
    }
}
