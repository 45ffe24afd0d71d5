// What the pattern says of each row of an item, worked out once and kept in shared memory.
#pragma once
#include "templates/pass/schedule.cuh"

constexpr int NO_ROW = -0x7fffffff;

// Row r is token r / PACK of the tile, for head r % PACK of the pack.
DEVICE int token_of_row(const lc_params &params, const Item &item, u32 row) {
    if (row >= TOKENS * PACK)
        return NO_ROW;
    Context c = context_of(params, item);
    int token = query_token(c, item.tile, row / PACK);
    return token >= c.row_begin && token < c.row_end ? token : NO_ROW;
}

// The least and the greatest of each value over an item's rows.
struct Hull {
    int2 bounds[VALUES];
    DEVICE int low(int value) const { return bounds[value].x; }
    DEVICE int high(int value) const { return bounds[value].y; }
};

// WALKERS warps walk, fill row tables and gather together: one on its own, or else the block's first.
DEVICE u32 walker_thread() { return WALKERS == 1 ? lane_index() : thread_index(); }

// The walkers fill this in. Each keeps its own copy of the hull, which saves a barrier.
struct RowTable {
    Item item;
    Hull hulls[WALKERS];
    int tokens[ROWS];
    int values[ROWS][VALUES];

    // `next` is the item, which need not have reached this table yet.
    DEVICE void fill(const lc_params &params, const Item &next) {
        NO_UNROLL
        for (int row = walker_thread(); row < ROWS; row += 32 * WALKERS) {
            int token = tokens[row] = token_of_row(params, next, row);
            if (token != NO_ROW)
                row_values(context_of(params, next, row), token, values[row]);
        }
    }

    // Follows fill() and a barrier.
    DEVICE void take_hull() {
        UNROLL
        for (int value = 0; value < VALUES; value++) {
            int low = NO_LOW, high = NO_HIGH;
            UNROLL
            for (int first = 0; first < ROWS; first += 32) {
                int row = min(first + lane_index(), ROWS - 1);
                if (tokens[row] != NO_ROW)
                    low = min(low, values[row][value]), high = max(high, values[row][value]);
            }
            int2 bounds = {__reduce_min_sync(ALL_LANES, low), __reduce_max_sync(ALL_LANES, high)};
            if (lane_index() == 0)
                hulls[WALKERS == 1 ? 0 : threadIdx.x / 32].bounds[value] = bounds;
        }
        __syncwarp();
    }

    DEVICE const Hull &hull() const { return hulls[WALKERS == 1 ? 0 : threadIdx.x / 32]; }
};
