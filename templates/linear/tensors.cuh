// A linear layer's tensors: where its rows and states lie, and how a result is finished.
#pragma once
#include "templates/base/dtype.cuh"
#include "templates/base/sequence.cuh"
#include "templates/linear/layer.cuh"

constexpr int STATE_ROWS = VALUE_DIM + NORMALISED, OUT_BYTES = FLOAT32_OUT ? 4 : 2;

template <class T, int COUNT> struct alignas(sizeof(T) * COUNT) Several { T at[COUNT]; };
template <int COUNT> using Floats = Several<float, COUNT>;

// Neighbouring elements, of 4 bytes (float32) or 2 (the problem's type).
template <int COUNT, int BYTES> DEVICE Floats<COUNT> load_floats(const void *from) {
    if constexpr (BYTES == 4) {
        return *(const Floats<COUNT> *)from;
    } else if constexpr (COUNT == 1) {
        return {unpack_pair(*(const uint16_t *)from).x};
    } else {
        const auto pairs = *(const Several<u32, COUNT / 2> *)from;
        Floats<COUNT> floats;
        UNROLL
        for (int i = 0; i < COUNT; i++)
            floats.at[i] = i % 2 ? unpack_pair(pairs.at[i / 2]).y : unpack_pair(pairs.at[i / 2]).x;
        return floats;
    }
}
template <int BYTES> DEVICE float load_float(const void *from) { return load_floats<1, BYTES>(from).at[0]; }

template <int COUNT, int BYTES> DEVICE void store_floats(void *to, const Floats<COUNT> &floats) {
    if constexpr (BYTES == 4) {
        *(Floats<COUNT> *)to = floats;
    } else if constexpr (COUNT == 1) {
        *(uint16_t *)to = pack_pair(floats.at[0], 0);
    } else {
        Several<u32, COUNT / 2> pairs;
        UNROLL
        for (int i = 0; i < COUNT / 2; i++)
            pairs.at[i] = pack_pair(floats.at[2 * i], floats.at[2 * i + 1]);
        *(Several<u32, COUNT / 2> *)to = pairs;
    }
}
template <int BYTES> DEVICE void store_float(void *to, float x) { store_floats<1, BYTES>(to, {x}); }

// q or k as the recurrence reads it. A layer with a projection has left its features in the workspace.
DEVICE lacuna_tensor features_of(const lc_params &params, bool queries) {
    const lacuna_call &call = params.call;
    if (!PROJECTED)
        return queries ? call.q : call.k;
    const i64 token_stride = (i64)call.kv_heads * FEATURES;
    return {params.regions[queries ? QUERY_FEATURES_REGION : KEY_FEATURES_REGION], token_stride * call.queries.capacity,
            token_stride, FEATURES};
}

// The feature of an element of features_of().
DEVICE float feature_of(const Place &place, float x) { return PROJECTED ? x : Feature::at(place)({x}); }

DEVICE float step_gate(const lacuna_call &call, int entry, int row, int head) {
    return STEP_GATE ? load_float<GATE_BYTES>(row_at<GATE_BYTES>(call.gate, entry, row, head)) : 0;
}

// With exponential features, the state's columns are the PROJECTED features over exp(peak), then one whose feature
// is 1. The next holds the peak, in the last row.
constexpr int FLOOR_COLUMN = PROJECTED, PEAK_COLUMN = PROJECTED + 1;

DEVICE float *kept_normaliser(const lc_params &params, int batch, int head) {
    return (float *)params.regions[NORMALISER_REGION] + ((i64)batch * params.call.heads + head) * FEATURES;
}

// A row of the state that a piece starts with. With exponential features, it is yet to follow the peak's rise.
struct StartingRow {
    const float *cells; // null for zeros
    float rise;
    bool is_last;

    template <int COUNT> DEVICE Floats<COUNT> load(int column) const {
        Floats<COUNT> floats = cells ? load_floats<COUNT, 4>(cells + column) : Floats<COUNT>{};
        UNROLL
        for (int i = 0; HAS_PEAK && i < COUNT; i++) {
            floats.at[i] *= column < PROJECTED ? token_exp(-fmaxf(rise, 0)) : 1;
            floats.at[i] += is_last && column + i == PEAK_COLUMN ? rise : 0;
        }
        return floats;
    }
};

// The row that a sequence starts this call with.
DEVICE StartingRow initial_row(const lc_params &params, int batch, int head, int row) {
    const lacuna_call &call = params.call;
    const bool is_last = NORMALISED && row == VALUE_DIM;
    const float *cells = KEEPS_NORMALISER && is_last ? kept_normaliser(params, batch, head)
                                                     : (const float *)row_at<4>(call.state_in, batch, row, head);
    const float *rises = (const float *)params.regions[RISE_REGION] + (i64)batch * call.kv_heads;
    return {call.state_in.data ? cells : nullptr, HAS_PEAK ? __ldg(rises + head / HEAD_RATIO) : 0, is_last};
}

// Turns the sums that the state gave for value channels place.value onwards into a row of `out`.
template <int COUNT>
DEVICE void write_output(Place place, int entry, int row, Floats<COUNT> sums, float normaliser, const Floats<COUNT> &v,
                         const Floats<COUNT> &z) {
    const lacuna_call &call = place.call;
    char *to = row_at<OUT_BYTES>(call.out, entry, row, place.head) + place.value * OUT_BYTES;
    float factor = call.scale != 0 ? call.scale : Scale::at(place)({});
    if (NORMALISED)
        factor = __fdividef(factor, factor * normaliser + EPSILON);
    UNROLL
    for (int i = 0; i < COUNT; i++, place.value++)
        sums.at[i] = Output::at(place)({sums.at[i] * factor, 0, v.at[i], z.at[i]});
    store_floats<COUNT, OUT_BYTES>(to, sums);
}

template <int COUNT> DEVICE Floats<COUNT> out_gate_at(const Place &place, int entry, int row) {
    if (!OUT_GATE)
        return {};
    return load_floats<COUNT, 2>(row_at<2>(place.call.out_gate, entry, row, place.head) + place.value * 2);
}

// Zeroes the rows of `out` that belong to no sequence. The whole grid calls it.
DEVICE void clear_padding(const lacuna_call &call) {
    constexpr int CHUNKS = VALUE_DIM * OUT_BYTES / 16;
    const int warps = blockDim.x / 32;
    for_padding(call.queries, call.batch, blockIdx.x * warps + threadIdx.x / 32, gridDim.x * warps, [&](Slot slot) {
        NO_UNROLL
        for (int i = lane_index(); i < call.heads * CHUNKS; i += 32)
            ((uint4 *)row_at<OUT_BYTES>(call.out, slot.entry, slot.row, i / CHUNKS))[i % CHUNKS] = {};
    });
}

// 2^x for a decay that multiplies the state again and again. Near 1, the fast exponential's error would add up.
DEVICE float decay_factor(float x) {
    const float y = x * LN_2, series = 1 + y * (1 + y * (1 / 2.0f + y * (1 / 6.0f)));
    return fabsf(y) < 1 / 64.0f ? series : fast_exp2(x);
}

// One step of one cell. Returns what a query reads there.
DEVICE float advance_cell(float &cell, float factor, float added, float bonus) {
    const float before = cell;
    cell = before * factor + added;
    return READS_FIRST ? before + bonus * added : cell;
}
