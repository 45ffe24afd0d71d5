// Where a pass's result for a row goes, and how it joins what earlier passes left.
//
// Every pass but the last leaves its rows in the running result: `out` itself, or float32 rows in the workspace if
// there are many passes. The running log-sum-exp is always in the workspace, which starts out saying "no keys yet".
// The last pass visits every row, adds the sink, and writes `out` and `lse`.
#pragma once
#include "templates/base/blend.cuh"
#include "templates/base/dtype.cuh"
#include "templates/pass/schedule.cuh"

constexpr bool RUNNING_FLOAT32 = FLOAT32_OUT || RUNNING_OUT_REGION >= 0;
constexpr bool WRITES_FLOAT32 = LAST_PASS ? FLOAT32_OUT : RUNNING_FLOAT32;

// A row's running log-sum-exp as it is stored, which is zero if the row has no keys yet.
struct Earlier {
    u32 bits;
};

// One query of one head.
class RowResult {
  public:
    DEVICE RowResult(const lc_params &params, const Item &item, int token, u32 row)
        : params(params), span(item.sequence.queries), batch(item.sequence.batch), token(token),
          head(item.head + row % PACK) {}

    DEVICE char *running() const {
        if constexpr (RUNNING_OUT_REGION >= 0)
            return params.regions[RUNNING_OUT_REGION] + index() * (VALUE_DIM * 4);
        else
            return out();
    }
    DEVICE char *destination() const { return LAST_PASS ? out() : running(); }

    DEVICE Earlier earlier() const { return {FIRST_PASS ? 0 : *running_lse()}; }

    // The factors for this pass's normalised row and for the running one.
    DEVICE Blend blend(float own_lse, Earlier earlier) const {
        float sink = MINUS_INFINITY;
        if constexpr (LAST_PASS && SINK_INPUT >= 0)
            sink = sink_of(params.call.inputs[SINK_INPUT], batch, head);
        if (!FIRST_PASS || (LAST_PASS && SINK_INPUT >= 0))
            return Blend(own_lse, __uint_as_float(earlier.bits ^ NO_KEYS), sink);
        return Blend(own_lse);
    }

    // Brings the running row into the L2 cache, if there is one.
    DEVICE void prefetch(Earlier earlier) const {
        if (FIRST_PASS || !earlier.bits)
            return;
        UNROLL
        for (int byte = 0; byte < VALUE_DIM * (RUNNING_FLOAT32 ? 4 : 2); byte += 128)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(running() + byte));
    }

    DEVICE bool is_written(const Blend &blend) const {
        return !blend.empty || (LAST_PASS && !params.call.keep_empty_rows);
    }

    DEVICE void store_lse(float lse) const {
        if (!LAST_PASS)
            *running_lse() = __float_as_uint(lse) ^ NO_KEYS;
        else if (params.call.lse.data)
            *(float *)row_of<4>(params.call.lse, span, token, head) = lse * LN_2;
    }

  private:
    static constexpr u32 NO_KEYS = 0xff800000u; // flips the bits of minus infinity to zero
    const lc_params &params;
    const Span &span;
    int batch, token, head;

    DEVICE char *out() const { return row_of < FLOAT32_OUT ? 4 : 2 > (params.call.out, span, token, head); }
    DEVICE i64 index() const {
        return ((i64)span.entry * params.call.queries.capacity + token + span.shift) * params.call.heads + head;
    }
    DEVICE u32 *running_lse() const { return (u32 *)params.regions[max(RUNNING_LSE_REGION, 0)] + index(); }
};

// What one split of an item's keys leaves for combine_splits: normalised rows, and base-2 log-sum-exps.
struct alignas(16) Partial {
    float out[TOKENS * PACK][VALUE_DIM];
    float lse[TOKENS * PACK];
};

DEVICE Partial &partial_at(const lc_params &params, u32 index) {
    return ((Partial *)params.regions[max(PARTIALS_REGION, 0)])[index];
}

// Writes zeros to the rows that belong to no sequence. `warps` warps in each block call it.
DEVICE void clear_padding(const lc_params &params, int warp, int warps) {
    const lacuna_call &call = params.call;
    if (!CLEARS_PADDING || call.keep_empty_rows)
        return;
    constexpr int BYTES = FLOAT32_OUT ? 4 : 2, CHUNKS = VALUE_DIM * BYTES / 16;
    for_padding(call.queries, call.batch, blockIdx.x * warps + warp, gridDim.x * warps, [&](Slot slot) {
        NO_UNROLL
        for (u32 i = lane_index(); i < call.heads * CHUNKS; i += 32) {
            ((uint4 *)row_at<BYTES>(call.out, slot.entry, slot.row, i / CHUNKS))[i % CHUNKS] = {};
            if (i % CHUNKS == 0 && call.lse.data)
                *(float *)row_at<4>(call.lse, slot.entry, slot.row, i / CHUNKS) = MINUS_INFINITY;
        }
    });
}
