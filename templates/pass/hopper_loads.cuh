// How one warp on Hopper loads an item's rows, or the columns of a tile.
//
// They go by TMA if their view allows that and all of them are safe to read. Any others are gathered, with zeros for
// those that are not.
//
// Generated for this file: QUERY_MAP and key_map(part), the indices of the tensor maps of the rows' and the columns'
// first operands, or -1. A second operand's follows its first's.
#pragma once
#include "templates/base/hopper.cuh"
#include "templates/pass/operands.cuh"

constexpr int ROW_STRIDE = QUERY_STRIDE ? QUERY_STRIDE : 1;

// Whether `count` tokens, STRIDE apart, are all present and inside a tensor map of that stride.
template <int STRIDE> DEVICE bool box_is_present(const Span &span, int capacity, int token, int count) {
    int last = token + (count - 1) * STRIDE;
    return holds(span, token) && last < span.end && (STRIDE == 1 || last + span.shift < capacity / STRIDE * STRIDE);
}

DEVICE bool rows_are_a_box(const lc_params &params, const Item &item) {
    return QUERY_MAP >= 0 && params.maps_usable &&
           box_is_present<ROW_STRIDE>(row_span(item.sequence), row_tokens(params.call).capacity, item.first, TOKENS);
}

// For one lane. `operand` is 0 for the first.
template <class Layout>
DEVICE void load_row_box(char *buffer, Barrier &full, const lc_params &params, const Item &item, int operand) {
    const Span &span = row_span(item.sequence);
    load_box<Layout, ROW_STRIDE>(shared_address(buffer), 0, params.maps[max(QUERY_MAP, 0) + operand], full, span.entry,
                                 item.first + span.shift, row_head(item, 0));
}

// The rows' warp has time to wait for what it has gathered, which spares the consumers a fence.
DEVICE void arrive_with_gathered_rows(Barrier &full) {
    commit_copies();
    wait_for_copies<0>();
    fence_async_proxy();
    full.arrive_as_warp();
}

// How a tile's columns are loaded. If they are gathered, the consumers need a fence before wgmma reads them.
struct Route {
    bool gathered;
    int token; // by TMA: the first of this lane's run
};

// A run of columns is safe to read if the item's ranges hold it, or if its keys are some query's own.
DEVICE Route route_of(const lc_params &params, const RowTable &rows, const Tile &tile) {
    Route route = {true};
    visit_part(tile.part, [&](auto type) {
        typedef decltype(type) Part;
        if constexpr (TMA && Part::RUN % 8 == 0) {
            if (!params.maps_usable || key_map(tile.part) < 0)
                return;
            const Sequence &sequence = rows.item.sequence;
            const int column = min(lane_index() * Part::RUN, KEYS - Part::RUN);
            const Position first = position_of<Part>(tile.origin, column);
            const int token = Part::token(context_of(params, rows.item), first);
            route = {false, token};
            if (Part::STRIDE == 1 && !tile.masked)
                return;
            const Position last = position_of<Part>(tile.origin, column + Part::RUN - 1);
            const bool own =
                SEES_SELF && box_is_present<1>(row_span(sequence), 0, token, (Part::RUN - 1) * Part::STRIDE + 1);
            const bool safe = box_is_present<Part::STRIDE>(column_span(sequence), column_tokens(params.call).capacity,
                                                           token, Part::RUN) &
                              (own | (in_hull<Part>(rows.hull(), first) & in_hull<Part>(rows.hull(), last)));
            route.gathered = !__all_sync(ALL_LANES, safe);
        }
    });
    return route;
}

// The warp arrives once on `full`. `operand` is 0 for the first.
template <class Layout>
DEVICE void load_columns(char *buffer, Barrier &full, const lc_params &params, const lacuna_tensor &tensor, int operand,
                         const RowTable &rows, const Tile &tile, Route route, int turn = 0) {
    const u32 to = shared_address(buffer);
    if (!TMA || route.gathered) {
        gather_cache<Layout>(to, params, tensor, rows, tile, turn);
        full.include_copies();
        return full.arrive_as_warp();
    }
    full.arrive_as_warp_expecting(Layout::BYTES);
    visit_part(tile.part, [&](auto type) {
        typedef decltype(type) Part;
        if constexpr (TMA && Part::RUN % 8 == 0) {
            const Span &keys = column_span(rows.item.sequence);
            if (const int column = lane_index() * Part::RUN; column < KEYS)
                load_box<Layout, Part::STRIDE>(to, column, params.maps[key_map(tile.part) + operand], full, keys.entry,
                                               route.token + keys.shift, column_head(rows.item, turn));
        }
    });
}
