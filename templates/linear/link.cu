// Turns what each piece adds to the state into the state at each cut. A thread follows four cells through a sequence.
#include "templates/linear/pieces.cuh"

DEVICE Floats<4> decays_of(const float *decays, int row, int column) {
    if (DECAYS == 1)
        return {*decays, *decays, *decays, *decays};
    return load_floats<4, 4>(decays + (CELL_DECAY ? row * FEATURES : 0) + column);
}

DEVICE void link_cells(const lc_params &params, const Piece &first, int cut_count, int head, int row, int column) {
    constexpr int AHEAD = 8; // cuts whose loads are in flight together
    Floats<4> state = initial_row(params, first.batch, head, row).load<4>(column);
    store_floats<4, 4>(row_at_cut(params, FIRST_STATES_REGION, first.cut_after, head, row) + column, state);
    for (int cut = first.cut_after, end = cut + cut_count; cut < end; cut += AHEAD) {
        Floats<4> added[AHEAD], decays[AHEAD];
        UNROLL
        for (int i = 0; i < AHEAD; i++) {
            const int at = min(cut + i, end - 1);
            added[i] = load_floats<4, 4>(row_at_cut(params, CUT_STATES_REGION, at, head, row) + column);
            decays[i] = decays_of(decays_at_cut(params, at, head), row, column);
        }
        UNROLL
        for (int i = 0; i < AHEAD; i++) {
            UNROLL
            for (int j = 0; j < 4; j++)
                state.at[j] = state.at[j] * fast_exp2(decays[i].at[j]) + added[i].at[j];
            if (cut + i < end)
                store_floats<4, 4>(row_at_cut(params, CUT_STATES_REGION, cut + i, head, row) + column, state);
        }
    }
}

KERNEL(link_pieces, LINK_THREADS, 1) {
    constexpr int QUADS = STATE_ROWS * FEATURES / 4, BLOCKS = divide_up(QUADS, LINK_THREADS);
    const lacuna_call &call = params.call;
    const Cuts cuts = cuts_of(params);
    const int blocks_in_cut = call.heads * BLOCKS;
    for (int item = blockIdx.x; item < cuts.count * blocks_in_cut; item += gridDim.x) {
        const Piece first = piece_beside(call, cuts, item / blocks_in_cut, false);
        const int quad = item % BLOCKS * LINK_THREADS + threadIdx.x;
        if (first.batch < 0 || first.cut_before >= 0 || quad >= QUADS)
            continue;
        const Span span = stored_span(call.queries, first.batch);
        const int cut_count = (span.shift + span.end - 1) / cuts.distance - span.shift / cuts.distance;
        link_cells(params, first, cut_count, item % blocks_in_cut / BLOCKS, quad * 4 / FEATURES, quad * 4 % FEATURES);
    }
}
