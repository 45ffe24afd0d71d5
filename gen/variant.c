/* The generator's front door: checks a problem and hands it to its operation. */
#include "gen/variant.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "gen/linear/layer.h"
#include "gen/operation.h"
#include "runtime/error.h"
#include "runtime/problem.h"

static const lc_operation *const operations[] = {
    [LACUNA_ATTENTION] = &lc_attention, [LACUNA_BACKWARD] = &lc_backward, [LACUNA_MERGE] = &lc_merge,
    [LACUNA_APPEND] = &lc_append,       [LACUNA_LINEAR] = &lc_linear,
};

int lc_cache_element_bytes(const lacuna_problem *problem) { return problem->options & LACUNA_FP8_CACHE ? 1 : 2; }
int lc_out_element_bytes(const lacuna_problem *problem) { return problem->options & LACUNA_FLOAT32_OUT ? 4 : 2; }

lacuna_status lc_job_for(const lc_pattern *pattern, const lacuna_problem *problem, const lc_target *target, lc_job *out,
                         lacuna_error *err) {
    *out = (lc_job){pattern, *problem, target};
    lacuna_status status = lc_problem_complete(&out->problem, err);
    if (status)
        return status;
    LC_TRY(lc_check_layer_problem(pattern, &out->problem, err));
    if ((int)problem->operation >= LC_COUNT(operations) || !operations[problem->operation])
        return lc_fail(err, LACUNA_INVALID, "there is no operation %d", problem->operation);
    if (!pattern && lc_takes_pattern(problem->operation))
        return lc_fail(err, LACUNA_INVALID, "this operation needs a pattern");
    return LACUNA_OK;
}

static int by_estimate(const void *a, const void *b) {
    const lc_choices *x = a, *y = b;
    return x->estimate_us != y->estimate_us ? (x->estimate_us > y->estimate_us ? 1 : -1)
                                            : strcmp(x->lowering, y->lowering);
}

lacuna_status lc_list_choices(const lc_pattern *pattern, const lacuna_problem *problem, const lc_target *target,
                              lc_choices **out, lacuna_error *err) {
    *out = NULL;
    lc_job job;
    lacuna_status status = lc_job_for(pattern, problem, target, &job, err);
    if (!status)
        status = operations[problem->operation]->list_choices(&job, out, err);
    if (status || !*out) {
        lc_choices_free(*out);
        *out = NULL;
        return status ? status : lc_fail(err, LACUNA_COMPILE, "no variant of this problem fits sm_%d", target->arch);
    }
    qsort(*out, arrlen(*out), sizeof **out, by_estimate);
    return LACUNA_OK;
}

void lc_choices_free(lc_choices *choices) {
    for (int i = 0; i < arrlen(choices); i++)
        for (int pass = 0; pass < choices[i].pass_count; pass++)
            arrfree(choices[i].candidates[pass]);
    arrfree(choices);
}

lc_variant lc_first_choice(const lc_choices *choices) {
    lc_variant variant = {.pass_count = choices->pass_count};
    memcpy(variant.lowering, choices->lowering, sizeof variant.lowering);
    for (int pass = 0; pass < choices->pass_count; pass++)
        variant.passes[pass] = choices->candidates[pass][0].knobs;
    return variant;
}

static void declare_pattern(lc_manifest *manifest, const lc_pattern *pattern) {
    const lacuna_input_declaration *inputs = lc_graph_inputs(pattern->graph, &manifest->input_count);
    for (int i = 0; i < manifest->input_count; i++)
        manifest->inputs[i] = inputs[i];
    manifest->precondition_count = pattern->precondition_count;
    memcpy(manifest->preconditions, pattern->preconditions, sizeof manifest->preconditions);
}

lacuna_status lc_generate(const lc_pattern *pattern, const lacuna_problem *problem, const lc_target *target,
                          const lc_variant *variant, lc_program **out, lacuna_error *err) {
    *out = NULL;
    lc_job job;
    lacuna_status status = lc_job_for(pattern, problem, target, &job, err);
    if (status)
        return status;
    lc_program *program = calloc(1, sizeof *program);
    if (!program)
        return lc_fail(err, LACUNA_NO_MEMORY, "no memory for a program");
    if (pattern)
        declare_pattern(&program->manifest, pattern);
    status = operations[problem->operation]->generate(&job, variant, program, err);
    if (status)
        lc_program_free(program);
    else
        *out = program;
    return status;
}

void lc_program_free(lc_program *program) {
    for (int unit = 0; program && unit < program->manifest.unit_count; unit++)
        free(program->sources[unit]);
    free(program);
}

lacuna_status lc_least_work(const lc_pattern *pattern, const lacuna_problem *problem, double *flops, double *bytes,
                            lacuna_error *err) {
    lc_job job;
    lacuna_status status = lc_job_for(pattern, problem, NULL, &job, err);
    return status ? status : operations[problem->operation]->least_work(&job, flops, bytes, err);
}
