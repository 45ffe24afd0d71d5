// The producer warpgroup of the forward kernel on Hopper: it takes items, finds their tiles and loads them.
#pragma once
#include "templates/pass/hopper_loads.cuh"

// What comes with each buffer of keys. The last two kinds bring no keys.
enum Event : u32 { CONTINUES_ITEM, STARTS_ITEM, DRAINS, ENDS_STREAM };

// What went by cp.async and not by TMA, and so needs a fence before wgmma reads it.
enum Gathered : u32 { GATHERED_CACHE = 4, GATHERED_QUERIES = 8 };

struct alignas(16) Message {
    Position origin;
    u32 word;

    static DEVICE Message of(const Tile &tile, u32 gathered, Event event) {
        return {tile.origin, event | gathered | tile.masked << 4 | (u32)tile.part << 5};
    }
    DEVICE Event event() const { return Event(word & 3); }
    DEVICE u32 gathered() const { return word & (GATHERED_CACHE | GATHERED_QUERIES); }
    DEVICE Tile tile() const { return {origin, (int)word >> 5, bool(word & 16)}; }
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

class Producer {
  public:
    DEVICE Producer(const lc_params &params, Shared &shared) : params(params), shared(shared) {}

    DEVICE void run() {
        Schedule schedule(params);
        // Each block starts with the item of its own index, and the counter deals out the others.
        for (u32 count = blockIdx.x - gridDim.x;
             take_item(params, schedule, gridDim.x + count, shared.q_ring, q, shared.rows, shared.has_item);) {
            RowTable &rows = shared.rows[q.slot];
            if (LAST_PASS)
                load_queries(rows.item);
            if (threadIdx.x == 0)
                count =
                    XX & 1 ? count + gridDim.x : atomicAdd((u32 *)params.regions[COUNTER_REGION] + COUNTER_INDEX, 1);
            rows.fill(params, rows.item);
            named_sync(PRODUCER_BARRIER, 128);
            rows.take_hull();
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
    u32 queries_gathered = 0; // until the item's first tile has said so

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
        const u32 gathered = queries_gathered | (goes_by_tma(params, rows, tile) ? 0 : GATHERED_CACHE);
        const Message message = Message::of(tile, gathered, event);
        queries_gathered = 0;
        shared.k_ring.wait_until_free(k);
        if (threadIdx.x == 0)
            shared.messages[k.slot] = message;
        load_cache<KeyTile>(shared.k[k.slot], shared.k_ring.full[k.slot], params, params.call.k, 0, rows, tile,
                            gathered & GATHERED_CACHE);
        k.advance();
        send_owed_values();
        owed = message, owed_rows = q.slot;
    }

    DEVICE void send_owed_values() {
        if (owed_rows < 0)
            return;
        shared.v_ring.wait_until_free(v);
        load_cache<ValueTile>(shared.v[v.slot], shared.v_ring.full[v.slot], params, params.call.v, 1,
                              shared.rows[owed_rows], owed.tile(), owed.gathered() & GATHERED_CACHE);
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
            shared.messages[k.slot].word = event;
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
};
