// Joins the splits of each item's keys, in a fixed order. It follows the pass's own kernel, and sees the same items.
// The pass defines combine_row before this file.
#pragma once
#include "templates/pass/rows.cuh"

constexpr int COMBINE_WARPS = 8;

// The blocks that stand for an item's splits share its rows. They find them while the pass still works.
EARLY_KERNEL(combine_splits, 32 * COMBINE_WARPS, 1) {
    Schedule schedule(params);
    for (u32 index = blockIdx.x; schedule.seek(params, index); index += gridDim.x) {
        Item item;
        schedule.describe(params, index, item);
        if (item.splits == 1)
            continue;
        follow_earlier_launch();
        for (u32 row = item.split + threadIdx.x / 32 * item.splits; row < ROWS; row += COMBINE_WARPS * item.splits) {
            if (int token = token_of_row(params, item, row); token != NO_ROW)
                combine_row(params, item, row, token);
        }
    }
    follow_earlier_launch();
}
