// One pass of the backward operation on any GPU from sm_80 on: every warp walks, gathers and multiplies.
//
// An item keeps its rows' operands in shared memory and their gradients in registers, and streams its columns past
// them. backward/operands.cuh says which tensors those are.
#include "templates/backward/output.cuh"
#include "templates/backward/slopes.cuh"
#include "templates/pass/portable_block.cuh"

struct Shared {
    OperandPair<ROWS> row_operands;
    union {
        OperandPair<KEYS> columns[STAGES];
        // Accumulators on their way to the warps that write those rows.
        float handovers[KEY_WARPS > 1 ? WARPS : 1][DIM / 2][32];
    };
    char exchange[FUSED ? EXCHANGED_TILES : 1][FUSED ? ExchangeTile::BYTES : 16];
    ColumnNotes notes[STAGES];
    Visit visits[STAGES];
    RowTable rows;
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the generator's count of shared memory is too low");

// One item, from its first load to its rows' gradients.
template <class Role> class Worker {
  public:
    DEVICE Worker(const lc_params &params, Shared &shared) : params(params), shared(shared), walk(shared.rows) {}

    DEVICE void run() {
        UNROLL
        for (int strip = 0; strip < STRIPS; strip++)
            statistics[strip].load(params, shared.rows, strip_at(strip).row);
        stream_tiles(
            loaded, [&] { load_next_tile(); }, [&](u32 slot) { multiply(slot); });
        if (loaded == 0 && !LAST_PASS && shared.rows.item.splits == 1)
            return;
        if (Role::FIRST)
            finish<OF_ROWS>(first_sums);
        if (Role::SECOND)
            finish<OF_V>(second_sums);
    }

  private:
    const lc_params &params;
    Shared &shared;
    Walk walk;
    Visit next = {{}, HEAD_TURNS - 1};
    int loaded = 0;
    RowStatistics statistics[STRIPS];
    float first_sums[STRIPS][DIM / 2] = {}, second_sums[STRIPS][VALUE_DIM / 2] = {};

    DEVICE void load_next_tile() {
        const bool stays = HEAD_LOOP && next.turn + 1 < HEAD_TURNS;
        if (stays || walk.next(params, shared.rows, next.tile)) {
            next.turn = stays ? next.turn + 1 : 0;
            if (loaded == 0)
                gather_row_operands(shared.row_operands, params, shared.rows);
            const u32 slot = (u32)loaded++ % STAGES;
            if (threadIdx.x == 0)
                shared.visits[slot] = next;
            gather_cache<FirstColumns>(shared_address(shared.columns[slot].first), params,
                                       first_of(params.call, !TRANSPOSED), shared.rows, next.tile, next.turn);
            gather_cache<SecondColumns>(shared_address(shared.columns[slot].second), params,
                                        second_of(params.call, !TRANSPOSED), shared.rows, next.tile, next.turn);
            gather_notes(shared.notes[slot], params, shared.rows, next);
        }
        commit_copies();
    }

    DEVICE void multiply(u32 slot) {
        const u32 first = shared_address(shared.columns[slot].first),
                  second = shared_address(shared.columns[slot].second);
        float s[STRIPS][WARP_KEYS / 2] = {}, g[STRIPS][WARP_KEYS / 2] = {};
        multiply_across<FirstRows, FirstColumns>(s, shared_address(shared.row_operands.first), first);
        if (Role::FIRST)
            multiply_across<SecondRows, SecondColumns>(g, shared_address(shared.row_operands.second), second);
        u32 weights[STRIPS][WARP_KEYS / 4], slopes[STRIPS][WARP_KEYS / 4];
        UNROLL
        for (int strip = 0; strip < STRIPS; strip++) {
            const Strip at = strip_at(strip);
            Sloping(s[strip], params, shared.rows, shared.visits[slot], at, statistics[strip], shared.notes[slot])
                .finish(g[strip], weights[strip], slopes[strip]);
            if constexpr (FUSED && Role::FIRST)
                store_strip(shared_address(shared.exchange[0]), at.row, at.column, slopes[strip]);
            if constexpr (FUSED && !TRANSPOSED)
                store_strip(shared_address(shared.exchange[EXCHANGED_TILES - 1]), at.row, at.column, weights[strip]);
        }
        if (Role::SECOND)
            multiply_along<SecondColumns>(second_sums, weights, second);
        if (Role::FIRST)
            multiply_along<FirstColumns>(first_sums, slopes, first);
        if constexpr (FUSED) {
            sync_block();
            add_column_gradient<TRANSPOSED ? OF_Q : OF_K, FirstRows>(slot, shared.exchange[0],
                                                                     shared.row_operands.first);
            if constexpr (!TRANSPOSED)
                add_column_gradient<OF_V, SecondRows>(slot, shared.exchange[EXCHANGED_TILES - 1],
                                                      shared.row_operands.second);
        }
    }

    // Adds (an exchange tile)' (an operand of the rows). The warps take its pieces, of 16 columns by one slab, in turn.
    template <GradientOf OF, class Rows>
    DEVICE void add_column_gradient(u32 slot, const char *exchange, const char *operand) const {
        constexpr int STEPS = Rows::SWIZZLE / 32;
        NO_UNROLL
        for (u32 piece = thread_index() / 32; piece < KEYS / 16 * Rows::SLABS; piece += WARPS) {
            const int block = piece / Rows::SLABS, slab = piece % Rows::SLABS;
            float sums[STEPS * 8] = {};
            UNROLL
            for (int row = 0; row < ROWS; row += 16) {
                const Fragment a = load_left_transposed<ExchangeTile>(shared_address(exchange), row, block);
                UNROLL
                for (int step = 0; step < STEPS; step++)
                    multiply_add(
                        sums + step * 8, a.r,
                        load_right_transposed<Rows>(shared_address(operand) + slab * Rows::SLAB_BYTES, row, step));
            }
            add_to_columns<OF>(sums, params, shared.rows.item, shared.visits[slot].turn, shared.notes[slot], block * 16,
                               slab * STEPS * 16);
        }
    }

    template <GradientOf OF, int N> DEVICE void finish(float (&sums)[STRIPS][N]) {
        if constexpr (KEY_WARPS > 1)
            join_key_warps(sums[0]);
        UNROLL
        for (int strip = 0; strip < STRIPS && warp_in_team() < ROW_WARPS; strip++)
            write_gradient<OF>(sums[strip], params, shared.rows, strip_at(strip).row);
    }

    // Leaves the whole sums in the first ROW_WARPS warps of the team.
    template <int N> DEVICE void join_key_warps(float (&sums)[N]) {
        const int warp = threadIdx.x / 32, lane = lane_index();
        sync_block(); // nothing reads the columns, or an earlier handover, any more
        UNROLL
        for (int i = 0; i < N; i++)
            shared.handovers[warp][i][lane] = sums[i];
        sync_block();
        NO_UNROLL
        for (int other = ROW_WARPS; warp_in_team() < ROW_WARPS && other < TEAM; other += ROW_WARPS) {
            UNROLL
            for (int i = 0; i < N; i++)
                sums[i] += shared.handovers[warp + other][i][lane];
        }
    }
};

KERNEL(backward, 32 * WARPS, BLOCKS_PER_SM) {
    extern __shared__ __align__(1024) char memory[];
    Shared &shared = *(Shared *)memory;
    const auto work = [&](auto role) { Worker<decltype(role)>(params, shared).run(); };
    for_each_item(
        params, shared.rows, [](const Item &) {}, [&] { with_role(warp_index() >= TEAM, work); });
    clear_padding(params, threadIdx.x / 32, WARPS);
}
