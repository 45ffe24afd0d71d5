// The tiles of q, k and v in shared memory, and how their rows are gathered through the views.
#pragma once
#include "templates/base/shared_tile.cuh"
#include "templates/pass/walk.cuh"

typedef SharedTile<ROWS, DIM * 2> QueryTile;
typedef SharedTile<KEYS, DIM * CACHE_ELEMENT_BYTES> KeyTile;
typedef SharedTile<KEYS, VALUE_DIM * CACHE_ELEMENT_BYTES> ValueTile;

DEVICE void gather_queries(u32 to, const lc_params &params, const Item &item) {
    gather_rows<QueryTile, WALKERS>(to, [&](u32 row) {
        int token = token_of_row(params, item, row);
        return token == NO_ROW ? nullptr
                               : row_of<2>(params.call.q, item.sequence.queries, token, item.head + row % PACK);
    });
}

// NO_ROW if the column is absent, or outside the item's ranges.
DEVICE int token_of_column(const lc_params &params, const RowTable &rows, const Tile &tile, int column) {
    int token = NO_ROW;
    visit_part(tile.part, [&](auto type) {
        typedef decltype(type) Part;
        Position position = position_of<Part>(tile.origin, column);
        if (in_hull<Part>(rows.hull(), position))
            token = Part::token(context_of(params, rows.item), position);
    });
    return holds(column_span(rows.item.sequence), token) ? token : NO_ROW;
}

// The head that a tile's columns are read from. `turn` counts the heads of a HEAD_LOOP.
DEVICE int column_head(const Item &item, int turn) {
    return TRANSPOSED ? item.head + turn : (u32)item.head / HEAD_RATIO;
}

// Columns outside the item's ranges become zeros. Their slots may hold NaN, and masking a score does not stop 0 x NaN.
template <class Layout>
DEVICE void gather_cache(u32 to, const lc_params &params, const lacuna_tensor &tensor, const RowTable &rows,
                         const Tile &tile, int turn = 0) {
    gather_rows<Layout, WALKERS>(to, [&](int column) {
        const int token = token_of_column(params, rows, tile, column);
        return token == NO_ROW ? nullptr
                               : cache_row(params.call, tensor, column_span(rows.item.sequence), token,
                                           column_head(rows.item, turn));
    });
}
