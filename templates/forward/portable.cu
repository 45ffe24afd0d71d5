// One pass of attention on any GPU from sm_80 on: every warp walks, gathers and multiplies.
//
// Warps share a tile's rows in strips of 16. With fewer strips than warps, as in decoding, they also share its keys,
// and join their results at the end of the item.
#include "templates/forward/output.cuh"
#include "templates/pass/portable_block.cuh"

// A warp's accumulator and softmax, on their way to the warp that writes those rows.
struct Handover {
    float o[VALUE_DIM / 2][32], peak[2][32], sum[2][32];
};

struct Shared {
    char q[QueryTile::BYTES];
    union {
        struct {
            char k[STAGES][KeyTile::BYTES], v[STAGES][ValueTile::BYTES];
        } cache;
        Handover handovers[KEY_WARPS > 1 ? WARPS - ROW_WARPS : 1];
    };
    Tile tiles[STAGES];
    RowTable rows;
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the generator's count of shared memory is too low");

// One item, from its first load to its output.
class Worker {
  public:
    DEVICE Worker(const lc_params &params, Shared &shared) : params(params), shared(shared), walk(shared.rows) {}

    DEVICE void run() {
        UNROLL
        for (int strip = 0; strip < STRIPS; strip++) {
            softmax[strip].reset();
            UNROLL
            for (int i = 0; i < VALUE_DIM / 2; i++)
                o[strip][i] = 0;
        }
        stream_tiles(
            loaded, [&] { load_next_tile(); }, [&](u32 slot) { multiply(slot); });
        wait_for_copies<0>();
        __syncthreads(); // the tiles are free to serve the output
        if (loaded > 0 || LAST_PASS || shared.rows.item.splits > 1)
            finish();
    }

  private:
    const lc_params &params;
    Shared &shared;
    Walk walk;
    int loaded = 0;
    Accumulator o[STRIPS];
    Softmax softmax[STRIPS];

    DEVICE void load_next_tile() {
        if (Tile tile; walk.next(params, shared.rows, tile)) {
            const u32 slot = (u32)loaded++ % STAGES;
            if (threadIdx.x == 0)
                shared.tiles[slot] = tile;
            gather_cache<KeyTile>(shared_address(shared.cache.k[slot]), params, params.call.k, shared.rows, tile);
            gather_cache<ValueTile>(shared_address(shared.cache.v[slot]), params, params.call.v, shared.rows, tile);
        }
        commit_copies();
    }

    DEVICE void multiply(u32 slot) {
        float s[STRIPS][WARP_KEYS / 2] = {};
        multiply_across<QueryTile, KeyTile>(s, shared_address(shared.q), shared_address(shared.cache.k[slot]));
        u32 weights[STRIPS][WARP_KEYS / 4];
        UNROLL
        for (int strip = 0; strip < STRIPS; strip++) {
            const StripMask<WARP_KEYS / 2> mask(params, shared.rows, shared.tiles[slot], strip_at(strip));
            Weighing(s[strip], softmax[strip], params, shared.rows, shared.tiles[slot], strip_at(strip), mask)
                .finish(weights[strip]);
            softmax[strip].rescale(o[strip]);
        }
        multiply_along<ValueTile>(o, weights, shared_address(shared.cache.v[slot]));
    }

    DEVICE void finish() {
        if (KEY_WARPS > 1)
            join_key_warps();
        if (threadIdx.x >= 32 * ROW_WARPS)
            return;
        UNROLL
        for (int strip = 0; strip < STRIPS; strip++) {
            if (FP8_CACHE)
                interleave_columns(o[strip]);
            const int row = strip_at(strip).row;
            write_output(o[strip], softmax[strip], KeptRow(params, shared.rows, row).earlier(), params, shared.rows,
                         row, shared_address(shared.q));
        }
    }

    // Leaves the whole result in the first ROW_WARPS warps.
    DEVICE void join_key_warps() {
        const int warp = threadIdx.x / 32, lane = lane_index();
        Softmax &mine = softmax[0];
        if (warp >= ROW_WARPS) {
            Handover &to = shared.handovers[warp - ROW_WARPS];
            UNROLL
            for (int i = 0; i < VALUE_DIM / 2; i++)
                to.o[i][lane] = o[0][i];
            UNROLL
            for (int half = 0; half < 2; half++)
                to.peak[half][lane] = mine.peak[half], to.sum[half][lane] = mine.sum[half];
        }
        __syncthreads();
        NO_UNROLL
        for (int other = warp; warp < ROW_WARPS && other < WARPS - ROW_WARPS; other += ROW_WARPS) {
            const Handover &from = shared.handovers[other];
            float own[2], theirs[2];
            UNROLL
            for (int half = 0; half < 2; half++) {
                const float peak = fmaxf(mine.peak[half], from.peak[half][lane]);
                own[half] = fast_exp2(mine.peak[half] - peak), theirs[half] = fast_exp2(from.peak[half][lane] - peak);
                mine.peak[half] = peak;
                mine.sum[half] = mine.sum[half] * own[half] + from.sum[half][lane] * theirs[half];
            }
            UNROLL
            for (int i = 0; i < VALUE_DIM / 2; i++)
                o[0][i] = o[0][i] * own[half_of(i)] + from.o[i][lane] * theirs[half_of(i)];
        }
    }
};

KERNEL(attention, 32 * WARPS, BLOCKS_PER_SM) {
    extern __shared__ __align__(1024) char memory[];
    Shared &shared = *(Shared *)memory;
    for_each_item(
        params, shared.rows, [&](const Item &item) { gather_queries(shared_address(shared.q), params, item); },
        [&] { Worker(params, shared).run(); });
    clear_padding(params, threadIdx.x / 32, WARPS);
}
