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
    Floats<4> q, k, gate;
};

DEVICE Keys keys_of(const lc_params &params, const Place &place, int entry, int row) {
    const auto features = [&](bool queries) {
        Floats<4> x = load_floats<4, 2>(row_at<2>(features_of(params, queries), entry, row, place.head / HEAD_RATIO) +
                                        place.key * 2);
        UNROLL
        for (float &element : x.at)
            element = feature_of(place, element);
        return x;
    };
    const char *gates = row_at<GATE_BYTES>(params.call.gate, entry, row, place.head) + place.key * GATE_BYTES;
    return {features(true), features(false), KEY_GATE ? load_floats<4, GATE_BYTES>(gates) : Floats<4>{}};
}

DEVICE void take_step(State &state, const lc_params &params, const Item &item, int entry, int row) {
    const lacuna_call &call = params.call;
    const char *values = row_at<2>(call.v, entry, row, item.head);
    const char *gates = row_at<GATE_BYTES>(call.gate, entry, row, item.head);
    const float gate = step_gate(call, entry, row, item.head);
    Keys keys[QUADS];
    UNROLL
    for (int quad = 0; quad < QUADS; quad++)
        if (has_quad(quad))
            keys[quad] = keys_of(params, {call, item.batch, item.head, column_of(quad)}, entry, row);

    float my_sum = 0, normaliser = 0;
    UNROLL
    for (int own = 0; own < OWN_ROWS + NORMALISED; own++) {
        const int value = item.row(own);
        const Token token = {0, VALUE_GATE ? load_float<GATE_BYTES>(gates + value * GATE_BYTES) : gate};
        const float v = own < OWN_ROWS ? load_float<2>(values + value * 2) : 1;
        const float written = Write::at({call, item.batch, item.head, 0, value})(token) * v;
        float sum = 0;
        UNROLL
        for (int i = 0; i < 4 * QUADS; i++) {
            if (!has_quad(i / 4))
                continue;
            const Keys &mine = keys[i / 4];
            const Place cell = {call, item.batch, item.head, column_of(i / 4) + i % 4, value};
            const float factor =
                HAS_DECAY ? token_exp(Decay::at(cell)(KEY_GATE ? Token{0, mine.gate.at[i % 4]} : token)) : 1;
            sum += mine.q.at[i % 4] *
                   advance_cell(state[own][i / 4].at[i % 4], factor, written * mine.k.at[i % 4], Bonus::at(cell)({}));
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

KERNEL(THREADS, BLOCKS_PER_SM) decode(const __grid_constant__ lc_params params) {
    constexpr int SLICES = VALUE_DIM / SLICE;
    const lacuna_call &call = params.call;
    const int row_in_slice = threadIdx.x / 32 * WARP_SLICE + threadIdx.x % 32 / LANES;
    NO_UNROLL
    for (i64 index = blockIdx.x; index < (i64)call.batch * call.heads * SLICES; index += gridDim.x) {
        const Item item = {int(index / SLICES / call.heads), int(index / SLICES % call.heads),
                           int(index % SLICES) * SLICE + row_in_slice};
        State state;
        for_quads([&](int own, int quad) {
            state[own][quad] = initial_state<4>(params, item.batch, item.head, item.row(own), column_of(quad));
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
