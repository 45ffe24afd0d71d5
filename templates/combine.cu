// Joins the splits of each item's keys, in a fixed order. It follows the pass's own kernel, and sees the same items.
#pragma once
#include "templates/result.cuh"
#include "templates/rows.cuh"

constexpr int COMBINE_WARPS = 8;

// One warp joins one row.
DEVICE void combine_row(const lc_params &params, const Item &item, int row, int token) {
    const Partial *partials = &partial_at(params, item.partial - item.split);
    float peak = -3.4028235e38f;
    for (u32 split = lane_index(); split < item.splits; split += 32)
        peak = fmaxf(peak, partials[split].lse[row]);
    UNROLL
    for (int step = 1; step < 32; step *= 2)
        peak = fmaxf(peak, __shfl_xor_sync(ALL_LANES, peak, step));

    constexpr int PAIRS = (VALUE_DIM + 63) / 64;
    auto column = [](int pair) { return pair * 64 + lane_index() * 2; };
    float2 o[PAIRS] = {};
    float sum = 0;
    _Pragma("unroll 8") for (u32 split = 0; split < item.splits; split++) {
        const float weight = fast_exp2(partials[split].lse[row] - peak);
        sum += weight;
        UNROLL
        for (int i = 0; i < PAIRS; i++) {
            float2 values = load_pair<true>((const char *)partials[split].out[row], min(column(i), VALUE_DIM - 2));
            o[i].x += weight * values.x, o[i].y += weight * values.y;
        }
    }

    const RowResult result(params, item, token, row);
    const Blend blend = result.blend(peak + __log2f(sum));
    __syncwarp(); // every lane has read the running log-sum-exp
    if (!result.is_written(blend))
        return;
    if (lane_index() == 0)
        result.store_lse(blend.lse);
    const float factor = sum == 0 ? 0 : __fdividef(blend.own, sum);
    UNROLL
    for (int i = 0; i < PAIRS; i++) {
        if (column(i) >= VALUE_DIM)
            break;
        float2 earlier = blend.other != 0 ? load_pair<RUNNING_FLOAT32>(result.running(), column(i)) : float2{};
        store_pair<WRITES_FLOAT32>(
            result.destination(), column(i),
            {factor * o[i].x + blend.other * earlier.x, factor * o[i].y + blend.other * earlier.y});
    }
}

// The blocks that stand for an item's splits share its rows.
KERNEL(32 * COMBINE_WARPS, 1) combine_splits(const __grid_constant__ lc_params params) {
    Schedule schedule(params);
    for (u32 index = blockIdx.x; schedule.seek(params, index); index += gridDim.x) {
        Item item;
        schedule.describe(params, index, item);
        if (item.splits == 1)
            continue;
        for (u32 row = item.split + threadIdx.x / 32 * item.splits; row < ROWS; row += COMBINE_WARPS * item.splits) {
            if (int token = token_of_row(params, item, row); token != NO_ROW)
                combine_row(params, item, row, token);
        }
    }
}
