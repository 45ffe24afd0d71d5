// Finding an item's live tiles, with no stored mask.
//
// Each part's tiles are laid over the hull of the rows' ranges. Thirty-two lanes class 32 tiles at once. Across a gap
// they class runs of 32 tiles, then of 1,024, so the cost follows the live tiles and not the length.
#pragma once
#include "templates/pass/rows.cuh"

struct Tile {
    Position origin;
    int part;    // NO_PART for the one tile of an item that has no keys
    bool masked; // some row does not see some column
};
constexpr int NO_PART = -1;

// Calls f(part) with the part's type, unless there is none.
template <class F> DEVICE void visit_part(int part, F f) {
    if constexpr (PARTS > 0) {
        if (part != NO_PART)
            with_part(part, f);
    }
}

// The most axes that a part has.
DEVICE int most_axes() {
    int axes = 1;
    UNROLL
    for (int p = 0; p < PARTS; p++)
        visit_part(p, [&](auto type) { axes = max(axes, decltype(type)::AXES); });
    return axes;
}

// The grid of a part's tiles along one axis.
template <class Part> struct Axis {
    int low, high, start, extent;
    u32 tiles;

    DEVICE Axis(const Hull &hull, int axis)
        : low(hull.low(Part::RANGE + 2 * axis)), high(hull.high(Part::RANGE + 2 * axis + 1)),
          extent(box_extent<Part>(axis)) {
        start = axis == 0 ? low - (low % Part::ALIGN + Part::ALIGN) % Part::ALIGN : low;
        tiles = high > low ? divide_up(high - start, extent) : 0;
    }
};

template <class Part> DEVICE u32 tile_count(const Hull &hull) {
    u32 count = 1;
    UNROLL
    for (int axis = 0; axis < Part::AXES; axis++)
        count *= Axis<Part>(hull, axis).tiles;
    return count;
}

template <class Part> DEVICE bool in_hull(const Hull &hull, const Position &position) {
    bool inside = true;
    UNROLL
    for (int a = 0; a < Part::AXES; a++) {
        Axis<Part> axis(hull, a);
        inside &= position.at[a] >= axis.low && position.at[a] < axis.high;
    }
    return inside;
}

// Classes the `run` tiles from number `index` on as one rectangle, and says where it starts.
template <class Part> DEVICE Class class_of(const Context &c, const Hull &hull, u32 index, u32 run, Position &origin) {
    Position first = {}, last = {};
    bool in_every_range = true;
    UNROLL
    for (int a = 0; a < Part::AXES; a++) {
        Axis<Part> axis(hull, a);
        int from = origin.at[a] = axis.start + (a + 1 < Part::AXES ? index % axis.tiles : index) * axis.extent;
        int to = from + run * axis.extent;
        index /= axis.tiles;
        first.at[a] = max(from, axis.low), last.at[a] = min(to, axis.high) - 1;
        in_every_range &= from >= hull.high(Part::RANGE + 2 * a) && to <= hull.low(Part::RANGE + 2 * a + 1);
    }
    Class rest = FULL;
    if constexpr (Part::HAS_REST)
        rest = Part::classify(c, hull, first, last);
    return rest == FULL && !in_every_range ? MASKED : rest;
}

// A whole warp walks together. Every warp that walks an item finds the same tiles.
class Walk {
  public:
    DEVICE explicit Walk(const RowTable &rows) {
        if (!SPLIT)
            return;
        u64 total = 0;
        UNROLL
        for (int p = 0; p < PARTS; p++)
            visit_part(p, [&](auto type) { total += tile_count<decltype(type)>(rows.hull()); });
        u32 share = divide_up(total, rows.item.splits);
        to_skip = share * rows.item.split, to_take = share;
    }

    // Returns false when no tile is left.
    DEVICE bool next(const lc_params &params, const RowTable &rows, Tile &tile) {
        if (!has_next(params, rows))
            return false;
        tile = take();
        return true;
    }

    // The two halves of next().
    DEVICE bool has_next(const lc_params &params, const RowTable &rows) {
        while (!live) {
            if (cursor >= stop && part + 1 >= PARTS)
                return false;
            bool opens = cursor >= stop;
            part += opens;
            visit_part(part, [&](auto type) {
                if (opens)
                    open(tile_count<decltype(type)>(rows.hull()));
                search<decltype(type)>(context_of(params, rows.item), rows.hull());
            });
        }
        return true;
    }

    DEVICE Tile take() {
        int lane = __ffs(live) - 1;
        live &= live - 1;
        Tile tile = {{}, PARTS == 1 ? 0 : part, bool(masked >> lane & 1)};
        UNROLL
        for (int axis = 0; axis < 3; axis++) {
            if (axis < most_axes())
                tile.origin.at[axis] = __shfl_sync(ALL_LANES, origin.at[axis], lane);
        }
        return tile;
    }

  private:
    int part = -1;
    u32 cursor = 0, stop = 0;     // the part's tiles that are still to be classed
    u32 live = 0, masked = 0;     // a bit for each lane's tile
    Position origin = {};         // of this lane's tile
    u32 to_skip = 0, to_take = 0; // this split's share of the tiles of all parts

    DEVICE void open(u32 tiles) {
        cursor = SPLIT ? min(to_skip, tiles) : 0;
        stop = SPLIT ? cursor + min(to_take, tiles - cursor) : tiles;
        to_skip -= cursor, to_take -= stop - cursor;
    }

    // Classes tiles until some are live, or the part ends.
    template <class Part> DEVICE void search(const Context &c, const Hull &hull) {
        constexpr bool LEAPS = Part::HAS_REST && Part::AXES == 1;
        for (u32 run = 1; cursor < stop;) {
            u32 index = cursor + lane_index() * run;
            Class mine = index < stop ? class_of<Part>(c, hull, index, min(run, stop - index), origin) : EMPTY;
            u32 found = __ballot_sync(ALL_LANES, mine != EMPTY);
            if (LEAPS && found && run > 1) {
                cursor += (__ffs(found) - 1) * run;
                run /= 32;
                continue;
            }
            cursor += 32 * run;
            if (found) {
                live = found, masked = __ballot_sync(ALL_LANES, mine == MASKED);
                return;
            }
            run = LEAPS ? min(run * 32, 1024u) : 1;
        }
    }
};

template <class Part, int AXIS> DEVICE Bits bits_in_range(const Position &origin, const int (&values)[VALUES]) {
    const int *range = values + Part::RANGE + 2 * AXIS;
    return bits_below<Part, AXIS>(origin, range[1]) & ~bits_below<Part, AXIS>(origin, range[0]);
}

// Those of the `wanted` columns of a tile that a row sees.
template <class Part>
DEVICE Bits visible_columns(const lc_params &params, const RowTable &rows, const Position &origin, int row,
                            Bits wanted) {
    const int token = rows.tokens[row];
    const int(&values)[VALUES] = rows.values[row];
    Bits word = bits_in_range<Part, 0>(origin, values) & (token == NO_ROW ? 0 : wanted);
    if constexpr (Part::AXES > 1)
        word &= bits_in_range<Part, 1>(origin, values);
    if constexpr (Part::AXES > 2)
        word &= bits_in_range<Part, 2>(origin, values);
    if constexpr (Part::HAS_REST) {
        if (word)
            word = Part::word(context_of(params, rows.item, row), token, values, origin, word);
    }
    return word;
}
