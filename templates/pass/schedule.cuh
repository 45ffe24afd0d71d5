// A pass's work items, counted on the device, so that lengths and mask data can change inside a graph.
//
// An item is a tile of TOKENS queries times PACK heads, or one split of such a tile's keys. With SPLIT, the device
// deals out SPLIT items for each multiprocessor, to each sequence in proportion to its keys, of which at most REACH
// count.
//
// If the pass is TRANSPOSED, read keys for queries and queries for keys. With HEAD_LOOP an item stands for a whole
// group of heads, which its kernel takes in turn.
#pragma once
#include "templates/base/sequence.cuh"
#include "templates/pattern/arithmetic.cuh"
#include "templates/pattern/pattern.cuh"

constexpr int ITEM_HEADS = HEAD_LOOP ? HEAD_RATIO : PACK;

DEVICE const Span &row_span(const Sequence &s) { return TRANSPOSED ? s.keys : s.queries; }
DEVICE const Span &column_span(const Sequence &s) { return TRANSPOSED ? s.queries : s.keys; }
DEVICE const lacuna_tokens &row_tokens(const lacuna_call &call) { return TRANSPOSED ? call.keys : call.queries; }
DEVICE const lacuna_tokens &column_tokens(const lacuna_call &call) { return TRANSPOSED ? call.queries : call.keys; }

struct Item {
    Sequence sequence;
    int head, residue, tile, first; // the first row's head and token
    u32 split, splits;
    u32 partial; // with several splits: where this one's result goes; an item's splits are neighbours
};

DEVICE Context context_of(const lc_params &params, const Sequence &s, int head = 0, int residue = 0, int first = 0) {
    const Span &rows = row_span(s), &columns = column_span(s);
    return {params,   s.batch,       s.queries.total, s.keys.total, rows.begin,
            rows.end, columns.begin, columns.end,     head,         int((u32)head / HEAD_RATIO),
            residue,  first};
}

DEVICE Context context_of(const lc_params &params, const Item &item, int row = 0) {
    return context_of(params, item.sequence, item.head + (u32)row % PACK, item.residue, item.first);
}

// The head of a row's own tensors.
DEVICE int row_head(const Item &item, u32 row) {
    return TRANSPOSED ? (u32)item.head / HEAD_RATIO : item.head + row % PACK;
}

// Finds items by their index. A whole warp calls it, with indices that never fall.
class Schedule {
  public:
    DEVICE explicit Schedule(const lc_params &params) {
        if (!SPLIT)
            return;
        float work = 0;
        NO_UNROLL
        for (int b = lane_index(); b < params.call.batch; b += 32) {
            Sequence sequence = sequence_of(params.call, b);
            work += (float)whole_items(params, sequence) * keys_in_reach(sequence);
        }
        UNROLL
        for (int step = 1; step < 32; step *= 2)
            work += __shfl_xor_sync(ALL_LANES, work, step);
        // The margin lets an exact quotient survive rounding, and is too small to deal out one item more than fits.
        splits_per_key = (params.sm_count * SPLIT + 0.5f) / work;
    }

    // Returns false past the last item.
    DEVICE bool seek(const lc_params &params, u32 index) {
        while (index >= end_index)
            if (!advance(params, index))
                return false;
        return true;
    }

    // Follows seek(), on any lanes.
    DEVICE void describe(const lc_params &params, u32 index, Item &item) const {
        item.sequence = sequence_of(params.call, batch);
        item.splits = splits_of(item.sequence);
        item.partial = end_partial - (end_index - index);
        u32 tiles = query_tiles(context_of(params, item.sequence));
        const Span &rows = row_span(item.sequence);
        index -= end_index - tiles * residues_of(rows) * (params.call.heads / (u32)ITEM_HEADS) * item.splits;

        // Items that share keys are neighbours, for the L2 cache, and late tiles, which tend to be long, come first.
        auto take = [&](u32 count) {
            u32 digit = index % count;
            index /= count;
            return digit;
        };
        item.split = take(item.splits);
        u32 pack = take(HEAD_RATIO / ITEM_HEADS);
        bool near = params.call.kv_heads % (u32)NEAR_HEADS == 0;
        u32 kv_head = near ? take(NEAR_HEADS) : 0;
        item.tile = TRANSPOSED ? take(tiles) : tiles - 1 - take(tiles); // of the keys, the early ones are long
        item.residue = take(residues_of(rows));
        if (RESIDUES_FOLLOW_ROWS)
            item.residue = lc_floor_mod(rows.begin + item.residue, RESIDUES);
        kv_head += index * (near ? NEAR_HEADS : 1);
        item.head = kv_head * HEAD_RATIO + pack * PACK;
        item.first = query_token(context_of(params, item.sequence, item.head, item.residue), item.tile, 0);
    }

  private:
    int batch = -1;                     // the sequence at hand
    u32 end_index = 0, end_partial = 0; // the items, and the split items, up to its end
    float splits_per_key = 0;

    // A few rows, as in decoding, fill only a few of a stride's residues.
    static constexpr bool RESIDUES_FOLLOW_ROWS = RESIDUES > 1 && QUERY_STRIDE == RESIDUES;
    static DEVICE u32 residues_of(const Span &rows) {
        return RESIDUES_FOLLOW_ROWS ? min(rows.end - rows.begin, RESIDUES) : RESIDUES;
    }

    static DEVICE u32 whole_items(const lc_params &params, const Sequence &sequence) {
        int queries = row_span(sequence).end - row_span(sequence).begin;
        if (queries < LEAST_QUERIES || queries > MOST_QUERIES)
            return 0;
        return query_tiles(context_of(params, sequence)) * residues_of(row_span(sequence)) *
               (params.call.heads / (u32)ITEM_HEADS);
    }

    static DEVICE int keys_in_reach(const Sequence &s) {
        return clamp(column_span(s).end - column_span(s).begin, 1, REACH);
    }

    DEVICE u32 splits_of(const Sequence &sequence) const {
        int keys = keys_in_reach(sequence);
        return SPLIT ? max(min(__float2uint_rz(splits_per_key * keys), divide_up(keys, KEYS)), 1u) : 1;
    }

    // Moves to the sequence that holds `index`, or by 32 sequences towards it.
    DEVICE bool advance(const lc_params &params, u32 index) {
        if (batch + 1 >= params.call.batch)
            return false;
        u32 items = 0, splits = 1;
        if (int mine = batch + 1 + lane_index(); mine < params.call.batch) {
            Sequence sequence = sequence_of(params.call, mine);
            splits = splits_of(sequence);
            items = whole_items(params, sequence) * splits;
        }
        u32 end = end_index + warp_prefix_sum(items);
        int lane = __ffs(__ballot_sync(ALL_LANES, index < end) | 1u << 31) - 1;
        batch += 1 + lane;
        end_index = __shfl_sync(ALL_LANES, end, lane);
        if (SPLIT)
            end_partial += __shfl_sync(ALL_LANES, warp_prefix_sum(splits > 1 ? items : 0), lane);
        return true;
    }
};
