// Where a sequence's tokens lie in memory. Packed batches, shards, pages and rolling caches are all address maps here.
// Lengths, offsets and page numbers are clamped, so bad data cannot lead outside a tensor.
#pragma once
#include "templates/base/base.cuh"

// The queries, or the keys, that a call holds of one sequence.
struct Span {
    int total;      // the length that the pattern sees
    int begin, end; // the tokens present
    int entry;      // the index along the tensor's batch dimension
    int shift;      // token + shift is the tensor's row
};

struct Sequence {
    int batch;
    Span queries, keys;
};

// The rows in use of a tensor that is neither paged nor rolling, numbered as tokens from 0.
DEVICE Span stored_span(const lacuna_tokens &tokens, int batch) {
    int start = 0, length = tokens.capacity;
    if (tokens.offsets) {
        start = clamp(__ldg(tokens.offsets + batch), 0, tokens.capacity);
        length = clamp(__ldg(tokens.offsets + batch + 1), start, tokens.capacity) - start;
    }
    if (tokens.lengths)
        length = clamp(__ldg(tokens.lengths + batch), 0, length);
    return {length, 0, length, tokens.offsets ? 0 : batch, start};
}

DEVICE Span cached_span(const lacuna_call &call, int batch) {
    const lacuna_pages &pages = call.pages;
    if (!PAGE_SIZE && !ROLLING_CACHE)
        return stored_span(call.keys, batch);
    i64 length = ROLLING_CACHE && call.keys.lengths ? LACUNA_MAX_LENGTH : call.keys.capacity;
    if (call.keys.lengths)
        length = min(length, (i64)__ldg(call.keys.lengths + batch));
    if (PAGE_SIZE && !ROLLING_CACHE && pages.starts) {
        i64 room = ((i64)__ldg(pages.starts + batch + 1) - __ldg(pages.starts + batch)) * PAGE_SIZE;
        int unused = pages.last_lengths ? PAGE_SIZE - clamp(__ldg(pages.last_lengths + batch), 0, PAGE_SIZE) : 0;
        length = min(length, room - unused);
    }
    int end = max(length, 0ll);
    return {end, 0, end, batch, 0};
}

// Renumbers a span's tokens from `first`, as part of a sequence of `total` tokens that ends at `limit`.
DEVICE Span placed(const Span &span, int total, int first, int limit) {
    return {total, first, first + min(span.end, limit - first), span.entry, span.shift - first};
}

DEVICE Sequence sequence_of(const lacuna_call &call, int batch) {
    Span queries = stored_span(call.queries, batch), keys = cached_span(call, batch);
    int q_len = call.queries.total ? call.queries.total : queries.total;
    int k_len = call.keys.total ? call.keys.total : keys.total;
    return {batch, placed(queries, q_len, k_len - q_len + call.queries.first, k_len),
            placed(keys, k_len, call.keys.first, k_len)};
}

DEVICE bool holds(const Span &span, int token) { return token >= span.begin && token < span.end; }

template <int ELEMENT_BYTES> DEVICE char *row_at(const lacuna_tensor &tensor, int entry, int row, int head) {
    i64 index = entry * tensor.batch_stride + row * tensor.token_stride + head * tensor.head_stride;
    return (char *)tensor.data + index * ELEMENT_BYTES;
}

template <int ELEMENT_BYTES> DEVICE char *row_of(const lacuna_tensor &tensor, const Span &span, int token, int head) {
    return row_at<ELEMENT_BYTES>(tensor, span.entry, token + span.shift, head);
}

constexpr int CACHE_ELEMENT_BYTES = FP8_CACHE ? 1 : 2;

// The row of k or v for a token that is present, or null if its page is unmapped.
DEVICE char *cache_row(const lacuna_call &call, const lacuna_tensor &tensor, const Span &keys, int token, int head) {
    u32 row = token + keys.shift, keep = call.rolling_keep;
    if (ROLLING_CACHE && row >= keep)
        row = keep + (row - keep) % (call.keys.capacity - keep);
    if constexpr (PAGE_SIZE == 0) {
        return row_at<CACHE_ELEMENT_BYTES>(tensor, keys.entry, row, head);
    } else {
        const lacuna_pages &pages = call.pages;
        constexpr u32 TOKENS_IN_PAGE = PAGE_SIZE ? PAGE_SIZE : 1;
        i64 start = pages.starts ? max(__ldg(pages.starts + keys.entry), 0) : (i64)keys.entry * pages.stride;
        u32 page = __ldg(pages.table + start + row / TOKENS_IN_PAGE);
        return page < pages.count ? row_at<CACHE_ELEMENT_BYTES>(tensor, page, row % TOKENS_IN_PAGE, head) : nullptr;
    }
}

// A token's place in a tensor, counting through all sequences.
struct Slot {
    int entry, row;
};

DEVICE i64 slot_count(const lacuna_tokens &tokens, int batch) {
    return (i64)tokens.capacity * (tokens.offsets ? 1 : batch);
}

DEVICE Slot slot_at(const lacuna_tokens &tokens, i64 index) {
    return {int(index / tokens.capacity), int(index % tokens.capacity)};
}

// The sequence whose token lies in a slot, or -1 if the slot is padding.
DEVICE int owner_of(const lacuna_tokens &tokens, int batch, Slot slot) {
    int low = slot.entry;
    for (int high = tokens.offsets ? batch : 0; high - low > 1;) {
        int middle = (low + high) / 2;
        (__ldg(tokens.offsets + middle) <= slot.row ? low : high) = middle;
    }
    Span span = stored_span(tokens, low);
    return holds(span, slot.row - span.shift) ? low : -1;
}

// Calls clear(slot), with the whole warp, for each padding slot. `warps` warps of the grid share the work.
template <class Clear>
DEVICE void for_padding(const lacuna_tokens &tokens, int batch, int warp, int warps, Clear clear) {
    if (!tokens.offsets && !tokens.lengths)
        return;
    i64 slots = slot_count(tokens, batch);
    for (i64 first = warp * 32ll; first < slots; first += warps * 32ll) {
        Slot mine = slot_at(tokens, first + lane_index());
        u32 padding = __ballot_sync(ALL_LANES, first + lane_index() < slots && owner_of(tokens, batch, mine) < 0);
        for (; padding; padding &= padding - 1) {
            int lane = __ffs(padding) - 1;
            clear(Slot{__shfl_sync(ALL_LANES, mine.entry, lane), __shfl_sync(ALL_LANES, mine.row, lane)});
        }
    }
}
