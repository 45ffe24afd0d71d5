// The data that templates/pattern/prepare.cuh builds in the workspace before the passes, and how pattern code reads it.
//
// Each sequence has room in proportion to its tokens, even in a packed batch. Bad offsets can make two sequences share
// their room, so every count that is read back is clamped.
#pragma once
#include "templates/pattern/inputs.cuh"

// The rows or the columns of a pass, which are the call's queries or its keys.
template <bool OF_ROWS, bool OF_QUERIES> struct Side {
    static DEVICE const lacuna_tokens &stored(const lacuna_call &call) { return OF_QUERIES ? call.queries : call.keys; }
    static DEVICE int begin(const Context &c) { return OF_ROWS ? c.row_begin : c.column_begin; }

    // A rolling cache may have seen more tokens than there is room for.
    static DEVICE int count(const Context &c) {
        return clamp((OF_ROWS ? c.row_end : c.column_end) - begin(c), 0, stored(c.params.call).capacity);
    }

    // The room of the sequences before this one, in tokens.
    static DEVICE u64 earlier(const Context &c) {
        const lacuna_tokens &tokens = stored(c.params.call);
        return tokens.offsets ? clamp(__ldg(tokens.offsets + c.batch), 0, tokens.capacity)
                              : (u64)c.batch * tokens.capacity;
    }
};

// The tokens at which a condition holds. For every 32 tokens there is a word of bits and the count before it, and after
// those comes the list.
template <int REGION, class TokenSide> struct Compaction {
    typedef TokenSide Tokens;

    static DEVICE int2 *words(const Context &c) {
        return (int2 *)c.params.regions[REGION] + Tokens::earlier(c) + 2 * c.batch;
    }
    static DEVICE int *list(const Context &c) { return (int *)(words(c) + (u32)Tokens::count(c) / 32 + 1); }

    // How many of them come before `token`.
    static DEVICE int rank(const Context &c, int token) {
        u32 index = clamp(token - Tokens::begin(c), 0, Tokens::count(c));
        int2 word = __ldg(words(c) + index / 32);
        return min((u32)word.y + __popc(word.x & ((1u << index % 32) - 1)), index);
    }

    // Past the last one lies LACUNA_MAX_LENGTH.
    static DEVICE int token(const Context &c, int position) {
        u32 count = rank(c, Tokens::begin(c) + Tokens::count(c));
        return (u32)position < count ? __ldg(list(c) + position) : LACUNA_MAX_LENGTH;
    }
};

// The least and the most of a number in cells of 16 tokens, of 256 and of 4,096.
template <int REGION, class TokenSide, int LEAST, int MOST> struct Summary {
    typedef TokenSide Tokens;
    static constexpr int LEVELS = 3, MOST_CELLS = 34;

    static DEVICE int2 *cells(const Context &c, int level) {
        u32 count = Tokens::count(c);
        int2 *first = (int2 *)c.params.regions[REGION] + Tokens::earlier(c) / 8 + 4 * c.batch;
        return first + (level > 0 ? divide_up(count, 16) : 0) + (level > 1 ? divide_up(count, 256) : 0);
    }

    // Bounds it over tokens first to last, from the first level at which they span few cells.
    static DEVICE int2 over(const Context &c, int first, int last) {
        u32 from = first - Tokens::begin(c), to = last - Tokens::begin(c);
        if (from > to || to >= Tokens::count(c))
            return {LEAST, MOST};
        int level = 0;
        for (from /= 16, to /= 16; to - from >= MOST_CELLS; from /= 16, to /= 16)
            if (++level == LEVELS)
                return {LEAST, MOST};
        const int2 *cell = cells(c, level);
        int2 bounds = {MOST, LEAST};
        _Pragma("unroll 2") for (; from <= to; from++) {
            int2 more = __ldg(cell + from);
            bounds = {min(bounds.x, more.x), max(bounds.y, more.y)};
        }
        return bounds;
    }
};

// The rows of a list. ListRows::of(c, token) is a token's row, which ROW_BLOCK tokens share, and ListRows::heads(call)
// the lists that each row has.
template <class Tokens, class ListRows> struct RowSlots : ListRows {
    static DEVICE int first(const Context &c) { return ListRows::of(c, Tokens::begin(c)); }

    static DEVICE u32 count(const Context &c) {
        return Tokens::count(c) ? ListRows::of(c, Tokens::begin(c) + Tokens::count(c) - 1) - first(c) + 1 : 0;
    }

    // The rows of all sequences are numbered in one run, with a little slack between sequences.
    static DEVICE u64 first_slot(const Context &c) { return Tokens::earlier(c) / ListRows::ROW_BLOCK + 2 * c.batch; }

    // Where the rows of one head of a sequence start.
    static DEVICE u64 base(const Context &c, int head) {
        return first_slot(c) * ListRows::heads(c.params.call) + (u64)head * count(c);
    }
};

// Sorted blocks of BLOCK tokens, as a view.
template <u32 BLOCK> struct Blocks {
    const int *blocks;
    u32 count;

    // How many of their tokens come before `token`.
    DEVICE int rank(u32 token) const {
        u32 below = count_below(blocks, count, token / BLOCK);
        bool inside = BLOCK > 1 && below < count && __ldg(blocks + below) == token / BLOCK;
        return below * BLOCK + (inside ? token % BLOCK : 0);
    }

    DEVICE bool has(u32 token) const {
        u32 below = count_below(blocks, count, token / BLOCK);
        return below < count && __ldg(blocks + below) == token / BLOCK;
    }

    // Tokens count from `origin`. Past the last one lies LACUNA_MAX_LENGTH.
    DEVICE int token(u32 position, int origin) const {
        if (position / BLOCK >= count)
            return LACUNA_MAX_LENGTH;
        return min(int(__ldg(blocks + position / BLOCK) * BLOCK + position % BLOCK + origin), LACUNA_MAX_LENGTH);
    }
};

// For each row, a count and then that many blocks of BLOCK tokens, in order.
template <int REGION, class Tokens, class ListRows, int LIST_ENTRIES, int LIST_BLOCK> struct SortedList {
    typedef RowSlots<Tokens, ListRows> Rows;
    static constexpr int ENTRIES = LIST_ENTRIES, BLOCK = LIST_BLOCK;

    static DEVICE int *slot(const Context &c, u32 index, int head) {
        return (int *)c.params.regions[REGION] + (Rows::base(c, head) + index) * (ENTRIES + 1);
    }

    static DEVICE Blocks<BLOCK> of(const Context &c, int row, int head) {
        u32 index = row - Rows::first(c);
        const int *at = slot(c, index, head);
        return {at + 1, index < Rows::count(c) ? min((u32)__ldg(at), (u32)ENTRIES) : 0};
    }

    static DEVICE int rank(const Context &c, int row, int token, int head) { return of(c, row, head).rank(token); }
    static DEVICE int has(const Context &c, int row, int token, int head) { return of(c, row, head).has(token); }
    static DEVICE int token(const Context &c, int row, int position, int head) {
        return of(c, row, head).token(position, 0);
    }
};

// A list of keys for each block of queries, turned around: for each block of keys, the blocks of queries that list it.
// They lie end to end, in order, and positions run through them all.
template <int REGION, class Queries, class ListRows, int ENTRIES, int KEY_BLOCK> struct InverseList {
    typedef SortedList<REGION, Queries, ListRows, ENTRIES, KEY_BLOCK> Forward;
    static constexpr int BLOCK = ListRows::ROW_BLOCK;

    struct KeyRows : ListRows {
        static constexpr int ROW_BLOCK = KEY_BLOCK;
        static DEVICE int of(const Context &c, u32 key) { return key / KEY_BLOCK; }
    };
    typedef RowSlots<Side<true, false>, KeyRows> Rows;

    // Where each row ends among the items.
    static DEVICE u32 *ends(const Context &c, int head) {
        return (u32 *)c.params.regions[REGION + 1] + Rows::base(c, head);
    }
    static DEVICE u32 room(const Context &c) { return Forward::Rows::count(c) * ENTRIES; }

    static DEVICE int *items(const Context &c, int head) {
        return (int *)c.params.regions[REGION + 2] + Forward::Rows::base(c, head) * ENTRIES;
    }

    // The first token of the first block of queries.
    static DEVICE int origin(const Context &c) { return Forward::Rows::first(c) * BLOCK - ListRows::shift(c); }

    // The items before a row.
    static DEVICE u32 start(const Context &c, int row, int head) {
        u32 index = row - Rows::first(c) - 1;
        return index < Rows::count(c) ? min(__ldg(ends(c, head) + index), room(c)) : 0;
    }

    static DEVICE Blocks<BLOCK> of(const Context &c, int row, int head) {
        u32 begin = start(c, row, head);
        return {items(c, head) + begin, max(start(c, row + 1, head), begin) - begin};
    }

    static DEVICE int rank(const Context &c, int row, int token, int head) {
        return start(c, row, head) * BLOCK + of(c, row, head).rank(token - origin(c));
    }

    static DEVICE int has(const Context &c, int row, int token, int head) {
        return of(c, row, head).has(token - origin(c));
    }

    static DEVICE int token(const Context &c, int, int position, int head) {
        return Blocks<BLOCK>{items(c, head), room(c)}.token(position, origin(c));
    }
};
