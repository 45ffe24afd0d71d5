// Sequences cut into pieces that run side by side.
//
// Cuts lie at equal distances along the rows of the tensors, and are only as many as it takes to give each
// multiprocessor SPLIT items. So the states at the cuts take the same small workspace at every length. A first kernel
// finds what each piece before a cut adds to the state, link_pieces chains those, and a third writes the outputs.
#pragma once
#include "templates/linear/tensors.cuh"

constexpr int SLICES = VALUE_DIM / SLICE;
constexpr int DECAYS = CELL_DECAY ? VALUE_DIM * FEATURES : KEY_DECAY ? FEATURES : 1; // that a head's state has

struct Cuts {
    int distance, in_entry, count;
};

DEVICE Cuts cuts_of(const lc_params &params) {
    const lacuna_tokens &tokens = params.call.queries;
    if (!SPLIT)
        return {LACUNA_MAX_LENGTH, 0, 0};
    const int entries = tokens.offsets ? 1 : params.call.batch;
    const int wanted = SPLIT * params.sm_count / SLICES / params.call.heads / entries;
    const int pieces = max(min(wanted, tokens.capacity / SHORTEST_PIECE), 1);
    const int distance = max(divide_up(divide_up(tokens.capacity, pieces), CHUNK), 1u) * CHUNK;
    const int in_entry = max(tokens.capacity - 1, 0) / distance;
    return {distance, in_entry, in_entry * entries};
}

// Rows `begin` to `end` - 1 of one sequence, for SLICE value channels of one head. An absent cut or batch is -1.
struct Piece {
    int batch, entry, begin, end, cut_before, cut_after;
    int head, first_value;
};

// The piece that starts at `row`, or at the sequence's first row if that comes later.
DEVICE Piece piece_at(const lacuna_call &call, const Cuts &cuts, int batch, int row) {
    const Span span = stored_span(call.queries, batch);
    const int begin = max(row, span.shift), stop = span.shift + span.end, index = begin / cuts.distance;
    const int end = min((i64)stop, (index + 1ll) * cuts.distance), next = span.entry * cuts.in_entry + index;
    return {batch, span.entry, begin, end, begin > span.shift ? next - 1 : -1, end < stop ? next : -1};
}

// The piece before or after a cut, if the cut lies inside a sequence.
DEVICE Piece piece_beside(const lacuna_call &call, const Cuts &cuts, int cut, bool after) {
    const Slot slot = {cut / cuts.in_entry, (cut % cuts.in_entry + 1) * cuts.distance};
    const int batch = owner_of(call.queries, call.batch, slot);
    if (batch < 0 || stored_span(call.queries, batch).shift == slot.row)
        return {-1};
    return piece_at(call, cuts, batch, after ? slot.row : slot.row - cuts.distance);
}

// Calls visit(piece) with the whole block: on every piece, or only on those before a cut. Heads that share q and k are
// neighbours, so they meet in the L2 cache.
template <bool EVERY, class Visit> DEVICE void for_pieces(const lc_params &params, Visit visit) {
    const lacuna_call &call = params.call;
    for (i64 item = blockIdx.x;; item += gridDim.x) {
        const Cuts cuts = cuts_of(params);
        const int columns = call.heads * SLICES;
        const i64 index = item / columns;
        if (index >= cuts.count + (EVERY ? call.batch : 0))
            return;
        Piece piece = SPLIT && index < cuts.count ? piece_beside(call, cuts, index, EVERY)
                                                  : piece_at(call, cuts, index - cuts.count, 0);
        const int column = item - index * columns;
        piece.head = column / SLICES, piece.first_value = column % SLICES * SLICE;
        if (piece.batch >= 0)
            visit(piece);
    }
}

DEVICE float *row_at_cut(const lc_params &params, int region, int cut, int head, int row) {
    return (float *)params.regions[region] + (((i64)cut * params.call.heads + head) * STATE_ROWS + row) * FEATURES;
}

// The base-2 logarithms of the decay over the piece before a cut.
DEVICE float *decays_at_cut(const lc_params &params, int cut, int head) {
    return (float *)params.regions[CUT_DECAYS_REGION] + ((i64)cut * params.call.heads + head) * DECAYS;
}

// A sequence's last piece may replace the caller's state before its first piece starts, so that one reads a copy.
DEVICE StartingRow row_before(const lc_params &params, const Piece &piece, int row) {
    if (SPLIT && piece.cut_before >= 0)
        return {row_at_cut(params, CUT_STATES_REGION, piece.cut_before, piece.head, row)};
    if (SPLIT && piece.cut_after >= 0)
        return {row_at_cut(params, FIRST_STATES_REGION, piece.cut_after, piece.head, row)};
    return initial_row(params, piece.batch, piece.head, row);
}

// Where a row of the state goes after the piece, or null.
template <bool OUTPUTS> DEVICE float *row_after(const lc_params &params, const Piece &piece, int row) {
    if (!OUTPUTS)
        return row_at_cut(params, CUT_STATES_REGION, piece.cut_after, piece.head, row);
    const lacuna_tensor &state = params.call.state_out;
    return state.data && piece.cut_after < 0 ? (float *)row_at<4>(state, piece.batch, row, piece.head) : nullptr;
}
