// Prefill of a linear layer, a chunk of tokens at a time, on tensor cores.
//
//   out^T = state q^T + v^T scores^T        state = decay * state + v^T k
//
// A warp keeps WARP_SLICE rows of the state in its accumulators for a whole piece. Transposed like this, they are also
// the left operand of the next product, so the state never passes through memory.
#include "templates/linear/key_decay.cuh"
#include "templates/linear/normaliser.cuh"
#include "templates/linear/step_decay.cuh"

constexpr int BANDS = WARP_SLICE / 16, SIDE = CHUNK / 16, STEPS = FEATURES / 16;
static_assert(THREADS == 32 * SLICE / WARP_SLICE, "each warp owns rows of the state");

// After a token's results come the parts of its normaliser. The padding also spreads a warp's stores over the banks.
constexpr int NORMALISER_PARTS = NORMALISED * THREADS / 32, RESULT_STRIDE = SLICE + NORMALISER_PARTS / 8 * 8 + 4;

typedef Conditional<KEY_DECAY, KeyDecay, StepDecay> ChunkDecay;
typedef float State[BANDS][STEPS][8];
typedef float Results[BANDS][SIDE][8];

struct Shared {
    Stage stages[STAGES];
    Tile<CHUNK, CHUNK> scores;
    alignas(16) float results[CHUNK][RESULT_STRIDE];
    ChunkDecay::Shared decay;
    Piece piece; // In registers, it and the addresses that follow from it would crowd out the state.
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the generator counts shared memory");

// The slice's row that holds accumulator i of a band.
DEVICE int row_in_slice(int band, int i) { return thread_index() / 32 * WARP_SLICE + 16 * band + row_in_block(i); }

DEVICE void load_state(State &state, const lc_params &params, const Piece &piece) {
    UNROLL
    for (int row = 0; row < 2 * BANDS; row++) {
        const int band = row / 2, i = row % 2 * 2;
        const StartingRow start = row_before(params, piece, piece.first_value + row_in_slice(band, i));
        UNROLL
        for (int half = 0; half < 2 * STEPS; half++) {
            const Floats<2> cells = start.load<2>(8 * half + column_in_block(0));
            float *to = state[band][half / 2] + half % 2 * 4 + i;
            to[0] = cells.at[0], to[1] = cells.at[1];
        }
    }
}

template <bool OUTPUTS> DEVICE void store_state(const State &state, const lc_params &params, const Piece &piece) {
    UNROLL
    for (int row = 0; row < 2 * BANDS; row++) {
        const int band = row / 2, i = row % 2 * 2;
        float *to = row_after<OUTPUTS>(params, piece, piece.first_value + row_in_slice(band, i));
        if (!to)
            return;
        UNROLL
        for (int half = 0; half < 2 * STEPS; half++) {
            const float *from = state[band][half / 2] + half % 2 * 4 + i;
            store_floats<2, 4>(to + 8 * half + column_in_block(0), {from[0], from[1]});
        }
    }
}

DEVICE float largest_in_row(const float (&band)[STEPS][8], int first) {
    float largest = 0;
    UNROLL
    for (int i = 0; i < 4 * STEPS; i++)
        largest = fmaxf(largest, fabsf(band[i / 4][first + i % 2 + i / 2 % 2 * 4]));
    return largest;
}

// What the tokens before the chunk give.
DEVICE void read_state(Results &results, const State &state, FeatureTile &queries, const ChunkDecay &decay) {
    const auto query_blocks = queries.right();
    float factors[BANDS][2];
    UNROLL
    for (int i = 0; i < 2 * BANDS; i++)
        factors[i / 2][i % 2] = fitting_factor(largest_in_row(state[i / 2], i % 2 * 2));
    UNROLL
    for (int step = 0; step < STEPS; step++) {
        u32 cells[BANDS][4];
        UNROLL
        for (int i = 0; i < 4 * BANDS; i++) {
            const float *pair = state[i / 4][step] + i % 4 * 2, factor = factors[i / 4][i % 2];
            cells[i / 4][i % 4] = pack_pair(pair[0] * factor, pair[1] * factor);
        }
        UNROLL
        for (int down = 0; down < SIDE; down++) {
            const Fragment q = query_blocks(down, step);
            UNROLL
            for (int band = 0; band < BANDS; band++)
                multiply_add(results[band][down], cells[band], q);
        }
    }
    UNROLL
    for (int i = 0; i < 8 * SIDE; i++) {
        const float weight = decay.since_start(i / 8 * 16 + column_in_block(i % 8));
        UNROLL
        for (int band = 0; band < BANDS; band++)
            results[band][i / 8][i % 8] *= FP16 ? __fdividef(weight, factors[band][i / 2 % 2]) : weight;
    }
}

// Adds what the chunk's own tokens give, and leaves the sums in shared memory.
DEVICE void read_chunk(Results &results, Stage &stage, Shared &shared) {
    const auto value_blocks = stage.values[0].left_transposed();
    const int first_band = thread_index() / 32 * BANDS;
    const auto score_blocks = shared.scores.right();
    UNROLL
    for (int across = 0; across < SIDE; across++) {
        Fragment values[BANDS];
        UNROLL
        for (int band = 0; band < BANDS; band++)
            values[band] = value_blocks(across, first_band + band);
        UNROLL
        for (int down = across; down < SIDE; down++) {
            const Fragment scores = score_blocks(down, across);
            UNROLL
            for (int band = 0; band < BANDS; band++)
                multiply_add(results[band][down], values[band].r, scores);
        }
    }
    float *first = &shared.results[column_in_block(0)][row_in_slice(0, 0)];
    UNROLL
    for (int i = 0; i < 8 * SIDE * BANDS; i++) {
        const int band = i / (8 * SIDE), down = i / 8 % SIDE;
        const int row = 16 * band + i / 2 % 2 * 8, token = 16 * down + i / 4 % 2 * 8 + i % 2;
        first[token * RESULT_STRIDE + row] = results[band][down][i % 8];
    }
}

DEVICE void update_state(State &state, Stage &stage, ChunkDecay &decay) {
    const auto value_blocks = stage.values[0].left_transposed();
    const int first_band = thread_index() / 32 * BANDS;
    const auto key_blocks = decay.keys(stage).right_transposed();
    const int first_key = column_in_block(0);
    UNROLL
    for (int i = 0; i < (HAS_DECAY ? 8 * STEPS : 0); i++) {
        const float factor = decay.over_chunk(first_key + i / 4 * 8 + i % 2);
        UNROLL
        for (int band = 0; band < BANDS; band++)
            state[band][i / 8][i % 8] *= factor;
    }
    UNROLL
    for (int down = 0; down < SIDE; down++) {
        Fragment values[BANDS];
        UNROLL
        for (int band = 0; band < BANDS; band++)
            values[band] = decay.until_end(value_blocks(down, first_band + band), down);
        UNROLL
        for (int step = 0; step < STEPS; step++) {
            const Fragment k = key_blocks(down, step);
            UNROLL
            for (int band = 0; band < BANDS; band++)
                multiply_add(state[band][step], values[band].r, k);
        }
    }
}

DEVICE void write_chunk(const lacuna_call &call, const Piece &piece, int row, Stage &stage, Shared &shared) {
    constexpr int LANES = SLICE / 4, AT_ONCE = THREADS / LANES;
    const int thread = thread_index(), column = thread % LANES * 4;
    const Place place = {call, piece.batch, piece.head, 0, piece.first_value + column};
    const int count = min(piece.end - row, CHUNK);
    _Pragma("unroll 2") for (int t = thread / LANES; t < count; t += AT_ONCE) {
        float normaliser = 0;
        UNROLL
        for (int part = 0; part < NORMALISER_PARTS; part++)
            normaliser += shared.results[t][SLICE + part];
        write_output(place, piece.entry, row + t, load_floats<4, 4>(shared.results[t] + column), normaliser,
                     load_floats<4, 2>(stage.values[0].at(t, column)), out_gate_at<4>(place, piece.entry, row + t));
    }
}

template <bool OUTPUTS> DEVICE void run_piece(const lc_params &params, const Piece &next) {
    extern __shared__ __align__(128) char shared_bytes[];
    Shared &shared = *(Shared *)shared_bytes;
    __syncthreads(); // the block has left its last piece
    if (threadIdx.x == 0)
        shared.piece = next;
    const Piece &piece = shared.piece; // readable from the first barrier of for_chunks
    ChunkDecay decay = {params, piece, shared.decay};
    State state = {};
    Normaliser normaliser = {};
    const auto begin = [&] {
        decay.begin();
        if (OUTPUTS)
            load_state(state, params, piece);
        if (OUTPUTS && NORMALISED)
            normaliser.load(row_before(params, piece, VALUE_DIM));
    };
    for_chunks<OUTPUTS>(params, piece, shared.stages, begin, [&](Stage &stage, int row) {
        decay.prepare<OUTPUTS>(stage, row);
        if (OUTPUTS) {
            decay.write_scores(stage, shared.scores);
            Results results = {};
            read_state(results, state, decay.queries(stage), decay);
            __syncthreads(); // the scores are whole
            read_chunk(results, stage, shared);
            if (NORMALISED)
                normaliser.read<RESULT_STRIDE>(decay.queries(stage), shared.scores, decay, shared.results[0] + SLICE);
        }
        if (NORMALISED)
            normaliser.update(decay.keys(stage), decay);
        update_state(state, stage, decay);
        if (OUTPUTS) {
            __syncthreads(); // the results are whole
            write_chunk(params.call, piece, row, stage, shared);
        }
    });
    store_state<OUTPUTS>(state, params, piece);
    if (NORMALISED && piece.first_value == 0)
        normaliser.store(row_after<OUTPUTS>(params, piece, VALUE_DIM));
    if (!OUTPUTS && piece.first_value == 0)
        decay.save(decays_at_cut(params, piece.cut_after, piece.head));
}
