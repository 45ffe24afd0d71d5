// What a backward kernel holds in shared memory. Rows and columns each have two operands: the first makes the scores,
// and the second the gradient of the weights.
//
//                 rows          columns       owned gradients     with FUSED, added atomically
//   as it is      q, grad_out   k, v          grad_q              grad_k, grad_v
//   TRANSPOSED    k, v          q, grad_out   grad_k, grad_v      grad_q
#pragma once
#include "templates/backward/gradient.cuh"
#include "templates/pass/operands.cuh"

typedef SharedTile<ROWS, DIM * 2> FirstRows;
typedef SharedTile<ROWS, VALUE_DIM * 2> SecondRows;
typedef SharedTile<KEYS, DIM * 2> FirstColumns;
typedef SharedTile<KEYS, VALUE_DIM * 2> SecondColumns;

template <int HEIGHT> struct OperandPair {
    alignas(1024) char first[HEIGHT * DIM * 2];
    alignas(1024) char second[HEIGHT * VALUE_DIM * 2];
};

DEVICE const lacuna_tensor &first_of(const lacuna_call &call, bool of_keys) { return of_keys ? call.k : call.q; }
DEVICE const lacuna_tensor &second_of(const lacuna_call &call, bool of_keys) {
    return of_keys ? call.v : call.grad_out;
}

// A FUSED kernel sums over a tile's rows too, so its warps exchange their slopes, and their weights if the columns are
// keys.
typedef SharedTile<ROWS, KEYS * 2> ExchangeTile;
constexpr int EXCHANGED_TILES = !FUSED ? 0 : TRANSPOSED ? 1 : 2;

// What a tile's columns need beside their operands.
constexpr bool HAS_NOTES = TRANSPOSED || FUSED;
struct alignas(16) ColumnNotes {
    float lse[TRANSPOSED ? KEYS : 2], delta[TRANSPOSED ? KEYS : 2];
    int tokens[FUSED ? KEYS : 2];
};

// A tile, for one of the heads of a HEAD_LOOP.
struct Visit {
    Tile tile;
    int turn;
};
constexpr int HEAD_TURNS = HEAD_LOOP ? HEAD_RATIO : 1;

// A row that sees nothing is loaded as zeros. It may hold NaN, and its zero slopes do not stop 0 x NaN.
DEVICE bool sees_anything(const RowTable &rows, int row) {
    bool sees = false;
    UNROLL
    for (int p = 0; p < PARTS; p++)
        visit_part(p, [&](auto type) { sees |= rows.values[row][decltype(type)::RANGE] != NO_LOW; });
    return sees && rows.tokens[row] != NO_ROW;
}

DEVICE void gather_row_operands(OperandPair<ROWS> &to, const lc_params &params, const RowTable &rows) {
    auto rows_of = [&](const lacuna_tensor &tensor) {
        return [&](int row) {
            return sees_anything(rows, row)
                       ? row_of<2>(tensor, row_span(rows.item.sequence), rows.tokens[row], row_head(rows.item, row))
                       : nullptr;
        };
    };
    gather_rows<FirstRows, WALKERS>(shared_address(to.first), rows_of(first_of(params.call, TRANSPOSED)));
    gather_rows<SecondRows, WALKERS>(shared_address(to.second), rows_of(second_of(params.call, TRANSPOSED)));
}

DEVICE void copy_float_or_zero(float *to, const float *from, bool valid) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)), "l"(from), "r"(valid ? 4 : 0)
                 : "memory");
}

DEVICE void gather_notes(ColumnNotes &notes, const lc_params &params, const RowTable &rows, const Visit &visit) {
    NO_UNROLL
    for (int column = walker_thread(); HAS_NOTES && column < KEYS; column += 32 * WALKERS) {
        const int token = token_of_column(params, rows, visit.tile, column);
        if constexpr (FUSED)
            notes.tokens[column] = token;
        if constexpr (TRANSPOSED) {
            const Slot slot = slot_of(rows.item.sequence.queries, token);
            const Statistics *from =
                statistics_at(params, column_head(rows.item, visit.turn), token == NO_ROW ? Slot{} : slot);
            copy_float_or_zero(&notes.lse[column], &from->lse, token != NO_ROW);
            copy_float_or_zero(&notes.delta[column], &from->delta, token != NO_ROW);
        }
    }
}

// Puts a warp's strip of packed pairs in an exchange tile.
template <int N> DEVICE void store_strip(u32 tile, int row, int column, const u32 (&pairs)[N]) {
    UNROLL
    for (int i = 0; i < N; i += 4)
        store_block<ExchangeTile>(tile, row, column / 8 + i / 2, {pairs[i], pairs[i + 1], pairs[i + 2], pairs[i + 3]});
}

// Adds an accumulator whose rows are a tile's 16 columns from `column` on, and whose columns are those of the gradient
// from `first` on.
template <GradientOf OF, int N>
DEVICE void add_to_columns(const float (&sums)[N], const lc_params &params, const Item &item, int turn,
                           const ColumnNotes &notes, int column, int first) {
    UNROLL
    for (int half = 0; half < 2; half++) {
        const int token = notes.tokens[column + lane_index() / 4 + half * 8];
        char *row = Gradient<OF>::sums(params, slot_of(column_span(item.sequence), token), column_head(item, turn));
        add_atomically(token == NO_ROW ? nullptr : (float *)row, first, sums, half);
    }
}
