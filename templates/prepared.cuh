// The data that templates/prepare.cuh builds in the workspace before the passes, and how pattern code reads it.
//
// Each sequence has room in proportion to its tokens, even in a packed batch. Bad offsets can make two sequences share
// their room, so every count that is read back is clamped.
#pragma once
#include "templates/inputs.cuh"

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

// For each row, a count and then that many blocks of BLOCK columns, in order. Rows::of(c, token) is a token's row,
// which ROW_BLOCK tokens share, and Rows::heads(call) the lists that each row has.
template <int REGION, class TokenSide, class ListRows, int LIST_ENTRIES, int LIST_BLOCK> struct SortedList {
    typedef TokenSide Tokens;
    typedef ListRows Rows;
    static constexpr int ENTRIES = LIST_ENTRIES;
    static constexpr u32 BLOCK = LIST_BLOCK;

    static DEVICE int first_row(const Context &c) { return Rows::of(c, Tokens::begin(c)); }

    static DEVICE u32 row_count(const Context &c) {
        return Tokens::count(c) ? Rows::of(c, Tokens::begin(c) + Tokens::count(c) - 1) - first_row(c) + 1 : 0;
    }

    // The rows of all sequences are numbered in one run, with a little slack between sequences.
    static DEVICE u64 first_slot(const Context &c) { return Tokens::earlier(c) / Rows::ROW_BLOCK + 2 * c.batch; }

    static DEVICE int *slot(const Context &c, u32 index, int head) {
        return (int *)c.params.regions[REGION] +
               ((first_slot(c) + index) * Rows::heads(c.params.call) + head) * (ENTRIES + 1);
    }

    struct Entries {
        const int *blocks;
        u32 count;
    };

    static DEVICE Entries entries(const Context &c, int row, int head) {
        u32 index = row - first_row(c);
        const int *at = slot(c, index, head);
        return {at + 1, index < row_count(c) ? min((u32)__ldg(at), (u32)ENTRIES) : 0};
    }

    // How many of the row's columns come before `token`.
    static DEVICE int rank(const Context &c, int row, u32 token, int head) {
        Entries e = entries(c, row, head);
        u32 below = count_below(e.blocks, e.count, token / BLOCK);
        bool inside = BLOCK > 1 && below < e.count && __ldg(e.blocks + below) == token / BLOCK;
        return below * BLOCK + (inside ? token % BLOCK : 0);
    }

    static DEVICE int has(const Context &c, int row, u32 token, int head) {
        Entries e = entries(c, row, head);
        u32 below = count_below(e.blocks, e.count, token / BLOCK);
        return below < e.count && __ldg(e.blocks + below) == token / BLOCK;
    }

    // Past the row's last column lies LACUNA_MAX_LENGTH.
    static DEVICE int token(const Context &c, int row, u32 position, int head) {
        Entries e = entries(c, row, head);
        if (position / BLOCK >= e.count)
            return LACUNA_MAX_LENGTH;
        return min(__ldg(e.blocks + position / BLOCK) * BLOCK + position % BLOCK, (u32)LACUNA_MAX_LENGTH);
    }
};
