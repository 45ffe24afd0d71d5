// The small kernels around the backward passes: the queries' statistics before them, and the sinks' gradient and the
// rounding of float32 sums after them.
#include "templates/backward/gradient.cuh"
#include "templates/base/blend.cuh"

constexpr int ROW_LANES = 8;

// Calls f(slot, head, lane) with ROW_LANES lanes for each row of a tensor, padding included.
template <class F> DEVICE void for_rows(const lacuna_tokens &tokens, int batch, int heads, F f) {
    const i64 slots = slot_count(tokens, batch), step = (i64)gridDim.x * (THREADS / ROW_LANES);
    for (i64 row = blockIdx.x * (i64)(THREADS / ROW_LANES) + threadIdx.x / ROW_LANES; row < slots * heads; row += step)
        f(slot_at(tokens, row % slots), int(row / slots), int(threadIdx.x % ROW_LANES));
}

DEVICE float dot(u32 a, u32 b) {
    const float2 x = unpack_pair(a), y = unpack_pair(b);
    return x.x * y.x + x.y * y.y;
}

KERNEL(take_statistics, THREADS, 1) {
    const lacuna_call &call = params.call;
    for_rows(call.queries, call.batch, call.heads, [&](Slot slot, int head, int lane) {
        const uint4 *out = (const uint4 *)row_at<2>(call.out, slot.entry, slot.row, head);
        const uint4 *grad_out = (const uint4 *)row_at<2>(call.grad_out, slot.entry, slot.row, head);
        const float lse = *(const float *)row_at<4>(call.lse, slot.entry, slot.row, head);
        float delta = 0;
        UNROLL
        for (int first = 0; first < VALUE_DIM / 8; first += ROW_LANES) {
            if (first + lane < VALUE_DIM / 8) {
                const uint4 a = __ldg(out + first + lane), b = __ldg(grad_out + first + lane);
                delta += dot(a.x, b.x) + dot(a.y, b.y) + dot(a.z, b.z) + dot(a.w, b.w);
            }
        }
        UNROLL
        for (int step = 1; step < ROW_LANES; step *= 2)
            delta += __shfl_xor_sync(0xffu << (lane_index() - lane), delta, step);
        if (lane != 0)
            return;
        if (call.grad_lse.data)
            delta -= *(const float *)row_at<4>(call.grad_lse, slot.entry, slot.row, head);
        *statistics_at(params, head, slot) =
            lse == MINUS_INFINITY ? Statistics{-lse, 0} : Statistics{lse * LOG2_E, delta};
    });
}

// A sink is a key whose value is zero. One block sums a head, in a fixed order.
KERNEL(sum_sink_gradients, SINK_THREADS, 1) {
    __shared__ float warp_sums[SINK_THREADS / 32];
    const lacuna_call &call = params.call;
    for (int head = blockIdx.x; SINK_INPUT >= 0 && call.grad_sinks && head < call.heads; head += gridDim.x) {
        float sum = 0;
        for (i64 index = threadIdx.x; index < slot_count(call.queries, call.batch); index += SINK_THREADS) {
            const Slot slot = slot_at(call.queries, index);
            if (const int batch = owner_of(call.queries, call.batch, slot); batch >= 0) {
                const Statistics row = *statistics_at(params, head, slot);
                sum -= fast_exp2(sink_of(call.inputs[max(SINK_INPUT, 0)], batch, head) - row.lse) * row.delta;
            }
        }
        sum = warp_prefix_sum(sum);
        if (lane_index() == 31)
            warp_sums[threadIdx.x / 32] = sum;
        __syncthreads();
        sum = warp_prefix_sum(lane_index() < SINK_THREADS / 32 ? warp_sums[lane_index()] : 0);
        if (threadIdx.x == 31)
            call.grad_sinks[head] = sum;
        __syncthreads();
    }
}

// Writes a gradient from its atomic sums, or from the copies that its owners marked. Rows that got nothing are zero.
template <GradientOf OF, bool ATOMIC> DEVICE void finish(const lc_params &params) {
    typedef Gradient<OF> G;
    const lacuna_call &call = params.call;
    for_rows(G::tokens(call), call.batch, G::heads(call), [&](Slot slot, int head, int lane) {
        constexpr int PAIRS = G::WIDTH / 2 / ROW_LANES;
        auto column = [&](int pair) { return (pair * ROW_LANES + lane) * 2; };
        const float factor = ATOMIC ? G::factor(call) : 1;
        float2 total[PAIRS] = {};
        NO_UNROLL
        for (int copy = 0; copy < (ATOMIC ? 1 : G::MOST_COPIES); copy++) {
            if (!ATOMIC && !G::mark(params, slot, head, copy))
                continue;
            const char *sums = G::sums(params, slot, head, copy);
            UNROLL
            for (int i = 0; i < PAIRS; i++) {
                const float2 values = load_pair<true>(sums, ATOMIC ? atomic_place(column(i)) : column(i));
                total[i].x += factor * values.x, total[i].y += factor * values.y;
            }
        }
        UNROLL
        for (int i = 0; i < PAIRS; i++)
            store_pair<FLOAT32_OUT>(G::result(call, slot, head), column(i), total[i]);
    });
}

KERNEL(finish_queries, THREADS, 1) { finish<OF_Q, true>(params); }

KERNEL(finish_keys, THREADS, 1) {
    finish<OF_K, ATOMIC_KEYS>(params);
    finish<OF_V, ATOMIC_KEYS>(params);
}
