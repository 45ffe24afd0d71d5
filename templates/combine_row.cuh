// Joins the splits of one row of attention by their log-sum-exps.
#pragma once
#include "templates/result.cuh"

// A whole warp calls it.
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
