// What generated pattern code builds on, and what it must define.
//
// A pass walks tiles of rows by columns. Rows are queries and columns are keys, except in a transposed lowering. A view
// maps positions to tokens. A key view has one to three axes, the innermost first, and is increasing along each, so a
// bound on a token is a bound on a position. A tile is a box of positions; its columns run through the box with the
// innermost axis fastest.
//
// All that depends on a row alone is computed once for each item, as that row's VALUES integers. They begin with each
// part's range, and go on with the thresholds and flags that the rest of each part's predicate compares against.
//
// The generator defines, for tiles of TOKENS by KEYS:
//
//   constexpr int RESIDUES       the query view has this many residues, each with its own tiles
//   constexpr int QUERY_STRIDE   s if a tile's tokens are always first + s * index, else 0
//   constexpr int PARTS          possibly 0
//   constexpr int VALUES         at least 1
//   constexpr bool SEES_SELF     every query provably sees its own token
//   constexpr bool HAS_SCORE     some part's score() is not the identity
//   int query_tiles(c)           tiles in a residue, the most over residues and heads; reads no head, residue or first
//   int query_token(c, tile, index)      outside [c.row_begin, c.row_end) if there is no such row; does not read first
//   void row_values(c, token, int (&values)[VALUES])
//   void with_part(part, f)      calls f(PartN{})
//
// and a struct for each part, with these static members:
//
//   constexpr int AXES, BOX0, BOX1, BOX2   a tile's extents; their product is KEYS, and BOX0 is a multiple of 8
//   constexpr int RANGE          along axis a, a row sees only positions from values[RANGE + 2a] up to, but not
//                                including, values[RANGE + 2a + 1]. All lie inside the view and, with one axis, among
//                                the columns present. A row that sees nothing has NO_LOW and NO_HIGH on every axis.
//   constexpr int ALIGN          along the first axis, tiles start at the range's low end rounded down to a multiple
//   constexpr int RUN, STRIDE    each RUN columns of a tile are tokens STRIDE apart; RUN divides BOX0
//   constexpr bool HAS_REST      the range is not the whole predicate
//   int token(c, position)       for a position inside some row's range. With several axes it may lie outside the
//                                columns present, and the rest of the predicate then hides it. Safe at any position.
//   Class classify(c, hull, first, last)   of the rest, over positions first to last inclusive, which lie inside the
//                                ranges' hull; hull.low(i) and hull.high(i) bound values[i] over the item's rows
//   Bits word(c, token, values, origin, Bits live)   `live`, less the columns that the rest hides from this row
//   template <class Real> Real score(c, Real s, row_token, column_token)   the score function plus ln(count), base e
#pragma once
#include "templates/pattern/context.cuh"

struct Position {
    int at[3];
};

enum Class { EMPTY, MASKED, FULL };

constexpr int NO_LOW = 0x7fffffff, NO_HIGH = -0x7fffffff;

// One bit for each column that this thread holds of a row. With four threads to a row, bit b is column column_of(b).
typedef Conditional<(KEYS > 128), u64, u32> Bits;
constexpr int BITS = KEYS / 4;

DEVICE int column_of(int bit) { return bit / 2 * 8 + threadIdx.x % 4 * 2 + bit % 2; }

// The bits of the columns before `column`, which is from 0 to KEYS.
DEVICE Bits bits_before(int column) {
    const u32 past = column + 6 - threadIdx.x % 4 * 2, count = past / 8 + (past + 1) / 8;
    Bits later; // unlike that of C++, this shift may be by the whole width
    if constexpr (sizeof(Bits) == 8)
        asm("shl.b64 %0, -1, %1;" : "=l"(*(u64 *)&later) : "r"(count));
    else
        asm("shl.b32 %0, -1, %1;" : "=r"(*(u32 *)&later) : "r"(count));
    return ~later;
}

template <class Part> DEVICE constexpr int box_extent(int axis) {
    return axis == 0 ? Part::BOX0 : axis == 1 ? Part::BOX1 : Part::BOX2;
}

template <class Part> DEVICE Position position_of(const Position &origin, int column) {
    if (Part::AXES == 1)
        return {origin.at[0] + column, 0, 0};
    unsigned c = column;
    return {origin.at[0] + int(c % Part::BOX0), origin.at[1] + int(c / Part::BOX0 % Part::BOX1),
            origin.at[2] + int(c / (Part::BOX0 * Part::BOX1))};
}

// The bits of the columns whose position along AXIS is below `bound`: one period of the box, repeated by a product.
template <class Part, int AXIS> DEVICE Bits bits_below(const Position &origin, int bound) {
    constexpr int EXTENT = box_extent<Part>(AXIS);
    constexpr int STEP = AXIS == 0 ? 1 : AXIS == 1 ? Part::BOX0 : Part::BOX0 * Part::BOX1;
    Bits repeat = 0;
    UNROLL
    for (int bit = 0; bit < BITS; bit += STEP * EXTENT / 4)
        repeat |= Bits(1) << bit;
    int from = origin.at[AXIS];
    return bits_before((min(max(bound, from), from + EXTENT) - from) * STEP) * repeat;
}

// The bits of the columns whose position along AXIS, modulo PERIOD, is below `bound`.
template <class Part, int AXIS, int PERIOD> DEVICE Bits bits_below_each(const Position &origin, int bound) {
    int from = origin.at[AXIS], start = from - (from % PERIOD + PERIOD) % PERIOD;
    Bits bits = 0;
    UNROLL
    for (int step = 0; step < box_extent<Part>(AXIS) + PERIOD - 1; step += PERIOD)
        bits |= bits_below<Part, AXIS>(origin, start + step + clamp(bound, 0, PERIOD)) &
                ~bits_below<Part, AXIS>(origin, start + step);
    return bits;
}

// The bits of `live` at whose position test(position) holds.
template <class Part, class Test> DEVICE Bits bits_where(const Position &origin, Bits live, Test test) {
    Bits kept = 0;
    for (; live; live &= live - 1) {
        const int bit = __ffsll(live) - 1;
        kept |= Bits(test(position_of<Part>(origin, column_of(bit)))) << bit;
    }
    return kept;
}

// The same for a test that is alike over each aligned BLOCK of positions, on a view with one axis.
template <class Part, int BLOCK, class Test>
DEVICE Bits bits_where_blocks(const Position &origin, Bits live, Test test) {
    Bits kept = 0;
    while (live) {
        const Position position = position_of<Part>(origin, column_of(__ffsll(live) - 1));
        const int into_block = (position.at[0] % BLOCK + BLOCK) % BLOCK;
        const Bits block = live & bits_below<Part, 0>(origin, position.at[0] - into_block + BLOCK);
        kept |= test(position) ? block : 0;
        live &= ~block;
    }
    return kept;
}
