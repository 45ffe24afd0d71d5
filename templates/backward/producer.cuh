// The producer warpgroup of the backward kernel on Hopper.
#pragma once
#include "templates/backward/operands.cuh"
#include "templates/pass/hopper_items.cuh"
#include "templates/pass/hopper_loads.cuh"

// What comes with each buffer of columns.
struct alignas(16) Message {
    Visit visit;
    bool gathered;
    bool ends_item;
    bool ends_stream; // it brings no columns
};

// An item's row table outlives its operands, so that the next item's can arrive while its gradients are written.
struct Shared {
    OperandPair<ROWS> row_operands[Q_STAGES];
    OperandPair<KEYS> columns[STAGES];
    // Twice, so that one barrier for each tile is enough.
    char exchange[2][FUSED ? EXCHANGED_TILES : 1][FUSED ? ExchangeTile::BYTES : 16];
    ColumnNotes notes[STAGES];
    Message messages[STAGES];
    RingBarriers<Q_STAGES> row_ring;
    RingBarriers<STAGES> column_ring;
    Tables tables;

    DEVICE void init(int consumer_warps) {
        row_ring.init(1, consumer_warps), column_ring.init(2, consumer_warps), tables.init(consumer_warps);
    }
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the generator's count of shared memory is too low");

DEVICE bool rows_go_by_tma(const lc_params &params, const RowTable &rows) {
    if (!rows_are_a_box(params, rows.item))
        return false;
    bool safe = true;
    NO_UNROLL
    for (int r = lane_index(); r < ROWS; r += 32)
        safe &= sees_anything(rows, r);
    return __all_sync(ALL_LANES, safe);
}

DEVICE void load_rows(const lc_params &params, Shared &shared) {
    Ring<Q_STAGES> row;
    shared.tables.for_each([&](const RowTable &rows) {
        OperandPair<ROWS> &to = shared.row_operands[row.slot];
        Barrier &full = shared.row_ring.full[row.slot];
        const bool by_tma = rows_go_by_tma(params, rows);
        shared.row_ring.wait_until_free(row);
        if (by_tma) {
            full.arrive_as_warp_expecting(FirstRows::BYTES + SecondRows::BYTES);
            if (lane_index() == 0) {
                load_row_box<FirstRows>(to.first, full, params, rows.item, 0);
                load_row_box<SecondRows>(to.second, full, params, rows.item, 1);
            }
        } else {
            gather_row_operands(to, params, rows);
            arrive_with_gathered_rows(full);
        }
        row.advance();
    });
}

// The first operand's warp also sends the message, and the second's the notes.
template <bool FIRST>
DEVICE void send_columns(const lc_params &params, Shared &shared, const Ring<STAGES> &at, const RowTable &rows,
                         const Visit &visit, bool ends_item) {
    const Route route = route_of(params, rows, visit.tile);
    OperandPair<KEYS> &to = shared.columns[at.slot];
    Barrier &full = shared.column_ring.full[at.slot];
    shared.column_ring.wait_until_free(at);
    if (FIRST && lane_index() == 0)
        shared.messages[at.slot] = {visit, route.gathered, ends_item, false};
    if (!FIRST && HAS_NOTES) {
        gather_notes(shared.notes[at.slot], params, rows, visit);
        full.include_copies();
    }
    load_columns<Conditional<FIRST, FirstColumns, SecondColumns>>(FIRST ? to.first : to.second, full, params,
                                                                  FIRST ? first_of(params.call, !TRANSPOSED)
                                                                        : second_of(params.call, !TRANSPOSED),
                                                                  !FIRST, rows, visit.tile, route, visit.turn);
}

// An item with no tiles has one visit all the same.
template <bool FIRST> DEVICE void load_operand(const lc_params &params, Shared &shared) {
    Ring<STAGES> at;
    shared.tables.for_each([&](const RowTable &rows) {
        Walk walk(rows);
        Visit visit = {{{}, NO_PART, true}, HEAD_TURNS - 1};
        // The walk looks ahead, to tell which visit is the last. Its first round has nothing to send.
        for (bool started = false;; started = true) {
            const bool stays = HEAD_LOOP && visit.turn + 1 < HEAD_TURNS, more = stays || walk.has_next(params, rows);
            if (started || !more) {
                send_columns<FIRST>(params, shared, at, rows, visit, !more);
                at.advance();
            }
            if (!more)
                break;
            visit = stays ? Visit{visit.tile, visit.turn + 1} : Visit{walk.take(), 0};
        }
    });
    shared.column_ring.wait_until_free(at);
    if (FIRST && lane_index() == 0)
        shared.messages[at.slot].ends_stream = true;
    shared.column_ring.full[at.slot].arrive_as_warp();
}
