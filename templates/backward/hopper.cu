// One pass of the backward operation on Hopper: persistent blocks, each with a producer warpgroup and one to three
// consumers.
//
// An item keeps its rows' operands in shared memory and their gradients in registers, and streams its columns past
// them. backward/operands.cuh says which tensors those are.
//
// Generated for this file, one wgmma each: multiply_across for the scores and the gradient of the weights,
// multiply_along for the rows' gradients and, if FUSED, multiply_piece for the columns'.
#include "templates/backward/output.cuh"
#include "templates/backward/producer.cuh"
#include "templates/backward/slopes.cuh"

constexpr int TEAM = ROWS / 64, GROUPS = ROLES ? 2 * TEAM : TEAM;
constexpr int EXCHANGE_BARRIER = 1;

// The columns' gradient, (an exchange tile)' (an operand of the rows), in pieces of 64 columns by one slab. The
// warpgroups take them in turn.
template <GradientOf OF, class Rows> struct ColumnGradient {
    static constexpr int PIECES = KEYS / 64 * Rows::SLABS, ROUNDS = (PIECES + GROUPS - 1) / GROUPS;
    float sums[Rows::SWIZZLE / 4];

    // A group with no piece left repeats one, because ptxas serialises products that lie in branches.
    DEVICE void start(int piece, u32 exchange, u32 operand) {
        piece = min(piece, PIECES - 1);
        const Operand<ExchangeTile, true> a(exchange + piece / Rows::SLABS * ExchangeTile::SLAB_BYTES);
        const Operand<Rows, true> b(operand + piece % Rows::SLABS * Rows::SLAB_BYTES);
        products_begin();
        UNROLL
        for (int i = 0; i < ROWS / 16; i++)
            multiply_piece(sums, a.step(i), b.step(i), i > 0);
        products_commit();
    }

    DEVICE void add(int piece, const lc_params &params, const Item &item, int turn, const ColumnNotes &notes) {
        pin(sums);
        if (PIECES % GROUPS == 0 || piece < PIECES)
            add_to_columns<OF>(sums, params, item, turn, notes, piece / Rows::SLABS * 64 + thread_index() / 32 % 4 * 16,
                               piece % Rows::SLABS * Rows::SWIZZLE / 2);
    }
};

template <class Role> class Consumer {
  public:
    DEVICE Consumer(const lc_params &params, Shared &shared)
        : params(params), shared(shared), group(warp_index() / 4 - 1) {}

    DEVICE void run() {
        while (!next_message().ends_stream) {
            const RowTable &rows = shared.tables.rows[table.slot];
            statistics.load(params, rows, strip_row());
            shared.row_ring.wait_until_full(row);
            for (bool accumulates = false; step(rows, accumulates); accumulates = true)
                next_message();
            row.advance();
            if constexpr (Role::FIRST)
                write_gradient<OF_ROWS>(first_sums, params, rows, strip_row());
            if constexpr (Role::SECOND)
                write_gradient<OF_V>(second_sums, params, rows, strip_row());
            shared.tables.release(table);
        }
    }

  private:
    const lc_params &params;
    Shared &shared;
    const int group;
    Ring<TABLES> table;
    Ring<Q_STAGES> row;
    Ring<STAGES> column;
    Ring<2> exchange;
    RowStatistics statistics;
    float first_sums[DIM / 2], second_sums[VALUE_DIM / 2];
    u32 weights[KEYS / 4], slopes[KEYS / 4];

    static DEVICE int strip_row() { return (thread_index() - 128) / 32 % (4 * TEAM) * 16; }

    DEVICE const Message &next_message() {
        shared.column_ring.wait_until_full(column);
        return shared.messages[column.slot];
    }

    // Returns whether the item has more tiles.
    DEVICE bool step(const RowTable &rows, bool accumulates) {
        const Message &message = shared.messages[column.slot];
        const OperandPair<KEYS> &columns = shared.columns[column.slot];
        take_slopes(rows, message);
        const bool ends_item = __any_sync(ALL_LANES, message.ends_item);
        if (!FUSED && ends_item)
            shared.row_ring.free[row.slot].arrive_as_warp();
        if constexpr (FUSED)
            store_exchange();
        if constexpr (Role::SECOND)
            start_along<SecondColumns>(second_sums, weights, columns.second, accumulates);
        if constexpr (FUSED)
            finish_fused(rows, message, accumulates);
        else if constexpr (Role::FIRST)
            start_along<FirstColumns>(first_sums, slopes, columns.first, accumulates);
        products_wait<0>();
        if constexpr (Role::FIRST)
            pin(first_sums), pin(slopes);
        if constexpr (Role::SECOND)
            pin(second_sums), pin(weights);
        if (FUSED && ends_item)
            shared.row_ring.free[row.slot].arrive_as_warp();
        shared.column_ring.free[column.slot].arrive_as_warp();
        column.advance();
        return !ends_item;
    }

    DEVICE void take_slopes(const RowTable &rows, const Message &message) {
        const OperandPair<ROWS> &operands = shared.row_operands[row.slot];
        const OperandPair<KEYS> &columns = shared.columns[column.slot];
        if (message.gathered)
            fence_async_proxy();
        float s[KEYS / 2], g[KEYS / 2];
        start_across<FirstRows, FirstColumns>(s, operands.first, columns.first);
        if constexpr (Role::FIRST)
            start_across<SecondRows, SecondColumns>(g, operands.second, columns.second);
        products_wait<Role::FIRST>();
        pin(s);
        Sloping sloping(s, params, rows, message.visit, {strip_row(), 0}, statistics, shared.notes[column.slot]);
        if constexpr (Role::FIRST) {
            // Waiting again on a barrier that has passed ends the basic block, or ptxas lifts the next wait above the
            // exponentials.
            pin(s);
            shared.column_ring.wait_until_full(column);
            products_wait<0>();
            pin(g);
        }
        sloping.finish(g, weights, slopes);
    }

    template <class Rows, class Columns>
    DEVICE void start_across(float (&product)[KEYS / 2], const char *rows, const char *columns) const {
        const Operand<Rows, false> a(shared_address(rows) + group % TEAM * 64 * Rows::SWIZZLE);
        const Operand<Columns, false> b(shared_address(columns));
        products_begin();
        UNROLL
        for (int i = 0; i < Rows::ROW_BYTES / 32; i++)
            multiply_across(product, a.step(i), b.step(i), i > 0);
        products_commit();
    }

    template <class Columns, int N>
    static DEVICE void start_along(float (&sums)[N], u32 (&pairs)[KEYS / 4], const char *columns, bool accumulates) {
        const Operand<Columns, true> b(shared_address(columns));
        pin(sums), pin(pairs);
        products_begin();
        UNROLL
        for (int i = 0; i < KEYS / 16; i++)
            multiply_along(sums, pairs + 4 * i, b.step(i), i > 0 || accumulates);
        products_commit();
    }

    DEVICE u32 exchanged(int tile) const {
        return shared_address(shared.exchange[exchange.slot]) + tile * ExchangeTile::BYTES;
    }

    DEVICE void store_exchange() const {
        if (Role::FIRST)
            store_strip(exchanged(0), strip_row(), 0, slopes);
        if (!TRANSPOSED)
            store_strip(exchanged(1), strip_row(), 0, weights);
    }

    // The rows' last product runs while the first piece is added.
    DEVICE void finish_fused(const RowTable &rows, const Message &message, bool accumulates) {
        const OperandPair<ROWS> &operands = shared.row_operands[row.slot];
        fence_async_proxy();
        named_sync(EXCHANGE_BARRIER, 128 * GROUPS);
        ColumnGradient<TRANSPOSED ? OF_Q : OF_K, FirstRows> gradient;
        gradient.start(group, exchanged(0), shared_address(operands.first));
        if constexpr (Role::FIRST)
            start_along<FirstColumns>(first_sums, slopes, shared.columns[column.slot].first, accumulates);
        products_wait<Role::FIRST>();
        gradient.add(group, params, rows.item, message.visit.turn, shared.notes[column.slot]);
        add_pieces(gradient, 1, exchanged(0), operands.first, rows, message);
        if constexpr (!TRANSPOSED) {
            ColumnGradient<OF_V, SecondRows> second;
            add_pieces(second, 0, exchanged(1), operands.second, rows, message);
        }
        exchange.advance();
    }

    template <class Sums>
    DEVICE void add_pieces(Sums &gradient, int first_round, u32 tile, const char *operand, const RowTable &rows,
                           const Message &message) const {
        UNROLL
        for (int round = first_round; round < Sums::ROUNDS; round++) {
            gradient.start(round * GROUPS + group, tile, shared_address(operand));
            products_wait<0>();
            gradient.add(round * GROUPS + group, params, rows.item, message.visit.turn, shared.notes[column.slot]);
        }
    }
};

DEVICE void consume(const lc_params &params, Shared &shared) {
    with_role(warp_index() >= 4 + 4 * TEAM, [&](auto role) { Consumer<decltype(role)>(params, shared).run(); });
}

#include "templates/pass/hopper_block.cu"

KERNEL(backward, 128 * (GROUPS + 1), GROUPS == 1 ? 2 : 1) { run_block(params); }
