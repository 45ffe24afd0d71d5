// What every portable kernel does: taking items, streaming their tiles, and the two products.
//
// The warps share a tile's rows in strips of 16, and its keys if warps are left over. With ROLES, each half of the
// warps shares the whole tile.
#pragma once
#include "templates/base/fp8_fragments.cuh"
#include "templates/pass/softmax.cuh"

constexpr int TEAM = ROLES ? WARPS / 2 : WARPS;
constexpr int ROW_WARPS = ROWS / 16 < TEAM ? ROWS / 16 : TEAM, KEY_WARPS = TEAM / ROW_WARPS;
constexpr int STRIPS = ROWS / 16 / ROW_WARPS, WARP_KEYS = KEYS / KEY_WARPS;
static_assert(WARP_KEYS % 16 == 0, "a warp takes whole steps of the second product");

DEVICE int warp_in_team() { return ROLES ? threadIdx.x / 32 % TEAM : threadIdx.x / 32; }

DEVICE Strip strip_at(int strip) {
    const int warp = warp_in_team();
    return {(warp % ROW_WARPS * STRIPS + strip) * 16, KEY_WARPS > 1 ? warp / ROW_WARPS * WARP_KEYS : 0};
}

// The warps of two roles run different code, which __syncthreads does not allow.
DEVICE void sync_block() {
    if (ROLES)
        asm volatile("barrier.sync 0;" ::: "memory");
    else
        __syncthreads();
}

// Runs an item's tiles through STAGES buffers. load() commits one group of copies, and counts its tile in `loaded` if
// there was one. multiply(slot) gets each tile once it has landed.
template <class Load, class Multiply> DEVICE void stream_tiles(const int &loaded, Load load, Multiply multiply) {
    // With few rows, memory is the limit. A second barrier then lets a load start before the last one has landed.
    constexpr bool LOADS_EARLY = ROWS <= 32;
    // The first rounds only load.
    for (int done = 1 - STAGES; done < loaded; done++) {
        if (done >= 0) {
            if (!LOADS_EARLY)
                wait_for_copies<STAGES - 2>();
            sync_block(); // every warp has left the tile before this one
        }
        load();
        if (LOADS_EARLY && done >= 0) {
            wait_for_copies<STAGES - 1>();
            sync_block();
        }
        if (done >= 0)
            multiply((u32)done % STAGES);
    }
}

// product = (the warp's rows of one operand) (its columns of the other)'
template <class Rows, class Columns>
DEVICE void multiply_across(float (&product)[STRIPS][WARP_KEYS / 2], u32 rows, u32 columns) {
    UNROLL
    for (int step = 0; step < Rows::ROW_BYTES / 32; step++) {
        Fragment a[STRIPS];
        UNROLL
        for (int strip = 0; strip < STRIPS; strip++) {
            const int row = strip_at(strip).row;
            a[strip] = FP8_CACHE ? load_left_for_fp8<Rows>(rows, row, step) : load_left<Rows>(rows, row, step);
        }
        UNROLL
        for (int column = 0; column < WARP_KEYS; column += 16) {
            const int row = strip_at(0).column + column;
            const Fragment b =
                FP8_CACHE ? load_fp8_right<Columns>(columns, row, step) : load_right<Columns>(columns, row, step);
            UNROLL
            for (int strip = 0; strip < STRIPS; strip++)
                multiply_add(product[strip] + column / 2, a[strip].r, b);
        }
    }
}

// sums += pairs (the warp's columns of an operand)
template <class Columns, int N>
DEVICE void multiply_along(float (&sums)[STRIPS][N], const u32 (&pairs)[STRIPS][WARP_KEYS / 4], u32 columns) {
    UNROLL
    for (int column = 0; column < WARP_KEYS; column += 16) {
        UNROLL
        for (int step = 0; step < N / 8; step++) {
            const int row = strip_at(0).column + column;
            const Fragment b = FP8_CACHE ? load_fp8_right_transposed<Columns>(columns, row, step)
                                         : load_right_transposed<Columns>(columns, row, step);
            UNROLL
            for (int strip = 0; strip < STRIPS; strip++)
                multiply_add(sums[strip] + step * 8, pairs[strip] + column / 4, b);
        }
    }
}

// Calls work() for each of the block's items, once its row table is whole. start(item) comes before that is filled.
template <class Start, class Work>
DEVICE void for_each_item(const lc_params &params, RowTable &rows, Start start, Work work) {
    Schedule schedule(params);
    for (u32 index = blockIdx.x; schedule.seek(params, index); index += gridDim.x) {
        Item item;
        schedule.describe(params, index, item);
        start(item);
        if (threadIdx.x == 0)
            rows.item = item;
        rows.fill(params, item);
        __syncthreads();
        rows.take_hull();
        work();
        __syncthreads(); // the item has left shared memory
    }
}
