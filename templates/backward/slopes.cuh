// From a strip's raw scores and the gradient of its weights to the weights and the slopes, which are the gradient of
// the scaled scores. softmax.cuh has the layout of a strip.
//
//   weight = exp(score(s) - lse)        slope = weight * (kept * grad_weight / (1 - dropout) - delta) * score'(s)
#pragma once
#include "templates/backward/dual.cuh"
#include "templates/backward/operands.cuh"
#include "templates/pass/softmax.cuh"

// The statistics of a thread's two rows. A transposed pass has its columns' in their notes instead.
struct RowStatistics {
    Statistics halves[2] = {};

    DEVICE void load(const lc_params &params, const RowTable &rows, int strip_row) {
        UNROLL
        for (int half = 0; half < 2 && !TRANSPOSED; half++) {
            const int row = strip_row + row_in_strip(half), token = rows.tokens[row];
            halves[half] = token == NO_ROW ? Statistics{}
                                           : *statistics_at(params, row_head(rows.item, row),
                                                            slot_of(rows.item.sequence.queries, token));
        }
    }
};

// It takes two steps, so that on Hopper the exponentials overlap the second product.
template <int N> class Sloping {
  public:
    DEVICE Sloping(float (&s)[N], const lc_params &params, const RowTable &rows, const Visit &visit, Strip strip,
                   const RowStatistics &statistics, const ColumnNotes &notes)
        : s(s), params(params), rows(rows), visit(visit), strip(strip), statistics(statistics), notes(notes) {
        if (HAS_SCORE)
            return; // its derivative would need registers of its own
        if (visit.tile.masked)
            StripMask<N>(params, rows, visit.tile, strip).hide(s);
        const float scale = params.call.scale * LOG2_E;
        UNROLL
        for (int i = 0; i < N; i++)
            s[i] = fast_exp2(fmaf(s[i], scale, -lse(i)));
    }

    // `g` is the gradient of the weights. Dropped weights come out as 0, and the others not yet raised to make up for
    // them.
    DEVICE void finish(float (&g)[N], u32 (&weights)[N / 2], u32 (&slopes)[N / 2]) {
        if constexpr (HAS_SCORE || DROPOUT) {
            finish_each_pair(g);
        } else {
            UNROLL
            for (int i = 0; i < N; i++)
                g[i] = s[i] * (g[i] - delta(i));
        }
        UNROLL
        for (int i = 0; i < N; i += 2)
            weights[i / 2] = pack_pair(s[i], s[i + 1]), slopes[i / 2] = pack_pair(g[i], g[i + 1]);
    }

  private:
    float (&s)[N];
    const lc_params &params;
    const RowTable &rows;
    const Visit &visit;
    const Strip strip;
    const RowStatistics &statistics;
    const ColumnNotes &notes;

    DEVICE float of_column(const float *values, int i) const {
        const float2 pair = ((const float2 *)values)[strip.column / 2 + i / 4 * 4 + threadIdx.x % 4];
        return i % 2 ? pair.y : pair.x;
    }
    DEVICE float lse(int i) const { return TRANSPOSED ? of_column(notes.lse, i) : statistics.halves[half_of(i)].lse; }
    DEVICE float delta(int i) const {
        return TRANSPOSED ? of_column(notes.delta, i) : statistics.halves[half_of(i)].delta;
    }

    DEVICE void finish_each_pair(float (&g)[N]) {
        const StripMask<N> mask(params, rows, visit.tile, strip);
        const StripDropout dropout(params, rows, strip, visit.turn);
        const float boost = Gradient<OF_V>::factor(params.call);
        for_pairs<N>(
            params, rows, visit.tile, strip, [&](auto part, Context c, int i, int row_token, int column_token) {
                float weight = s[i], steepness = weight;
                if constexpr (HAS_SCORE) {
                    c.head += visit.turn;
                    const Dual score =
                        score_on_duals<decltype(part)>(c, s[i] * params.call.scale, row_token, column_token);
                    weight = mask.sees(i) ? fast_exp2(fmaf(score.value, LOG2_E, -lse(i))) : 0;
                    steepness =
                        weight == 0 ? 0 : weight * score.slope; // the derivative may be NaN where nothing is seen
                }
                const bool kept = dropout.keeps(i, row_token, column_token);
                s[i] = kept ? weight : 0;
                g[i] = steepness * (kept ? fmaf(g[i], boost, -delta(i)) : -delta(i));
            });
    }

    template <class Part>
    static DEVICE Dual score_on_duals(const Context &c, float raw, int row_token, int column_token) {
        return Part::score(c, Dual(raw, 1), row_token, column_token);
    }
};

// The gradients that a warp accumulates for its rows. With ROLES, half of the warps have each.
template <bool OF_FIRST, bool OF_SECOND> struct Role { static constexpr bool FIRST = OF_FIRST, SECOND = OF_SECOND; };

// Calls f(role) with the type of this warp's role.
template <class F> DEVICE void with_role(bool in_second_half, F f) {
    if constexpr (!ROLES)
        f(Role<true, TRANSPOSED>{});
    else if (in_second_half)
        f(Role<false, true>{});
    else
        f(Role<true, false>{});
}
