// Writing a strip's accumulator as its rows' result.
//
// What is done once for a row is done by its keeper: an even lane keeps the upper of its two rows, and an odd lane the
// lower.
#pragma once
#include "templates/forward/result.cuh"
#include "templates/pass/operands.cuh"
#include "templates/pass/softmax.cuh"

typedef float Accumulator[VALUE_DIM / 2];

DEVICE int keeper_of(int row_in_strip) { return row_in_strip % 8 * 4 + row_in_strip / 8; }
DEVICE int keeper_of_half(int half) { return lane_index() / 2 * 2 + half; }
DEVICE char *pointer_of_lane(char *pointer, int lane) { return (char *)__shfl_sync(ALL_LANES, (u64)pointer, lane); }

// This lane's row of a strip.
struct KeptRow {
    int row, token;
    bool is_partial, is_whole; // with neither, there is no such row
    RowResult result;

    DEVICE KeptRow(const lc_params &params, const RowTable &rows, int strip_row)
        : row(strip_row + row_in_strip(lane_index() % 2)), token(rows.tokens[row]),
          is_partial(token != NO_ROW && SPLIT && rows.item.splits > 1), is_whole(token != NO_ROW && !is_partial),
          result(params, rows.item, token, row) {}

    DEVICE Earlier earlier() const { return is_whole ? result.earlier() : Earlier{}; }
};

// Rounds the strip and passes it through its own rows of the query tile, so that each lane writes 16 bytes of a row.
// `destination` is the kept row's, or null.
DEVICE void store_rounded_rows(const Accumulator &o, int strip_row, u32 query_tile, char *destination) {
    UNROLL
    for (int i = 0; i < VALUE_DIM / 2; i += 8) {
        store_block<QueryTile>(query_tile, strip_row, i / 4,
                               {pack_pair(o[i], o[i + 1]), pack_pair(o[i + 2], o[i + 3]), pack_pair(o[i + 4], o[i + 5]),
                                pack_pair(o[i + 6], o[i + 7])});
    }
    constexpr int CHUNKS = VALUE_DIM / 8, LANES = CHUNKS % 8 == 0 ? 8 : CHUNKS % 4 == 0 ? 4 : 2; // lanes to a row
    constexpr int ROUNDS = LANES / 2, STEPS = CHUNKS / LANES;
    const u32 lane = lane_index(), top = lane / LANES, left = lane % LANES;
    char *to[ROUNDS];
    uint4 chunks[ROUNDS][STEPS];
    __syncwarp();
    UNROLL
    for (int round = 0; round < ROUNDS; round++) {
        const u32 r = top + round * (32 / LANES);
        to[round] = pointer_of_lane(destination, keeper_of(r));
        UNROLL
        for (int step = 0; step < STEPS; step++)
            chunks[round][step] = load_chunk(query_tile + QueryTile::offset(strip_row + r, left + step * LANES));
    }
    UNROLL
    for (int round = 0; round < ROUNDS; round++) {
        UNROLL
        for (int step = 0; step < STEPS; step++) {
            if (to[round])
                store_chunk(to[round] + (left + step * LANES) * 16, chunks[round][step]);
        }
    }
    __syncwarp();
}

// Adds the running rows, each times its keeper's `factor`. A row with a factor of 0 may hold anything or not exist, so
// its lanes read another. With no branch around them, all the loads are in flight together.
DEVICE void add_running_rows(Accumulator &o, const KeptRow &kept, float factor) {
    const u32 present = __ballot_sync(ALL_LANES, factor != 0);
    if (!present)
        return;
    UNROLL
    for (int half = 0; half < 2; half++) {
        const float other = __shfl_sync(ALL_LANES, factor, keeper_of_half(half));
        const char *row =
            pointer_of_lane(kept.result.running(), other != 0 ? keeper_of_half(half) : __ffs(present) - 1);
        UNROLL
        for (int i = half * 2; i < VALUE_DIM / 2; i += 4) {
            const float2 earlier = load_pair<RUNNING_FLOAT32>(row, column_of(bit_of(i)));
            o[i] = other != 0 ? fmaf(other, earlier.x, o[i]) : o[i];
            o[i + 1] = other != 0 ? fmaf(other, earlier.y, o[i + 1]) : o[i + 1];
        }
    }
    __syncwarp();
}

// Finishes a strip, and uses up `o`. Nothing may read the strip's rows of the query tile any more. `earlier` is the
// kept row's.
DEVICE void write_output(Accumulator &o, const Softmax &softmax, Earlier earlier, const lc_params &params,
                         const RowTable &rows, int strip_row, u32 query_tile) {
    const KeptRow kept(params, rows, strip_row);
    const bool lower = lane_index() % 2;
    float sum = (lower ? softmax.sum[1] : softmax.sum[0]) +
                __shfl_xor_sync(ALL_LANES, lower ? softmax.sum[0] : softmax.sum[1], 1);
    sum += __shfl_xor_sync(ALL_LANES, sum, 2);
    const float lse = (lower ? softmax.peak[1] : softmax.peak[0]) + __log2f(sum);
    const Blend blend = kept.is_whole ? kept.result.blend(lse, earlier) : Blend(lse);
    const float own = FP8_CACHE ? blend.own * params.call.v_scale : blend.own;
    const float factor = sum == 0 ? 0 : __fdividef(own, DROPOUT ? sum * (1 - params.call.dropout) : sum);
    const float factors[2] = {__shfl_sync(ALL_LANES, factor, keeper_of_half(0)),
                              __shfl_sync(ALL_LANES, factor, keeper_of_half(1))};
    UNROLL
    for (int i = 0; i < VALUE_DIM / 2; i++)
        o[i] *= factors[half_of(i)];
    if (!FIRST_PASS)
        add_running_rows(o, kept, blend.other);

    const bool writes = kept.is_whole && kept.result.is_written(blend), writes_lse = lane_index() % 4 < 2;
    char *destination = writes ? kept.result.destination() : nullptr;
    if (writes && writes_lse)
        kept.result.store_lse(blend.lse);
    if (kept.is_partial) {
        Partial &partial = partial_at(params, rows.item.partial);
        destination = (char *)partial.out[kept.row];
        if (writes_lse)
            partial.lse[kept.row] = lse;
    }
    if (!WRITES_FLOAT32 && !(SPLIT && rows.item.splits > 1))
        return store_rounded_rows(o, strip_row, query_tile, destination);
    UNROLL
    for (int half = 0; half < 2; half++) {
        if (char *row = pointer_of_lane(destination, keeper_of_half(half)))
            store_float32_row(row, o, half);
    }
}
