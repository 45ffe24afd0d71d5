// A chunk of a piece in shared memory, and the loop that keeps the next chunks on their way.
#pragma once
#include "templates/linear/pieces.cuh"
#include "templates/linear/tile.cuh"

constexpr int GATE_COLUMNS = KEY_GATE ? FEATURES : VALUE_GATE ? SLICE : 0; // a gate for each step is not staged

constexpr bool STAGES_OUT_GATE = CELL_DECAY && OUT_GATE;

typedef Tile<CHUNK, FEATURES> FeatureTile;

// Rows past the end of the piece are zero.
struct Stage {
    FeatureTile q, k;
    Tile<CHUNK, SLICE> values[1 + STAGES_OUT_GATE]; // v, then the out_gate
    Tile<CHUNK, GATE_COLUMNS, GATE_BYTES> gate;
};

template <bool OUTPUTS> DEVICE void start_loading(const lc_params &params, const Piece &piece, int row, Stage &stage) {
    const lacuna_call &call = params.call;
    const auto load = [&](auto &tile, const lacuna_tensor &tensor, int head, int column) {
        tile.template start_copy<THREADS>(tensor, piece.entry, row, head, column, piece.end - row);
    };
    if (row < piece.end) {
        load(stage.k, features_of(params, false), piece.head / HEAD_RATIO, 0);
        load(stage.values[0], call.v, piece.head, piece.first_value);
        load(stage.gate, call.gate, piece.head, VALUE_GATE ? piece.first_value : 0);
        if (OUTPUTS)
            load(stage.q, features_of(params, true), piece.head / HEAD_RATIO, 0);
        if (OUTPUTS && STAGES_OUT_GATE)
            load(stage.values[STAGES_OUT_GATE], call.out_gate, piece.head, piece.first_value);
    }
    commit_copies();
}

// Calls begin() once the block has left its last piece, then visit(stage, first row) for each chunk, after a barrier.
template <bool OUTPUTS, class Begin, class Visit>
DEVICE void for_chunks(const lc_params &params, const Piece &piece, Stage (&stages)[STAGES], Begin begin, Visit visit) {
    __syncthreads();
    NO_UNROLL
    for (int i = 0; i < STAGES - 1; i++)
        start_loading<OUTPUTS>(params, piece, piece.begin + i * CHUNK, stages[i]);
    begin();
    NO_UNROLL
    for (int row = piece.begin, index = 0, freed = STAGES - 1; row < piece.end; row += CHUNK) {
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        start_loading<OUTPUTS>(params, piece, row + (STAGES - 1) * CHUNK, stages[freed]);
        visit(stages[index], row);
        freed = index, index = index + 1 == STAGES ? 0 : index + 1;
    }
}
