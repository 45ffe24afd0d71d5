// The producer warpgroup of the Hopper kernel: it takes items, finds their tiles and loads them.
//
// Its four warps walk the same tiles, and each arrives once for every load. A tile goes by TMA if its view allows that
// and all of it is safe to read. Any other is gathered, with zeros for the rows that are not.
//
// Generated for this file: QUERY_MAP and key_map(part), the indices of the tensor maps, or -1. V's follows K's.
#pragma once
#include "templates/hopper.cuh"
#include "templates/operands.cuh"
#include "templates/result.cuh"

// What comes with each buffer of keys. The last two kinds bring no keys.
enum Event : uint8_t { CONTINUES_ITEM, STARTS_ITEM, DRAINS, ENDS_STREAM };

// What went by cp.async and not by TMA, and so needs a fence before wgmma reads it.
enum Gathered : uint8_t { GATHERED_CACHE = 1, GATHERED_QUERIES = 2 };

struct alignas(16) Message {
    Position origin;
    int8_t part;
    bool masked;
    uint8_t gathered;
    Event event;

    DEVICE Tile tile() const { return {origin, part, masked}; }
};

// An item keeps its query tile and its row table until its output, which passes through that tile, is written.
struct Shared {
    char q[Q_STAGES][QueryTile::BYTES], k[STAGES][KeyTile::BYTES], v[STAGES][ValueTile::BYTES];
    Message messages[STAGES];
    RingBarriers<Q_STAGES> q_ring;
    RingBarriers<STAGES> k_ring, v_ring;
    RowTable rows[Q_STAGES];
    bool has_item;
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the generator's count of shared memory is too low");

constexpr int PRODUCER_BARRIER = 8;

// Whether `count` tokens, STRIDE apart, are all present and inside a tensor map of that stride.
template <int STRIDE> DEVICE bool box_is_present(const Span &span, int capacity, int token, int count) {
    int last = token + (count - 1) * STRIDE;
    return holds(span, token) && last < span.end && (STRIDE == 1 || last + span.shift < capacity / STRIDE * STRIDE);
}

class Producer {
  public:
    DEVICE Producer(const lc_params &params, Shared &shared) : params(params), shared(shared) {}

    DEVICE void run() {
        Schedule schedule(params);
        // Each block starts with the item of its own index, and the counter deals out the others.
        for (u32 count = blockIdx.x - gridDim.x; take_item(schedule, gridDim.x + count);) {
            RowTable &rows = shared.rows[q.slot];
            if (LAST_PASS)
                load_queries(rows.item);
            if (threadIdx.x == 0)
                count = atomicAdd((u32 *)params.regions[COUNTER_REGION] + COUNTER_INDEX, 1);
            rows.fill(params, rows.item);
            named_sync(PRODUCER_BARRIER, 128);
            rows.take_hull();
            if (!FIRST_PASS)
                prefetch_running_result(rows);
            send_item(rows);
        }
        drain();
        send_event(ENDS_STREAM);
        commit_copies();
        wait_for_copies<0>();
    }

  private:
    const lc_params &params;
    Shared &shared;
    Ring<Q_STAGES> q;
    Ring<STAGES> k, v;
    // V trails K by one tile, which is the order of their use. This is the row table of the tile whose V is still owed.
    int owed_rows = -1;
    Message owed;
    uint8_t queries_gathered = 0; // until the item's first tile has said so

    // The first warp finds the item of thread 0's index, and puts it in the next row table. False if there is none.
    DEVICE bool take_item(Schedule &schedule, u32 index) {
        if (warp_index() == 0) {
            const bool found = schedule.seek(params, __shfl_sync(ALL_LANES, index, 0));
            if (found)
                shared.q_ring.wait_until_free(q);
            if (threadIdx.x == 0 && found)
                schedule.describe(params, index, shared.rows[q.slot].item);
            if (threadIdx.x == 0)
                shared.has_item = found;
        }
        named_sync(PRODUCER_BARRIER, 128);
        return shared.has_item;
    }

    DEVICE void send_item(const RowTable &rows) {
        Walk walk(rows);
        Event event = STARTS_ITEM;
        for (;; event = CONTINUES_ITEM) {
            Tile tile = {{}, NO_PART, true};
            bool found = walk.next(params, rows, tile);
            if (!found && event == CONTINUES_ITEM)
                break;
            // An item with no keys still has zeros to write in the last pass, or for a split. Other passes drop it.
            if (!found && !LAST_PASS && rows.item.splits == 1)
                return named_sync(PRODUCER_BARRIER, 128); // before the row table is filled again
            if (!LAST_PASS && event == STARTS_ITEM)
                load_queries(rows.item);
            send_tile(rows, tile, event);
        }
        q.advance();
        if (Q_STAGES == 1)
            drain();
    }

    DEVICE void send_tile(const RowTable &rows, const Tile &tile, Event event) {
        const uint8_t gathered = queries_gathered | (goes_by_tma(rows, tile) ? 0 : GATHERED_CACHE);
        const Message message = {tile.origin, (int8_t)tile.part, tile.masked, gathered, event};
        queries_gathered = 0;
        shared.k_ring.wait_until_free(k);
        if (threadIdx.x == 0)
            shared.messages[k.slot] = message;
        load_cache<KeyTile>(shared.k[k.slot], shared.k_ring.full[k.slot], params.call.k, 0, rows, message);
        k.advance();
        send_owed_values();
        owed = message, owed_rows = q.slot;
    }

    DEVICE void send_owed_values() {
        if (owed_rows < 0)
            return;
        shared.v_ring.wait_until_free(v);
        load_cache<ValueTile>(shared.v[v.slot], shared.v_ring.full[v.slot], params.call.v, 1, shared.rows[owed_rows],
                              owed);
        v.advance();
    }

    // Lets the consumers finish their item without the next one's first tile.
    DEVICE void drain() {
        if (owed_rows < 0)
            return;
        send_owed_values();
        owed_rows = -1;
        send_event(DRAINS);
    }

    DEVICE void send_event(Event event) {
        shared.k_ring.wait_until_free(k);
        if (threadIdx.x == 0)
            shared.messages[k.slot].event = event;
        shared.k_ring.full[k.slot].arrive_as_warp();
        k.advance();
    }

    DEVICE void load_queries(const Item &item) {
        const u32 to = shared_address(shared.q[q.slot]);
        Barrier &full = shared.q_ring.full[q.slot];
        if constexpr (QUERY_MAP >= 0) {
            const Span &span = item.sequence.queries;
            constexpr int STRIDE = QUERY_STRIDE ? QUERY_STRIDE : 1;
            if (params.maps_usable && box_is_present<STRIDE>(span, params.call.queries.capacity, item.first, TOKENS)) {
                full.arrive_as_warp_expecting(threadIdx.x == 0 ? TOKENS * PACK * QueryTile::ROW_BYTES : 0);
                if (threadIdx.x == 0) {
                    fence_async_proxy(); // an earlier item's output went through this tile
                    load_box<QueryTile, STRIDE>(to, 0, params.maps[QUERY_MAP], full, span.entry,
                                                item.first + span.shift, item.head);
                }
                return;
            }
        }
        gather_queries(to, params, item);
        queries_gathered = GATHERED_QUERIES;
        full.arrive_as_warp_after_copies();
    }

    // A run of columns is safe to read if the item's ranges hold it, or if its keys are some query's own.
    DEVICE bool goes_by_tma(const RowTable &rows, const Tile &tile) const {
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
                    SEES_SELF && box_is_present<1>(sequence.queries, 0, token, (Part::RUN - 1) * Part::STRIDE + 1);
                safe = box_is_present<Part::STRIDE>(sequence.keys, params.call.keys.capacity, token, Part::RUN) &&
                       (own || (in_hull<Part>(rows.hull(), first) && in_hull<Part>(rows.hull(), last)));
                if (Part::RUN < KEYS)
                    safe = __all_sync(ALL_LANES, safe);
            }
        });
        return safe;
    }

    template <class Layout>
    DEVICE void load_cache(char *buffer, Barrier &full, const lacuna_tensor &tensor, int map_offset,
                           const RowTable &rows, const Message &message) {
        const u32 to = shared_address(buffer);
        if (!TMA || message.gathered & GATHERED_CACHE) {
            gather_cache<Layout>(to, params, tensor, rows, message.tile());
            return full.arrive_as_warp_after_copies();
        }
        visit_part(message.part, [&](auto type) {
            typedef decltype(type) Part;
            if constexpr (TMA && Part::RUN % 8 == 0) {
                // The warps take the runs in turn.
                constexpr int RUNS = KEYS / Part::RUN;
                const int warp = thread_index() / 32, run = lane_index() * 4 + warp;
                full.arrive_as_warp_expecting((RUNS + 3 - warp) / 4 * Part::RUN * Layout::ROW_BYTES);
                if (run >= RUNS)
                    return;
                const Context c = context_of(params, rows.item);
                const Span &keys = rows.item.sequence.keys;
                const int column = RUNS == 1 ? 0 : run * Part::RUN;
                const int token = Part::token(c, position_of<Part>(message.origin, column));
                load_box<Layout, Part::STRIDE>(to, column, params.maps[key_map(message.part) + map_offset], full,
                                               keys.entry, token + keys.shift, c.kv_head);
            }
        });
    }

    // The consumers read an earlier pass's rows straight from global memory, so those should be in L2 by then.
    DEVICE void prefetch_running_result(const RowTable &rows) const {
        NO_UNROLL
        for (int row = thread_index(); row < ROWS; row += 128) {
            if (rows.tokens[row] != NO_ROW)
                RowResult(params, rows.item, rows.tokens[row], row).prefetch();
        }
    }
};
