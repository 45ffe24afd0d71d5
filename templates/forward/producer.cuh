// The producer warpgroup of the forward kernel on Hopper. Its first operand is the keys, and its second the values.
#pragma once
#include "templates/pass/hopper_items.cuh"
#include "templates/pass/hopper_loads.cuh"

// What comes with each buffer of keys. The last kind brings no keys.
enum Event : u32 { CONTINUES_ITEM, STARTS_ITEM, ENDS_STREAM };

struct alignas(16) Message {
    Position origin;
    u32 word;

    static DEVICE Message of(const Tile &tile, bool gathered, Event event) {
        return {tile.origin, event | gathered << 2 | tile.masked << 3 | (u32)tile.part << 4};
    }
    DEVICE Event event() const { return Event(word & 3); }
    DEVICE bool gathered() const { return word & 4; }
    DEVICE Tile tile() const { return {origin, (int)word >> 4, bool(word & 8)}; }
};

// An item keeps its query tile and its row table until its output, which passes through that tile, is written.
struct Shared {
    char q[Q_STAGES][QueryTile::BYTES], k[STAGES][KeyTile::BYTES], v[STAGES][ValueTile::BYTES];
    Message messages[STAGES];
    RingBarriers<Q_STAGES> q_ring;
    RingBarriers<STAGES> k_ring, v_ring;
    Tables tables;

    DEVICE void init(int consumer_warps) {
        q_ring.init(1, consumer_warps), k_ring.init(1, consumer_warps), v_ring.init(1, consumer_warps);
        tables.init(consumer_warps);
    }
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the generator's count of shared memory is too low");

DEVICE void load_rows(const lc_params &params, Shared &shared) {
    Ring<Q_STAGES> q;
    shared.tables.for_each([&](const RowTable &rows) {
        Barrier &full = shared.q_ring.full[q.slot];
        shared.q_ring.wait_until_free(q);
        if (rows_are_a_box(params, rows.item)) {
            fence_async_proxy(); // an earlier item's output went through this tile
            full.arrive_as_warp_expecting(TOKENS * PACK * QueryTile::ROW_BYTES);
            if (lane_index() == 0)
                load_row_box<QueryTile>(shared.q[q.slot], full, params, rows.item, 0);
        } else {
            gather_queries(shared_address(shared.q[q.slot]), params, rows.item);
            arrive_with_gathered_rows(full);
        }
        q.advance();
    });
}

// An item with no keys has one tile all the same.
template <bool OF_KEYS> DEVICE void load_operand(const lc_params &params, Shared &shared) {
    RingBarriers<STAGES> &ring = OF_KEYS ? shared.k_ring : shared.v_ring;
    Ring<STAGES> at;
    shared.tables.for_each([&](const RowTable &rows) {
        Walk walk(rows);
        Tile tile = {{}, NO_PART, true};
        for (Event event = STARTS_ITEM; walk.next(params, rows, tile) || event == STARTS_ITEM; event = CONTINUES_ITEM) {
            const Route route = route_of(params, rows, tile);
            ring.wait_until_free(at);
            if (OF_KEYS && lane_index() == 0)
                shared.messages[at.slot] = Message::of(tile, route.gathered, event);
            load_columns<Conditional<OF_KEYS, KeyTile, ValueTile>>(
                OF_KEYS ? shared.k[at.slot] : shared.v[at.slot], ring.full[at.slot], params,
                OF_KEYS ? params.call.k : params.call.v, !OF_KEYS, rows, tile, route);
            at.advance();
        }
    });
    if (!OF_KEYS)
        return;
    ring.wait_until_free(at);
    if (lane_index() == 0)
        shared.messages[at.slot].word = ENDS_STREAM;
    ring.full[at.slot].arrive_as_warp();
}
