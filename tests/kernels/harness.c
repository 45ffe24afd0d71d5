/* What the kernel tests share. */
#include "tests/kernels/harness.h"

#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>

#include "common/half.h"

enum { LONG_PREFILL = 8192, FEW_QUERIES = 16 };

static int device_arch(void) {
    lacuna_device_info gpu;
    LC_ASSERT_OK(lacuna_device_describe(0, &gpu, &err));
    return gpu.arch;
}

bool has_template(int template_id) { return template_id == LC_PORTABLE || device_arch() == 90; }

int require_template(int template_id) {
    if (!has_template(template_id))
        cr_skip_test("this GPU has no wgmma");
    return template_id;
}

lc_choices *choices_on(int template_id, const lacuna_pattern *pattern, const lacuna_problem *problem) {
    lc_target target;
    lc_choices *choices;
    /* What fits the smallest GPU's shared memory fits every other's. */
    LC_ASSERT_OK(lc_target_for(template_id == LC_HOPPER ? 90 : 86, &target, &err));
    LC_ASSERT_OK(lc_list_choices(pattern, problem, &target, &choices, &err));
    for (lc_choices *lowering = choices; lowering < choices + arrlen(choices); lowering++) {
        for (int pass = 0; pass < lowering->pass_count; pass++) {
            lc_candidate *candidates = lowering->candidates[pass];
            int kept = 0;
            for (int i = 0; i < arrlen(candidates); i++)
                if (candidates[i].knobs.values[LC_KNOB_TEMPLATE] == template_id)
                    candidates[kept++] = candidates[i];
            if (kept)
                arrsetlen(lowering->candidates[pass], kept);
        }
    }
    return choices;
}

void open_workload(kernel_case *c, const char *source, const char *parameters, lacuna_problem problem) {
    problem.heads = problem.heads ? problem.heads : 1;
    problem.dim = problem.dim ? problem.dim : 64;
    c->pattern = source ? lc_test_pattern(source, parameters) : NULL;
    LC_ASSERT_OK(lc_workload_make(c->pattern, &problem, 1, &c->work, &err));
    c->call = &c->work.call;
}

void open_variant(kernel_case *c, const char *variant, const char *source, const char *parameters,
                  lacuna_problem problem) {
    open_workload(c, source, parameters, problem);
    c->plan = lc_test_plan(c->pattern, &c->work.problem, variant);
}

void open_case(kernel_case *c, int template_id, const char *source, const char *parameters, lacuna_problem problem) {
    open_workload(c, source, parameters, problem);
    lacuna_problem typical = c->work.problem;
    if (typical.q_len > FEW_QUERIES || typical.k_len <= FEW_QUERIES) {
        typical.q_len = typical.k_len = c->pattern->precondition_count ? typical.k_len : LONG_PREFILL;
        typical.batch = 16;
    }
    lc_choices *choices = choices_on(template_id, c->pattern, &typical);
    lc_variant variant = lc_first_choice(choices);
    char *text = lc_variant_text(&variant);
    c->plan = lc_test_plan(c->pattern, &c->work.problem, text);
    free(text);
    lc_choices_free(choices);
}

void close_case(kernel_case *c) {
    lacuna_plan_close(c->plan);
    lc_workload_free(&c->work);
    lacuna_pattern_free(c->pattern);
}

void refill(kernel_case *c) { LC_ASSERT_OK(lc_workload_fill_tensors(&c->work, &err)); }

void resize(kernel_case *c, int q_len, int k_len) {
    lacuna_problem problem = c->work.problem;
    problem.q_len = q_len, problem.k_len = k_len;
    lc_workload_free(&c->work);
    LC_ASSERT_OK(lc_workload_make(c->pattern, &problem, q_len, &c->work, &err));
}

void check(kernel_case *c) { lc_test_run(c->plan, &c->work); }

int32_t *integers(kernel_case *c, int count, const int32_t *values) {
    return memcpy(lc_workload_allocate(&c->work, count * sizeof *values), values, count * sizeof *values);
}

static int64_t index_of(const lacuna_tensor *tensor, int entry, int row, int head) {
    return entry * tensor->batch_stride + row * tensor->token_stride + head * tensor->head_stride;
}

void set_token(const kernel_case *c, const lacuna_tensor *tensor, int entry, int row, int heads, double value) {
    const lacuna_problem *problem = &c->work.problem;
    int columns = tensor == &c->call->v ? problem->value_dim : problem->dim;
    uint16_t bits = lc_half_from_double(problem->dtype, value);
    for (int head = 0; head < heads; head++)
        for (int column = 0; column < columns; column++)
            ((uint16_t *)tensor->data)[index_of(tensor, entry, row, head) + column] = bits;
}

void number_the_keys(kernel_case *c) {
    const lacuna_call *call = c->call;
    for (int entry = 0; entry < call->batch; entry++) {
        for (int row = 0; row < call->queries.capacity && (entry == 0 || !call->queries.offsets); row++)
            set_token(c, &call->q, entry, row, call->heads, 0);
        for (int row = 0; row < call->keys.capacity && !call->pages.table; row++)
            set_token(c, &call->v, entry, row, call->kv_heads, row);
    }
}

double out_at(const kernel_case *c, int entry, int row) {
    const lacuna_tensor *out = &c->call->out;
    return lc_half_to_float(c->work.problem.dtype, ((uint16_t *)out->data)[index_of(out, entry, row, 0)]);
}

double lse_at(const kernel_case *c, int entry, int row) {
    return ((float *)c->call->lse.data)[index_of(&c->call->lse, entry, row, 0)];
}

void expect_row(const kernel_case *c, int entry, int row, double out, int keys) {
    double got = out_at(c, entry, row), lse = lse_at(c, entry, row);
    cr_assert(fabs(got - out) <= fabs(out) / 200, "row %d of sequence %d is %g, not %g", row, entry, got, out);
    cr_assert(keys ? fabs(lse - log(keys)) < 1e-4 : lse == -INFINITY, "row %d of sequence %d saw %g keys, not %d", row,
              entry, exp(lse), keys);
}

int draw(uint64_t *state, int bound) {
    *state = lc_draw(*state, 0);
    return (int)(*state % bound);
}
