// One pass of attention on Hopper: persistent blocks, each with a producer warpgroup and one to three consumers.
//
// The consumers see one unbroken stream of tiles. Each step starts this tile's scores and the previous tile's values,
// and takes the softmax while the second product runs. An item's output is written after the next item's first step.
//
// Generated for this file: multiply_scores and multiply_values, one wgmma each.
#include "templates/base/portable.cuh"
#include "templates/forward/output.cuh"
#include "templates/forward/producer.cuh"

constexpr int GROUPS = ROWS / 64;
constexpr int TURN_BARRIERS = 1, GROUP_BARRIERS = 4;

typedef StripMask<KEYS / 2> Mask;

// An item whose last scores are taken.
struct Finished {
    Softmax softmax;
    Earlier earlier;
    u32 table, q; // its slots
};

class Consumer {
  public:
    DEVICE Consumer(const lc_params &params, Shared &shared)
        : params(params), shared(shared), group(warp_index() / 4 - 1) {}

    DEVICE void run() {
        if (group == GROUPS - 1)
            pass_turn();
        for (next_message(); message.event() != ENDS_STREAM;) {
            start_item();
            start_scores();
            const Mask mask = mask_of_tile();
            products_wait<0>();
            finish_scores(mask).finish(weights);
            run_until_drained();
            if (Q_STAGES > 1)
                break; // only the stream's end drains it
        }
        if (group == 0)
            take_turn(); // leaves no arrival pending
    }

  private:
    const lc_params &params;
    Shared &shared;
    const int group;
    Ring<TABLES> table;
    Ring<Q_STAGES> q;
    Ring<STAGES> k, v;
    Message message;
    bool values_gathered;
    float s[KEYS / 2];
    u32 weights[KEYS / 4];
    u32 held[DIM / 4]; // the queries, with HELD_QUERIES
    Accumulator o;
    Softmax softmax;
    Earlier earlier;

    static DEVICE int strip_row() { return (threadIdx.x - 128) / 32 * 16; }

    DEVICE const RowTable &rows() const { return shared.tables.rows[table.slot]; }

    DEVICE void run_until_drained() {
        for (;;) {
            bool accumulates = false;
            for (; next_message().event() == CONTINUES_ITEM; accumulates = true) {
                step(accumulates);
                softmax.rescale(o);
            }
            const Finished finished = {softmax, earlier, table.slot, q.slot};
            KeptRow(params, rows(), strip_row()).result.prefetch(earlier);
            table.advance(), q.advance();
            if (Q_STAGES == 1 || message.event() == ENDS_STREAM) {
                start_values(accumulates);
                finish_values();
                return finish_item(finished);
            }
            start_item();
            step(accumulates);
            finish_item(finished);
        }
    }

    DEVICE void step(bool accumulates) {
        take_turn();
        start_scores();
        start_values(accumulates);
        pass_turn();
        const Mask mask = mask_of_tile();
        products_wait<1>();
        Weighing weighing = finish_scores(mask);
        // Within a basic block ptxas lifts the wait for the values above the softmax, and the two no longer overlap.
        // Waiting again on a barrier that has passed ends the block.
        pin(s);
        shared.v_ring.wait_until_full(v);
        finish_values();
        weighing.finish(weights);
    }

    DEVICE const Message &next_message() {
        shared.k_ring.wait_until_full(k);
        return message = shared.messages[k.slot];
    }

    DEVICE void release_keys() {
        shared.k_ring.free[k.slot].arrive_as_warp();
        k.advance();
    }

    DEVICE void start_item() {
        shared.q_ring.wait_until_full(q);
        softmax.reset();
        earlier = KeptRow(params, rows(), strip_row()).earlier();
        UNROLL
        for (int i = 0; HELD_QUERIES && i < DIM / 16; i++) {
            const Fragment a = load_left<QueryTile>(shared_address(shared.q[q.slot]), strip_row(), i);
            UNROLL
            for (int j = 0; j < 4; j++)
                held[4 * i + j] = a.r[j];
        }
    }

    DEVICE auto query_step(const Operand<QueryTile, false> &queries, int i) const {
        if constexpr (HELD_QUERIES)
            return held + 4 * i;
        else
            return queries.step(i);
    }

    DEVICE void start_scores() {
        if (message.gathered())
            fence_async_proxy();
        const Operand<QueryTile, false> queries(shared_address(shared.q[q.slot]) + group * 64 * QueryTile::SWIZZLE);
        const Operand<KeyTile, false> keys(shared_address(shared.k[k.slot]));
        if (HELD_QUERIES)
            pin(held);
        products_begin();
        UNROLL
        for (int i = 0; i < DIM / 16; i++)
            multiply_scores(s, query_step(queries, i), keys.step(i), i > 0);
        products_commit();
    }

    DEVICE Mask mask_of_tile() const { return {params, rows(), message.tile(), {strip_row(), 0}}; }

    DEVICE Weighing<KEYS / 2> finish_scores(const Mask &mask) {
        pin(s);
        release_keys();
        values_gathered = message.gathered();
        return {s, softmax, params, rows(), message.tile(), {strip_row(), 0}, mask};
    }

    DEVICE void start_values(bool accumulates) {
        shared.v_ring.wait_until_full(v);
        if (values_gathered)
            fence_async_proxy();
        const Operand<ValueTile, true> values(shared_address(shared.v[v.slot]));
        pin(o), pin(weights);
        products_begin();
        UNROLL
        for (int i = 0; i < KEYS / 16; i++)
            multiply_values(o, weights + 4 * i, values.step(i), i > 0 || accumulates);
        products_commit();
    }

    DEVICE void finish_values() {
        products_wait<0>();
        pin(o), pin(weights);
        shared.v_ring.free[v.slot].arrive_as_warp();
        v.advance();
    }

    DEVICE void finish_item(const Finished &item) {
        if (!HELD_QUERIES)
            named_sync(GROUP_BARRIERS + group, 128); // the whole group's products have read the query tile
        write_output(o, item.softmax, item.earlier, params, shared.tables.rows[item.table], strip_row(),
                     shared_address(shared.q[item.q]));
        shared.q_ring.free[item.q].arrive_as_warp();
        shared.tables.ring.free[item.table].arrive_as_warp();
    }

    // Warpgroups take turns at the tensor cores, so that one's softmax hides behind another's products.
    DEVICE void take_turn() const {
        if (TURNS)
            named_sync(TURN_BARRIERS + group, 256);
    }
    DEVICE void pass_turn() const {
        if (TURNS)
            named_arrive(TURN_BARRIERS + (group + 1) % GROUPS, 256);
    }
};

DEVICE void consume(const lc_params &params, Shared &shared) { Consumer(params, shared).run(); }

#include "templates/pass/hopper_block.cu"

KERNEL(attention, 128 * (GROUPS + 1), GROUPS == 1 ? 2 : 1) { run_block(params); }
