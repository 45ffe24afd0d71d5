// Joins the splits of one row of attention by their log-sum-exps.
#pragma once
#include "templates/forward/result.cuh"

// A whole warp calls it.
DEVICE void combine_row(const lc_params &params, const Item &item, int row, int token) {
    const Partial *partials = &partial_at(params, item.partial - item.split);
    float peak = LOWEST_FLOAT;
    for (u32 split = lane_index(); split < item.splits; split += 32)
        peak = fmaxf(peak, partials[split].lse[row]);
    UNROLL
    for (int step = 1; step < 32; step *= 2)
        peak = fmaxf(peak, __shfl_xor_sync(ALL_LANES, peak, step));

    constexpr int PAIRS = (VALUE_DIM + 63) / 64;
    auto column = [lane = lane_index()](int pair) { return pair * 64 + lane * 2; };
    float2 o[PAIRS] = {};
    float sum = 0;
    constexpr int AHEAD = PAIRS <= 2 ? 16 : 8; // splits whose loads are in flight together, in the last round too
    NO_UNROLL
    for (u32 first = 0; first < item.splits; first += AHEAD) {
        float lse[AHEAD];
        float2 values[AHEAD][PAIRS];
        UNROLL
        for (int s = 0; s < AHEAD; s++) {
            const Partial *partial = &partials[first] + s;
            const bool present = first + s < item.splits;
            lse[s] = present ? partial->lse[row] : MINUS_INFINITY;
            UNROLL
            for (int i = 0; i < PAIRS; i++)
                values[s][i] = present ? load_pair<true>((const char *)partial->out[row], min(column(i), VALUE_DIM - 2))
                                       : float2{};
        }
        UNROLL
        for (int s = 0; s < AHEAD; s++) {
            const float weight = fast_exp2(lse[s] - peak);
            sum += weight;
            UNROLL
            for (int i = 0; i < PAIRS; i++)
                o[i].x += weight * values[s][i].x, o[i].y += weight * values[s][i].y;
        }
    }

    const RowResult result(params, item, token, row);
    const Blend blend = result.blend(peak + __log2f(sum), result.earlier());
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
