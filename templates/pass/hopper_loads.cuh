// What every producer warpgroup on Hopper does: taking items, and loading the columns of their tiles.
//
// Its four warps walk the same tiles, and each arrives once for every load. A tile goes by TMA if its view allows that
// and all of it is safe to read. Any other is gathered, with zeros for the rows that are not.
//
// Generated for this file: QUERY_MAP and key_map(part), the indices of the tensor maps of the rows' and the columns'
// first operands, or -1. A second operand's follows its first's.
#pragma once
#include "templates/base/hopper.cuh"
#include "templates/pass/operands.cuh"

constexpr int PRODUCER_BARRIER = 8;

// Whether `count` tokens, STRIDE apart, are all present and inside a tensor map of that stride.
template <int STRIDE> DEVICE bool box_is_present(const Span &span, int capacity, int token, int count) {
    int last = token + (count - 1) * STRIDE;
    return holds(span, token) && last < span.end && (STRIDE == 1 || last + span.shift < capacity / STRIDE * STRIDE);
}

// The first warp finds the item of thread 0's index, and puts it in the ring's next row table. False if there is none.
template <int SLOTS>
DEVICE bool take_item(const lc_params &params, Schedule &schedule, u32 index, RingBarriers<SLOTS> &barriers,
                      const Ring<SLOTS> &ring, RowTable *tables, bool &has_item) {
    if (warp_index() == 0) {
        const bool found = schedule.seek(params, __shfl_sync(ALL_LANES, index, 0));
        if (found)
            barriers.wait_until_free(ring);
        if (threadIdx.x == 0 && found)
            schedule.describe(params, index, tables[ring.slot].item);
        if (threadIdx.x == 0)
            has_item = found;
    }
    named_sync(PRODUCER_BARRIER, 128);
    return has_item;
}

// A run of columns is safe to read if the item's ranges hold it, or if its keys are some query's own.
DEVICE bool goes_by_tma(const lc_params &params, const RowTable &rows, const Tile &tile) {
    bool safe = false;
    visit_part(tile.part, [&](auto type) {
        typedef decltype(type) Part;
        if constexpr (TMA && Part::RUN % 8 == 0) {
            if (!params.maps_usable || key_map(tile.part) < 0)
                return;
            if (safe = Part::STRIDE == 1 && !tile.masked; safe)
                return;
            const Sequence &sequence = rows.item.sequence;
            const int column = min(lane_index() * Part::RUN, KEYS - Part::RUN);
            const Position first = position_of<Part>(tile.origin, column);
            const Position last = position_of<Part>(tile.origin, column + Part::RUN - 1);
            const int token = Part::token(context_of(params, rows.item), first);
            const bool own =
                SEES_SELF && box_is_present<1>(row_span(sequence), 0, token, (Part::RUN - 1) * Part::STRIDE + 1);
            safe = box_is_present<Part::STRIDE>(column_span(sequence), column_tokens(params.call).capacity, token,
                                                Part::RUN) &&
                   (own || (in_hull<Part>(rows.hull(), first) && in_hull<Part>(rows.hull(), last)));
            if (Part::RUN < KEYS)
                safe = __all_sync(ALL_LANES, safe);
        }
    });
    return safe;
}

// Each warp arrives once on `full`.
template <class Layout>
DEVICE void load_cache(char *buffer, Barrier &full, const lc_params &params, const lacuna_tensor &tensor,
                       int map_offset, const RowTable &rows, const Tile &tile, bool gathered, int turn = 0) {
    const u32 to = shared_address(buffer);
    if (!TMA || gathered) {
        gather_cache<Layout>(to, params, tensor, rows, tile, turn);
        return full.arrive_as_warp_after_copies();
    }
    visit_part(tile.part, [&](auto type) {
        typedef decltype(type) Part;
        if constexpr (TMA && Part::RUN % 8 == 0) {
            // The warps take the runs in turn.
            constexpr int RUNS = KEYS / Part::RUN;
            const int warp = thread_index() / 32, run = lane_index() * 4 + warp;
            full.arrive_as_warp_expecting((RUNS + 3 - warp) / 4 * Part::RUN * Layout::ROW_BYTES);
            if (run >= RUNS)
                return;
            const Context c = context_of(params, rows.item);
            const Span &keys = column_span(rows.item.sequence);
            const int column = RUNS == 1 ? 0 : run * Part::RUN;
            const int token = Part::token(c, position_of<Part>(tile.origin, column));
            load_box<Layout, Part::STRIDE>(to, column, params.maps[key_map(tile.part) + map_offset], full, keys.entry,
                                           token + keys.shift, column_head(rows.item, turn));
        }
    });
}
