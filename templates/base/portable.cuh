// Warp-wide products that every GPU from sm_80 on has, and the fragments that they take from shared memory.
#pragma once
#include "templates/base/dtype.cuh"
#include "templates/base/shared_tile.cuh"

// d (16 x 8) += a (16 x 16) b (16 x 8).
DEVICE void multiply_add(float *d, const u32 *a, u32 b0, u32 b1) {
#define MULTIPLY_ADD(type)                                                                                             \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"    \
        " {%0, %1, %2, %3};"                                                                                           \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                                               \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if (FP16)
        MULTIPLY_ADD("f16");
    else
        MULTIPLY_ADD("bf16");
#undef MULTIPLY_ADD
}

// A 16 x 16 block of an operand. As b, its first two registers make the first 8 columns of the product.
struct Fragment {
    u32 r[4];
};

// d (16 x 16) += a b.
DEVICE void multiply_add(float *d, const u32 *a, const Fragment &b) {
    multiply_add(d, a, b.r[0], b.r[1]);
    multiply_add(d + 4, a, b.r[2], b.r[3]);
}

// Loads COUNT 8 x 8 matrices; lane l gives the address of row l % 8 of matrix l / 8.
template <int COUNT, bool TRANSPOSED> DEVICE Fragment load_matrices(u32 address) {
    Fragment f = {};
#define LOAD_MATRICES(shape, registers)                                                                                \
    asm volatile("ldmatrix.sync.aligned.m8n8." shape ".shared.b16 {" registers "}, [%4];"                              \
                 : "=r"(f.r[0]), "=r"(f.r[1]), "=r"(f.r[2]), "=r"(f.r[3])                                              \
                 : "r"(address)                                                                                        \
                 : "memory")
    if (COUNT == 4 && TRANSPOSED)
        LOAD_MATRICES("x4.trans", "%0, %1, %2, %3");
    else if (COUNT == 4)
        LOAD_MATRICES("x4", "%0, %1, %2, %3");
    else if (TRANSPOSED)
        LOAD_MATRICES("x2.trans", "%0, %1");
    else
        LOAD_MATRICES("x2", "%0, %1");
#undef LOAD_MATRICES
    return f;
}

// The loads below take the block at `row`, a multiple of 16, and at columns 16 * step onwards.

// As a.
template <class Layout> DEVICE Fragment load_left(u32 tile, int row, int step) {
    const int lane = lane_index();
    return load_matrices<4, false>(tile + row * Layout::SWIZZLE + Layout::offset(lane % 16, 2 * step + lane / 16));
}

// As a, in a product that sums over the tile's rows.
template <class Layout> DEVICE Fragment load_left_transposed(u32 tile, int row, int step) {
    const int lane = lane_index();
    return load_matrices<4, true>(tile + row * Layout::SWIZZLE +
                                  Layout::offset(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2));
}

// As b, in a product that sums over the tile's columns.
template <class Layout> DEVICE Fragment load_right(u32 tile, int row, int step) {
    const int lane = lane_index();
    return load_matrices<4, false>(tile + row * Layout::SWIZZLE +
                                   Layout::offset(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2));
}

// As b, in a product that sums over the tile's rows.
template <class Layout> DEVICE Fragment load_right_transposed(u32 tile, int row, int step) {
    const int lane = lane_index();
    return load_matrices<4, true>(tile + row * Layout::SWIZZLE + Layout::offset(lane % 16, 2 * step + lane / 16));
}
