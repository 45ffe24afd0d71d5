// Decoding: a block loads SLICE rows of a state, takes the sequence's few steps in float32, and stores them.
// All of its loads are in flight before the first is used, so the state moves at the speed of memory.
#include "templates/linear/tensors.cuh"

// LANES lanes share a row, four neighbouring cells at a time. Each also keeps its own copy of the normaliser's row.
constexpr int QUADS = divide_up(FEATURES, 4 * LANES), ROWS_AT_ONCE = 32 / LANES, OWN_ROWS = WARP_SLICE / ROWS_AT_ONCE;
static_assert(THREADS == SLICE / WARP_SLICE * 32 && OWN_ROWS >= 1 && OWN_ROWS <= LANES, "a lane writes one result");

typedef Floats<4> State[OWN_ROWS + NORMALISED][QUADS];

struct Item {
    int batch, head, first_row;
    DEVICE int row(int own) const { return own == OWN_ROWS ? VALUE_DIM : first_row + own * ROWS_AT_ONCE; }
};

DEVICE int column_of(int quad) { return 4 * (quad * LANES + threadIdx.x % LANES); }
DEVICE bool has_quad(int quad) { return FEATURES % (4 * LANES) == 0 || column_of(quad) < FEATURES; }

template <class Visit> DEVICE void for_quads(Visit visit) {
    UNROLL
    for (int i = 0; i < (OWN_ROWS + NORMALISED) * QUADS; i++)
        if (has_quad(i % QUADS))
            visit(i / QUADS, i % QUADS);
}

// What one token gives to four columns of the state.
struct Keys {
    Floats<4> q, k, bonus;
    Floats<4> factors; // unless each row has its own
};

DEVICE Keys keys_of(const lc_params &params, Place place, int entry, int row, float gate, float step_factor) {
    const auto features = [&](bool queries) {
        return load_floats<4, 2>(row_at<2>(features_of(params, queries), entry, row, place.head / HEAD_RATIO) +
                                 place.key * 2);
    };
    const char *gate_row = row_at<GATE_BYTES>(params.call.gate, entry, row, place.head);
    const Floats<4> gates =
        KEY_GATE ? load_floats<4, GATE_BYTES>(gate_row + place.key * GATE_BYTES) : Floats<4>{gate, gate, gate, gate};
    Keys keys = {features(true), features(false)};
    UNROLL
    for (int i = 0; i < 4; i++, place.key++) {
        keys.q.at[i] = feature_of(place, keys.q.at[i]);
        keys.k.at[i] = feature_of(place, keys.k.at[i]);
        keys.bonus.at[i] = Bonus::at(place)({});
        keys.factors.at[i] =
            KEY_DECAY && !CELL_DECAY ? decay_factor(Decay::at(place)({0, gates.at[i]}) * LOG2_E) : step_factor;
    }
    return keys;
}

DEVICE void take_step(State &state, const lc_params &params, const Item &item, int entry, int row) {
    const lacuna_call &call = params.call;
    const char *values = row_at<2>(call.v, entry, row, item.head);
    const char *gates = row_at<GATE_BYTES>(call.gate, entry, row, item.head);
    const float gate = step_gate(call, entry, row, item.head);
    const float step_factor = HAS_DECAY && !KEY_DECAY && !CELL_DECAY
                                  ? decay_factor(Decay::at({call, item.batch, item.head})({0, gate}) * LOG2_E)
                                  : 1;
    Keys keys[QUADS];
    UNROLL
    for (int quad = 0; quad < QUADS; quad++)
        if (has_quad(quad))
            keys[quad] = keys_of(params, {call, item.batch, item.head, column_of(quad)}, entry, row, gate, step_factor);

    float my_sum = 0, normaliser = 0;
    UNROLL
    for (int own = 0; own < OWN_ROWS + NORMALISED; own++) {
        const int value = item.row(own);
        const Token token = {0, VALUE_GATE ? load_float<GATE_BYTES>(gates + value * GATE_BYTES) : gate};
        const float v = own < OWN_ROWS ? load_float<2>(values + value * 2) : 1;
        const Place place = {call, item.batch, item.head, 0, value};
        const float written = Write::at(place)(token) * v;
        const Decay row_decay = Decay::at(place).for_row(token);
        float sum = 0;
        UNROLL
        for (int i = 0; i < 4 * QUADS; i++) {
            if (!has_quad(i / 4))
                continue;
            const Keys &mine = keys[i / 4];
            const Place cell = {call, item.batch, item.head, column_of(i / 4) + i % 4, value};
            const float factor =
                CELL_DECAY ? token_exp(Decay::at(cell).for_cell(row_decay, token)) : mine.factors.at[i % 4];
            sum += mine.q.at[i % 4] *
                   advance_cell(state[own][i / 4].at[i % 4], factor, written * mine.k.at[i % 4], mine.bonus.at[i % 4]);
        }
        UNROLL
        for (int other = 1; other < LANES; other *= 2)
            sum += __shfl_xor_sync(ALL_LANES, sum, other);
        my_sum = own == threadIdx.x % LANES ? sum : my_sum;
        normaliser = sum;
    }
    if (threadIdx.x % LANES < OWN_ROWS) {
        const Place place = {call, item.batch, item.head, 0, item.row(threadIdx.x % LANES)};
        write_output<1>(place, entry, row, {my_sum}, normaliser, load_floats<1, 2>(values + place.value * 2),
                        out_gate_at<1>(place, entry, row));
    }
}

KERNEL(decode, THREADS, BLOCKS_PER_SM) {
    constexpr int SLICES = VALUE_DIM / SLICE;
    const lacuna_call &call = params.call;
    const int row_in_slice = threadIdx.x / 32 * WARP_SLICE + threadIdx.x % 32 / LANES;
    NO_UNROLL
    for (i64 index = blockIdx.x; index < (i64)call.batch * call.heads * SLICES; index += gridDim.x) {
        const Item item = {int(index / SLICES / call.heads), int(index / SLICES % call.heads),
                           int(index % SLICES) * SLICE + row_in_slice};
        State state;
        for_quads([&](int own, int quad) {
            state[own][quad] = initial_row(params, item.batch, item.head, item.row(own)).load<4>(column_of(quad));
        });
        const Span span = stored_span(call.queries, item.batch);
        NO_UNROLL
        for (int row = span.shift; row < span.shift + span.end; row++)
            take_step(state, params, item, span.entry, row);
        if (NORMALISED)
            __syncthreads(); // every warp has read the normaliser's row
        for_quads([&](int own, int quad) {
            if (call.state_out.data && (own < OWN_ROWS || item.first_row == 0))
                store_floats<4, 4>(row_at<4>(call.state_out, item.batch, item.row(own), item.head) +
                                       column_of(quad) * 4,
                                   state[own][quad]);
        });
    }
    clear_padding(call);
}
