/* The reference's gradients against finite differences of its forward pass, and the quality of dropout's draws. */
#include <math.h>

#include "common/half.h"
#include "gen/reference/reference.h"
#include "templates/base/dropout.h"
#include "tests/backward/cases.h"

enum { HEADS = 4, QUERIES = 7, KEYS = 9, DIM = 32, ROWS = HEADS * QUERIES };

/* Counts, a curved score function that depends on the head, sinks, and a row that sees only its sink. */
static const char script[] =
    "return { mask = function(q, k) if q == 3 or k > q then return 0 end return 1 + k % 2 end,\n"
    "  score = function(s, q, k, head) return 2 * math.tanh(s / 2) - head * (q - k) / 16 end,\n"
    "  sinks = input.floats('sinks') }";

/* The sum of out * grad_out and of lse * grad_lse, whose gradient the backward operation is. */
static double loss(const lc_workload *work) {
    lc_row_index rows[ROWS];
    static lc_reference_row results[ROWS];
    for (int i = 0; i < ROWS; i++)
        rows[i] = (lc_row_index){0, i % HEADS, i / HEADS};
    LC_ASSERT_OK(lc_reference_rows(work->pattern, &work->problem, &work->call, ROWS, rows, results, &err));
    double sum = 0;
    for (int i = 0; i < ROWS; i++) {
        sum += results[i].lse * ((float *)work->call.grad_lse.data)[i];
        for (int c = 0; c < DIM; c++)
            sum +=
                results[i].out[c] * lc_half_to_float(LACUNA_FP16, ((uint16_t *)work->call.grad_out.data)[i * DIM + c]);
    }
    return sum;
}

static double slope_along_half(const lc_workload *work, uint16_t *element) {
    uint16_t saved = *element;
    double at[2], losses[2];
    for (int side = 0; side < 2; side++) {
        *element = lc_half_from_double(LACUNA_FP16, lc_half_to_float(LACUNA_FP16, saved) + (side ? 0.01 : -0.01));
        at[side] = lc_half_to_float(LACUNA_FP16, *element), losses[side] = loss(work);
    }
    *element = saved;
    return (losses[1] - losses[0]) / (at[1] - at[0]);
}

static void open_example(lc_workload *work, uint32_t options) {
    lacuna_problem problem = {LACUNA_BACKWARD, .dtype = LACUNA_FP16, .heads = HEADS,   .kv_heads = 2,
                              .dim = DIM,      .options = options,   .q_len = QUERIES, .k_len = KEYS};
    LC_ASSERT_OK(lc_workload_make(lc_test_pattern(script, NULL), &problem, 5, work, &err));
    LC_ASSERT_OK(lacuna_reference(work->pattern, &work->problem, &work->call, &err));
}

static void close_example(lc_workload *work) {
    lacuna_pattern_free((lacuna_pattern *)work->pattern);
    lc_workload_free(work);
}

Test(reference, gradients_are_finite_differences) {
    lc_workload work;
    open_example(&work, LACUNA_FLOAT32_OUT | LACUNA_DROPOUT);
    const lacuna_call *call = &work.call;
    const lacuna_tensor *pairs[][2] = {{&call->q, &call->grad_q}, {&call->k, &call->grad_k}, {&call->v, &call->grad_v}};
    /* The gradients start from an `out` that is rounded to 16 bits, which is what the tolerance allows for. */
    for (int t = 0; t < 3; t++) {
        for (int i = 0; i < pairs[t][0]->batch_stride; i += 5) {
            double wanted = slope_along_half(&work, (uint16_t *)pairs[t][0]->data + i),
                   got = ((float *)pairs[t][1]->data)[i];
            cr_assert(fabs(got - wanted) < 2e-3, "element %d of tensor %d: %g, not %g", i, t, got, wanted);
        }
    }
    for (int head = 0; head < HEADS; head++) {
        float *sink = (float *)call->inputs[0].data + head, saved = *sink;
        *sink = saved + 0x1p-8f;
        double above = loss(&work);
        *sink = saved - 0x1p-8f;
        double wanted = (above - loss(&work)) * 0x1p7;
        *sink = saved;
        cr_assert(fabs(call->grad_sinks[head] - wanted) < 4e-3, "sink %d: %g, not %g", head, call->grad_sinks[head],
                  wanted);
    }
    close_example(&work);
}

Test(reference, the_check_catches_small_errors) {
    lc_workload work;
    open_example(&work, 0);
    const lacuna_call *call = &work.call;
    LC_ASSERT_OK(lacuna_check(work.pattern, &work.problem, call, 0, NULL, &err));
    const struct {
        const lacuna_tensor *tensor;
        const char *name;
    } gradients[] = {{&call->grad_q, "grad_q["}, {&call->grad_k, "grad_k["}, {&call->grad_v, "grad_v["}};
    for (int t = 0; t < 3; t++) {
        uint16_t *elements = gradients[t].tensor->data;
        for (int change = 16; change >= -16; change -= 32) { /* about 1%, and back */
            for (int i = 0; i < gradients[t].tensor->batch_stride; i++)
                elements[i] += change;
            for (int rows = 0; change > 0 && rows <= 8; rows += 8)
                LC_ASSERT_FAILS(lacuna_check(work.pattern, &work.problem, call, rows, NULL, &err), LACUNA_COMPILE,
                                gradients[t].name);
        }
    }
    call->grad_sinks[1] *= 1.01f;
    LC_ASSERT_FAILS(lacuna_check(work.pattern, &work.problem, call, 8, NULL, &err), LACUNA_COMPILE, "grad_sinks");
    close_example(&work);
}

/* How many deviations the share of pairs that both draws drop lies from that of independent draws. */
static double deviations(lc_dropout first, lc_dropout second, int q_shift, int k_shift, double chance) {
    enum { SIDE = 512 };
    double both = 0;
    for (int q = 0; q < SIDE; q++)
        for (int k = 0; k < SIDE; k++)
            both += !lc_dropout_keeps(first, q, k) && !lc_dropout_keeps(second, q + q_shift, k + k_shift);
    return fabs(both - chance * SIDE * SIDE) / sqrt(chance * (1 - chance) * SIDE * SIDE);
}

Test(dropout, draws_are_even_and_independent) {
    for (uint64_t seed = 0; seed < 4; seed++) {
        float chance = seed % 2 ? 0.5f : 0.1f;
        lc_dropout draws = lc_dropout_for(seed, 0, 0, chance);
        cr_assert_lt(deviations(draws, draws, 0, 0, chance), 4.5);
        const lc_dropout others[] = {lc_dropout_for(seed + 1, 0, 0, chance),
                                     lc_dropout_for(seed + (1ull << 32), 0, 0, chance),
                                     lc_dropout_for(seed, 1, 0, chance), lc_dropout_for(seed, 0, 1, chance)};
        for (int i = 0; i < 4; i++)
            cr_assert_lt(deviations(draws, others[i], 0, 0, chance * chance), 4.5, "seed %d, neighbour %d", (int)seed,
                         i);
        for (int shift = 1; shift <= 256; shift *= 2)
            for (int axes = 1; axes <= 3; axes++)
                cr_assert_lt(deviations(draws, draws, axes % 2 * shift, axes / 2 * shift, chance * chance), 4.5,
                             "seed %d, shift %d", (int)seed, shift);
    }
}
