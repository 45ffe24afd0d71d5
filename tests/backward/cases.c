/* What the backward tests share. */
#include "tests/backward/cases.h"

#include <stb_ds.h>
#include <stdlib.h>

#include "gen/backward/backward.h"

enum { LONG_SEQUENCE = 8192 };

/* Adds the passes of the side's best lowering to the variant, and copies out that lowering's name. */
static void choose_side(const lc_job *job, const lc_model *model, int template_id, lc_variant *variant, char *name) {
    lc_choices *choices = NULL;
    LC_ASSERT_OK(lc_model_choices(job, model, &choices, &err));
    cr_assert(choices, "no variant fits");
    const lc_choices *best = choices;
    for (int i = 0; i < arrlen(choices); i++)
        best = choices[i].estimate_us < best->estimate_us ? &choices[i] : best;
    memcpy(name, best->lowering, sizeof best->lowering);
    for (int pass = 0; pass < best->pass_count; pass++) {
        const lc_candidate *candidates = best->candidates[pass];
        int i = (int)arrlen(candidates) - 1;
        for (int other = i; other >= 0; other--)
            i = candidates[other].knobs.values[LC_KNOB_TEMPLATE] == template_id ? other : i;
        variant->passes[variant->pass_count++] = candidates[i].knobs;
    }
    lc_choices_free(choices);
}

void open_backward(kernel_case *c, int template_id, sides which, const char *source, const char *parameters,
                   lacuna_problem problem) {
    template_id = has_template(template_id) ? template_id : LC_PORTABLE;
    problem.operation = LACUNA_BACKWARD;
    problem.heads = problem.heads ? problem.heads : 1;
    problem.dim = problem.dim ? problem.dim : 64;
    lacuna_pattern *pattern = lc_test_pattern(source, parameters);
    lacuna_problem typical = problem;
    typical.q_len = typical.k_len = pattern->precondition_count ? problem.k_len : LONG_SEQUENCE;
    typical.batch = 16;
    lc_target target;
    lc_job job;
    LC_ASSERT_OK(lc_target_for(template_id == LC_HOPPER ? 90 : 86, &target, &err));
    LC_ASSERT_OK(lc_job_for(pattern, &typical, &target, &job, &err));

    lc_variant variant = {0};
    lc_side_names names = {0};
    for (int side = 0; side < 2; side++)
        if (which >> side & 1)
            choose_side(&job, &lc_backward_models[side][which != BOTH_SIDES], template_id, &variant, names.of[side]);
    lc_join_side_names(names.of[0], names.of[1], variant.lowering);
    char *text = lc_variant_text(&variant);
    open_variant(c, text, source, parameters, problem);
    free(text);
    lacuna_pattern_free(pattern);
}

void check_again(kernel_case *c) {
    LC_ASSERT_OK(lc_workload_prepare_backward(&c->work, &err));
    check(c);
}

bool is_zero(const kernel_case *c, const lacuna_tensor *gradient, int entry, int row) {
    const uint16_t *token =
        (const uint16_t *)gradient->data + entry * gradient->batch_stride + row * gradient->token_stride;
    cr_assert(!(c->work.problem.options & LACUNA_FLOAT32_OUT));
    for (int i = 0; i < gradient->token_stride; i++)
        if (token[i] & 0x7fff)
            return false;
    return true;
}
