// Prefill of a layer whose decay differs among value channels, which no matrix product can express: the selective scan.
// A thread keeps one row of the state in registers, and walks a piece token by token.
#include "templates/linear/stage.cuh"

static_assert(THREADS == SLICE, "a thread owns a row of the state");

struct Shared {
    Stage stages[STAGES];
    alignas(16) float q[CHUNK][FEATURES], k[CHUNK][FEATURES]; // features, converted once for the whole block
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the generator counts shared memory");

DEVICE void convert_features(const Place &place, FeatureTile &tile, float (&to)[CHUNK][FEATURES]) {
    for (int i = threadIdx.x * 4; i < CHUNK * FEATURES; i += THREADS * 4) {
        Floats<4> x = load_floats<4, 2>(tile.at(i / FEATURES, i % FEATURES));
        UNROLL
        for (float &element : x.at)
            element = feature_of(place, element);
        store_floats<4, 4>(to[i / FEATURES] + i % FEATURES, x);
    }
}

// One row of the state. `sums` are the base-2 logarithms of its decay since the piece began.
struct Row {
    Floats<4> cells[FEATURES / 4], sums[FEATURES / 4];
    Decay decays[FEATURES];
    float bonus[FEATURES];

    // Takes one step, and returns what q reads.
    DEVICE float advance(const Token &token, float written, const float *q, const float *k) {
        const Decay row = decays[0].for_row(token);
        float read = 0;
        UNROLL
        for (int quad = 0; quad < FEATURES / 4; quad++) {
            const Floats<4> queries = load_floats<4, 4>(q + 4 * quad), keys = load_floats<4, 4>(k + 4 * quad);
            UNROLL
            for (int i = 0; i < 4; i++) {
                const float step = decays[4 * quad + i].for_cell(row, token) * LOG2_E;
                sums[quad].at[i] += step;
                read += queries.at[i] *
                        advance_cell(cells[quad].at[i], fast_exp2(step), written * keys.at[i], bonus[4 * quad + i]);
            }
        }
        return read;
    }
};

template <bool OUTPUTS> DEVICE void run_piece(const lc_params &params, const Piece &piece) {
    extern __shared__ __align__(128) char shared_bytes[];
    Shared &shared = *(Shared *)shared_bytes;
    const lacuna_call &call = params.call;
    const int column = threadIdx.x, value = piece.first_value + column;
    const Place place = {call, piece.batch, piece.head, 0, value};
    const Write write = Write::at(place);
    Row state = {};
    const auto begin = [&] {
        const StartingRow start = row_before(params, piece, value);
        UNROLL
        for (int key = 0; key < FEATURES; key++) {
            const Place cell = {call, piece.batch, piece.head, key, value};
            state.decays[key] = Decay::at(cell), state.bonus[key] = Bonus::at(cell)({});
            if (OUTPUTS && key % 4 == 0)
                state.cells[key / 4] = start.load<4>(key);
        }
    };
    for_chunks<OUTPUTS>(params, piece, shared.stages, begin, [&](Stage &stage, int row) {
        convert_features(place, stage.k, shared.k);
        if (OUTPUTS)
            convert_features(place, stage.q, shared.q);
        __syncthreads();
        const int count = min(piece.end - row, CHUNK);
        _Pragma("unroll(FEATURES <= 32 ? 2 : 1)") for (int t = 0; t < count; t++) {
            const Token token = {0, VALUE_GATE ? load_float<GATE_BYTES>(stage.gate.at(t, column))
                                               : step_gate(call, piece.entry, row + t, piece.head)};
            const float v = load_float<2>(stage.values[0].at(t, column));
            const float read = state.advance(token, write(token) * v, shared.q[t], shared.k[t]);
            if (OUTPUTS)
                write_output<1>(place, piece.entry, row + t, {read}, 0, {v},
                                {OUT_GATE ? load_float<2>(stage.values[STAGES_OUT_GATE].at(t, column)) : 0});
        }
    });
    float *to = row_after<OUTPUTS>(params, piece, value);
    UNROLL
    for (int quad = 0; quad < FEATURES / 4; quad++) {
        if (to)
            store_floats<4, 4>(to + 4 * quad, state.cells[quad]);
        if (!OUTPUTS)
            store_floats<4, 4>(decays_at_cut(params, piece.cut_after, piece.head) + value * FEATURES + 4 * quad,
                               state.sums[quad]);
    }
}
