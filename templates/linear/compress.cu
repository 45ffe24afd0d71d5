// Mixes a sequence's keys, and its values, into COMPRESSED_KEYS rows each, for the attention that follows.
// This is a matrix product of the mixing weights with k or v, whose heads lie side by side as one row.
#include "templates/base/sequence.cuh"
#include "templates/linear/tile.cuh"

constexpr int SIDE = 64; // of every tile
constexpr int PAIRS = SIDE * SIDE / 2 / THREADS;
static_assert(THREADS == 2 * SIDE, "a warp owns 16 rows of the result");

// One tile of the result.
struct Item {
    const lacuna_input &weights;
    const lacuna_tensor &tensor;
    Span span;
    int width; // of a head
    int first_row, first_column, columns;
};

// The weights of tokens `first` onwards. A warp reads along a row. Rounding them here would wait for the loads.
DEVICE void load_weights(float2 (&pairs)[PAIRS], const Item &item, int first) {
    const int token = first + threadIdx.x % 32 * 2;
    UNROLL
    for (int i = 0; i < PAIRS; i++) {
        const int row = item.first_row + i * (THREADS / 32) + threadIdx.x / 32;
        const float *from = (const float *)item.weights.data + row * item.weights.row_stride + token;
        const int left = row < COMPRESSED_KEYS ? item.span.end - token : 0;
        pairs[i] = {left > 0 ? __ldg(from) : 0, left > 1 ? __ldg(from + 1) : 0};
    }
}

DEVICE void start_loading(Tile<SIDE, SIDE> &tile, const Item &item, int first) {
    const int chunk = threadIdx.x % 8, column = item.first_column + 8 * chunk;
    UNROLL
    for (int i = 0; i < SIDE * 8 / THREADS; i++) {
        const int row = i * (THREADS / 8) + threadIdx.x / 8;
        const bool present = first + row < item.span.end && column < item.columns;
        const char *from =
            row_of<2>(item.tensor, item.span, first + row, column / item.width) + column % item.width * 2;
        copy16_or_zero(shared_address(tile.at(row, 8 * chunk)), present ? from : item.tensor.data, present);
    }
    commit_copies();
}

DEVICE void compress_tile(const Item &item, char *result) {
    __shared__ Tile<SIDE, SIDE> weights, tokens[2];
    float sums[SIDE / 16][8] = {};
    float2 pairs[PAIRS];
    __syncthreads(); // the last item has left `tokens`
    for (int first = -SIDE, turn = 1; first < item.span.end; first += SIDE, turn ^= 1) {
        if (first >= 0) {
            UNROLL
            for (int i = 0; i < PAIRS; i++)
                *(u32 *)weights.at(i * (THREADS / 32) + threadIdx.x / 32, threadIdx.x % 32 * 2) =
                    pack_pair(pairs[i].x, pairs[i].y);
            wait_for_copies<0>();
            __syncthreads();
        }
        if (first + SIDE < item.span.end) {
            start_loading(tokens[turn ^ 1], item, first + SIDE);
            load_weights(pairs, item, first + SIDE);
        }
        if (first < 0)
            continue;
        const auto weight_blocks = weights.left();
        const auto token_blocks = tokens[turn].right_transposed();
        UNROLL
        for (int step = 0; step < SIDE / 16; step++) {
            const Fragment left = weight_blocks(threadIdx.x / 32, step);
            UNROLL
            for (int across = 0; across < SIDE / 16; across++)
                multiply_add(sums[across], left.r, token_blocks(step, across));
        }
        __syncthreads(); // `weights` is free
    }
    UNROLL
    for (int i = 0; i < SIDE / 2; i += 2) {
        const int row = item.first_row + threadIdx.x / 32 * 16 + row_in_block(i % 8);
        const int column = item.first_column + i / 8 * 16 + column_in_block(i % 8);
        if (row < COMPRESSED_KEYS && column < item.columns)
            store_pair<false>(result + (i64)row * item.columns * 2, column,
                              {sums[i / 8][i % 8], sums[i / 8][i % 8 + 1]});
    }
}

KERNEL(compress, THREADS, 2) {
    constexpr int DOWN = divide_up(COMPRESSED_KEYS, SIDE);
    const lacuna_call &call = params.call;
    const int key_tiles = divide_up(call.kv_heads * DIM, SIDE);
    const int across = key_tiles + divide_up(call.kv_heads * VALUE_DIM, SIDE);
    for (i64 index = blockIdx.x; index < (i64)call.batch * across * DOWN; index += gridDim.x) {
        const int batch = index / DOWN / across, tile = index / DOWN % across;
        const bool keys = tile < key_tiles;
        const int width = keys ? DIM : VALUE_DIM;
        Item item = {call.inputs[keys ? KEY_MIX_INPUT : VALUE_MIX_INPUT],
                     keys ? call.k : call.v,
                     stored_span(call.keys, batch),
                     width,
                     int(index % DOWN) * SIDE,
                     (keys ? tile : tile - key_tiles) * SIDE,
                     call.kv_heads * width};
        item.span.end = min(item.span.end, item.weights.columns);
        char *result = params.regions[keys ? KEYS_REGION : VALUES_REGION];
        compress_tile(item, result + (i64)batch * COMPRESSED_KEYS * item.columns * 2);
    }
}
