// A chunk whose decay is one number for each step. The decay then scales scores, values and results, and q and k go to
// the tensor cores as they are.
#pragma once
#include "templates/linear/stage.cuh"

// A step that decays more than this leaves nothing of a float32 either. In base 2.
constexpr float STRONGEST_DECAY = -300;

struct StepWeights {
    // The sum of the logarithms up to each step, as two floats. So the difference of two sums keeps a weak decay that
    // follows a strong one.
    float2 sums[CHUNK];
    float write[CHUNK];
    float since_start[CHUNK];
    float until_end[CHUNK]; // times `write`
};

struct StepDecay {
    struct Shared {
        StepWeights weights[2]; // of this chunk and the next
    };
    static constexpr int ROUNDS = divide_up(CHUNK, 32);

    const lc_params &params;
    const Piece &piece;
    Shared &shared;
    int turn;
    // The last warp works one chunk ahead, and loads its gates two ahead. Converting one would wait for its load.
    typedef Conditional<GATE_BYTES == 4, u32, uint16_t> StoredGate;
    u32 gates[ROUNDS];
    float piece_sum;

    DEVICE Place place() const { return {params.call, piece.batch, piece.head}; }
    DEVICE const StepWeights &weights() const { return shared.weights[turn]; }
    static DEVICE bool is_last_warp() { return thread_index() >= THREADS - 32; }

    DEVICE void load_gates(int row) {
        UNROLL
        for (int round = 0; round < ROUNDS; round++) {
            const int mine = row + round * 32 + lane_index();
            gates[round] =
                STEP_GATE && mine < piece.end
                    ? *(const StoredGate *)row_at<GATE_BYTES>(params.call.gate, piece.entry, mine, piece.head)
                    : 0;
        }
    }
    DEVICE Token token(int round) const {
        return {0, GATE_BYTES == 4 ? __uint_as_float(gates[round]) : unpack_pair(gates[round]).x};
    }

    DEVICE void weigh(int row, StepWeights &w) {
        const Decay decay = Decay::at(place());
        const Write write = Write::at(place());
        const int count = min(piece.end - row, CHUNK);
        double sums[ROUNDS], total = 0;
        UNROLL
        for (int round = 0; round < ROUNDS; round++) {
            const float step = round * 32 + lane_index() < count ? decay(token(round)) * LOG2_E : 0;
            sums[round] = total + warp_prefix_sum<double>(step < STRONGEST_DECAY ? STRONGEST_DECAY : step);
            total = __shfl_sync(ALL_LANES, sums[round], 31);
        }
        UNROLL
        for (int round = 0; round < ROUNDS; round++) {
            const int t = round * 32 + lane_index();
            const float high = sums[round], written = t < count ? write(token(round)) : 0;
            if (t < CHUNK) {
                w.sums[t] = {high, float(sums[round] - high)};
                w.write[t] = written;
                w.since_start[t] = decay_factor(high);
                w.until_end[t] = fast_exp2(total - sums[round]) * written;
            }
        }
        piece_sum += float(total);
        load_gates(row + CHUNK);
    }

    DEVICE void begin() {
        turn = 1, piece_sum = 0;
        if (is_last_warp()) {
            load_gates(piece.begin);
            weigh(piece.begin, shared.weights[0]);
        }
    }

    DEVICE void map_features(FeatureTile &tile, int count) {
        for (int i = thread_index(); i < count * FeatureTile::CHUNKS; i += THREADS) {
            char *chunk = tile.at(i / FeatureTile::CHUNKS, i % FeatureTile::CHUNKS * 8);
            Floats<8> x = load_floats<8, 2>(chunk);
            UNROLL
            for (float &element : x.at)
                element = feature_of(place(), element);
            store_floats<8, 2>(chunk, x);
        }
    }

    template <bool OUTPUTS> DEVICE void prepare(Stage &stage, int row) {
        turn ^= 1;
        if (is_last_warp())
            weigh(row + CHUNK, shared.weights[turn ^ 1]);
        if (MAPS_FEATURES) {
            map_features(stage.k, min(piece.end - row, CHUNK));
            if (OUTPUTS)
                map_features(stage.q, min(piece.end - row, CHUNK));
            __syncthreads();
        }
    }

    // The warps share out the blocks on and below the diagonal.
    DEVICE void write_scores(Stage &stage, Tile<CHUNK, CHUNK> &scores) {
        constexpr int SIDE = CHUNK / 16;
        const StepWeights &w = weights();
        NO_UNROLL
        for (int index = warp_index(); index < SIDE * (SIDE + 1) / 2; index += THREADS / 32) {
            const int down = (index >= 1) + (index >= 3) + (index >= 6), across = index - down * (down + 1) / 2;
            float block[8] = {};
            multiply_rows(block, stage.q, down, stage.k, across);
            UNROLL
            for (int i = 0; i < 8; i++) {
                const int t = 16 * down + row_in_block(i), j = 16 * across + column_in_block(i);
                const float between = (w.sums[t].x - w.sums[j].x) + (w.sums[t].y - w.sums[j].y);
                const float score = block[i] * (HAS_DECAY ? fast_exp2(between) : 1) * w.write[j];
                block[i] = j <= t ? score : 0;
                if (i % 2)
                    store_floats<2, 2>(scores.at(t, j - 1), {block[i - 1], block[i]});
            }
        }
    }

    DEVICE FeatureTile &queries(Stage &stage) { return stage.q; }
    DEVICE FeatureTile &keys(Stage &stage) { return stage.k; }
    DEVICE float since_start(int t) const { return HAS_DECAY ? weights().since_start[t] : 1; }
    DEVICE float over_chunk(int) const { return since_start(CHUNK - 1); }

    // Weighs the values, transposed, of tokens 16 * step onwards, for the state at the chunk's end.
    DEVICE Fragment until_end(Fragment values, int step) const {
        UNROLL
        for (int i = 0; i < 4; i++) {
            const float2 v = unpack_pair(values.r[i]);
            const float *weight = weights().until_end + 16 * step + column_in_block(2 * i);
            values.r[i] = pack_pair(v.x * weight[0], v.y * weight[1]);
        }
        return values;
    }

    DEVICE void save(float *decays) const {
        if (thread_index() == THREADS - 1)
            *decays = piece_sum;
    }
};
