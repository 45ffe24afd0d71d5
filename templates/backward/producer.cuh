// The producer warpgroup of the backward kernel on Hopper: it takes items, finds their tiles and loads them.
#pragma once
#include "templates/backward/operands.cuh"
#include "templates/pass/hopper_loads.cuh"

// What comes with each buffer of columns.
struct alignas(16) Message {
    Visit visit;
    bool gathered; // something went by cp.async, and so needs a fence before wgmma reads it
    bool ends_item;
    bool ends_stream; // it brings no columns
};

// An item's row table outlives its operands, so that the next item's can arrive while its gradients are written.
constexpr int TABLES = Q_STAGES + 1;
// Each loading warp arrives for both operands, and for the notes.
constexpr int COLUMN_LOADS = HAS_NOTES ? 3 : 2;

struct Shared {
    OperandPair<ROWS> row_operands[Q_STAGES];
    OperandPair<KEYS> columns[STAGES];
    // Twice, so that one barrier for each tile is enough.
    char exchange[2][FUSED ? EXCHANGED_TILES : 1][FUSED ? ExchangeTile::BYTES : 16];
    ColumnNotes notes[STAGES];
    Message messages[STAGES];
    RingBarriers<Q_STAGES> row_ring;
    RingBarriers<STAGES> column_ring;
    RingBarriers<TABLES> table_ring; // a table is full once its item's first columns are
    RowTable tables[TABLES];
    bool has_item;
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the generator's count of shared memory is too low");

// The place of a block's item number `item` in a ring that advances once for each item. One count takes fewer registers
// than two rings.
template <int SLOTS> DEVICE Ring<SLOTS> ring_at(u32 item) { return {item % SLOTS, item / SLOTS % 2}; }

class Producer {
  public:
    DEVICE Producer(const lc_params &params, Shared &shared) : params(params), shared(shared) {}

    DEVICE void run() {
        Schedule schedule(params);
        // Each block starts with the item of its own index, and the counter deals out the others.
        u32 count = blockIdx.x - gridDim.x;
        while (take_item(params, schedule, gridDim.x + count, shared.table_ring, ring_at<TABLES>(sent), shared.tables,
                         shared.has_item)) {
            RowTable &rows = shared.tables[sent % TABLES];
            if (threadIdx.x == 0)
                count =
                    XX & 1 ? count + gridDim.x : atomicAdd((u32 *)params.regions[COUNTER_REGION] + COUNTER_INDEX, 1);
            rows.fill(params, rows.item);
            named_sync(PRODUCER_BARRIER, 128);
            rows.take_hull();
            send_item(rows);
        }
        shared.column_ring.wait_until_free(column);
        if (threadIdx.x == 0)
            shared.messages[column.slot].ends_stream = true;
        for (int i = 0; i < COLUMN_LOADS; i++)
            shared.column_ring.full[column.slot].arrive_as_warp();
        commit_copies();
        wait_for_copies<0>();
    }

  private:
    const lc_params &params;
    Shared &shared;
    u32 sent = 0; // items
    Ring<STAGES> column;

    DEVICE void send_item(const RowTable &rows) {
        Walk walk(rows);
        Visit visit = {{{}, NO_PART, true}, HEAD_TURNS - 1};
        // The walk looks ahead, to tell which visit is the last. Its first round has nothing to send.
        for (int round = 0;; round++) {
            const bool stays = HEAD_LOOP && visit.turn + 1 < HEAD_TURNS, more = stays || walk.has_next(params, rows);
            // An item with no tiles still has zeros to write in the last pass, or for a split. Other passes drop it.
            if (round == 0 && !more && !LAST_PASS && rows.item.splits == 1)
                return named_sync(PRODUCER_BARRIER, 128); // before the row table is filled again
            if (round > 0 || !more) {
                const bool gathers_rows = round <= 1 && !rows_go_by_tma(rows);
                send_columns(rows, visit, gathers_rows, !more);
                if (round <= 1)
                    send_rows(rows, gathers_rows); // their buffer comes free later than that of the columns
            }
            if (!more)
                break;
            visit = stays ? Visit{visit.tile, visit.turn + 1} : Visit{walk.take(), 0};
        }
        sent++;
    }

    DEVICE void send_columns(const RowTable &rows, const Visit &visit, bool gathers_rows, bool ends_item) {
        const bool gathered = !goes_by_tma(params, rows, visit.tile);
        Barrier &full = shared.column_ring.full[column.slot];
        shared.column_ring.wait_until_free(column);
        if (threadIdx.x == 0)
            shared.messages[column.slot] = {visit, gathered || gathers_rows, ends_item, false};
        OperandPair<KEYS> &to = shared.columns[column.slot];
        load_cache<FirstColumns>(to.first, full, params, first_of(params.call, !TRANSPOSED), 0, rows, visit.tile,
                                 gathered, visit.turn);
        load_cache<SecondColumns>(to.second, full, params, second_of(params.call, !TRANSPOSED), 1, rows, visit.tile,
                                  gathered, visit.turn);
        if (HAS_NOTES) {
            gather_notes(shared.notes[column.slot], params, rows, visit);
            full.arrive_as_warp_after_copies();
        }
        column.advance();
    }

    static constexpr int ROW_STRIDE = QUERY_STRIDE ? QUERY_STRIDE : 1;

    DEVICE bool rows_go_by_tma(const RowTable &rows) const {
        if (QUERY_MAP < 0 || !params.maps_usable)
            return false;
        bool safe = box_is_present<ROW_STRIDE>(row_span(rows.item.sequence), row_tokens(params.call).capacity,
                                               rows.item.first, TOKENS);
        NO_UNROLL
        for (int r = lane_index(); r < ROWS; r += 32)
            safe &= sees_anything(rows, r);
        return __all_sync(ALL_LANES, safe);
    }

    DEVICE void send_rows(const RowTable &rows, bool gathered) {
        const Ring<Q_STAGES> row = ring_at<Q_STAGES>(sent);
        OperandPair<ROWS> &to = shared.row_operands[row.slot];
        Barrier &full = shared.row_ring.full[row.slot];
        shared.row_ring.wait_until_free(row);
        if (QUERY_MAP < 0 || gathered) {
            gather_row_operands(to, params, rows);
            return full.arrive_as_warp_after_copies();
        }
        full.arrive_as_warp_expecting(threadIdx.x == 0 ? FirstRows::BYTES + SecondRows::BYTES : 0);
        if (threadIdx.x == 0) {
            const lc_tensor_map *maps = params.maps + max(QUERY_MAP, 0);
            const Slot slot = slot_of(row_span(rows.item.sequence), rows.item.first);
            const int head = row_head(rows.item, 0);
            load_box<FirstRows, ROW_STRIDE>(shared_address(to.first), 0, maps[0], full, slot.entry, slot.row, head);
            load_box<SecondRows, ROW_STRIDE>(shared_address(to.second), 0, maps[1], full, slot.entry, slot.row, head);
        }
    }
};
