// Writing a strip's accumulator as its rows' result.
#pragma once
#include "templates/forward/result.cuh"
#include "templates/pass/operands.cuh"
#include "templates/pass/softmax.cuh"

typedef float Accumulator[VALUE_DIM / 2];

// Rounds the strip and passes it through its own rows of the query tile, so that each lane writes 16 bytes of a row.
// `written` has bit 4 * (r % 8) + r / 8 set for each row r to write.
DEVICE void store_rounded_rows(const Accumulator &o, const lc_params &params, const RowTable &rows, int strip_row,
                               u32 query_tile, u32 written) {
    UNROLL
    for (int i = 0; i < VALUE_DIM / 2; i += 8) {
        store_block<QueryTile>(query_tile, strip_row, i / 4,
                               {pack_pair(o[i], o[i + 1]), pack_pair(o[i + 2], o[i + 3]), pack_pair(o[i + 4], o[i + 5]),
                                pack_pair(o[i + 6], o[i + 7])});
    }
    __syncwarp();
    constexpr int CHUNKS = VALUE_DIM / 8, LANES = CHUNKS % 8 == 0 ? 8 : CHUNKS % 4 == 0 ? 4 : 2; // lanes to a row
    UNROLL
    for (int first = 0; first < 16; first += 32 / LANES) {
        const int r = first + lane_index() / LANES, row = strip_row + r;
        if (!(written >> (4 * (r % 8) + r / 8) & 1))
            continue;
        uint4 *to = (uint4 *)RowResult(params, rows.item, rows.tokens[row], row).destination();
        UNROLL
        for (int first_chunk = 0; first_chunk < CHUNKS; first_chunk += LANES) {
            const int chunk = first_chunk + lane_index() % LANES;
            to[chunk] = load_chunk(query_tile + QueryTile::offset(row, chunk));
        }
    }
    __syncwarp();
}

// Finishes a strip, and uses up `o`. Nothing may read the strip's rows of the query tile any more.
DEVICE void write_output(Accumulator &o, const Softmax &softmax, const lc_params &params, const RowTable &rows,
                         int strip_row, u32 query_tile) {
    const bool is_partial = SPLIT && rows.item.splits > 1;
    bool writes[2] = {};
    UNROLL
    for (int half = 0; half < 2; half++) {
        const int row = strip_row + row_in_strip(half), token = rows.tokens[row];
        const RowResult result(params, rows.item, token, row);
        float sum = softmax.sum[half] + __shfl_xor_sync(ALL_LANES, softmax.sum[half], 1);
        sum += __shfl_xor_sync(ALL_LANES, sum, 2);
        const float lse = softmax.peak[half] + __log2f(sum);
        const Blend blend = token == NO_ROW || is_partial ? Blend(lse) : result.blend(lse);
        const float own = FP8_CACHE ? blend.own * params.call.v_scale : blend.own;
        const float factor = sum == 0 ? 0 : __fdividef(own, DROPOUT ? sum * (1 - params.call.dropout) : sum);
        UNROLL
        for (int i = half * 2; i < VALUE_DIM / 2; i += 4)
            o[i] *= factor, o[i + 1] *= factor;

        if (!FIRST_PASS && blend.other != 0) {
            const char *running = result.running();
            UNROLL
            for (int i = half * 2; i < VALUE_DIM / 2; i += 4) {
                float2 earlier = load_pair<RUNNING_FLOAT32>(running, column_of(bit_of(i)));
                o[i] += blend.other * earlier.x, o[i + 1] += blend.other * earlier.y;
            }
        }
        if (!FIRST_PASS)
            __syncwarp(); // the row's four lanes have read the running log-sum-exp

        writes[half] = token != NO_ROW && !is_partial && result.is_written(blend);
        if (writes[half] && lane_index() % 4 == 0)
            result.store_lse(blend.lse);
        if (writes[half] && WRITES_FLOAT32)
            store_float32_row(result.destination(), o, half);
        if (is_partial && token != NO_ROW) {
            Partial &partial = partial_at(params, rows.item.partial);
            store_float32_row((char *)partial.out[row], o, half);
            if (lane_index() % 4 == 0)
                partial.lse[row] = lse;
        }
    }
    if (!WRITES_FLOAT32 && !is_partial) {
        u32 written = __ballot_sync(ALL_LANES, lane_index() % 2 ? writes[1] : writes[0]);
        store_rounded_rows(o, params, rows, strip_row, query_tile, written);
    }
}
