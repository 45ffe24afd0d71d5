/* The generator's front door: checks a problem and hands it to its operation. */
#include "gen/generate.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "gen/attention/attention.h"
#include "gen/backward/backward.h"
#include "gen/linear/linear.h"

static const lc_operation *const operations[] = {
    [LACUNA_ATTENTION] = &lc_attention, [LACUNA_BACKWARD] = &lc_backward, [LACUNA_MERGE] = &lc_merge,
    [LACUNA_APPEND] = &lc_append,       [LACUNA_LINEAR] = &lc_linear,
};

lacuna_status lc_job_for(const lc_pattern *pattern, const lacuna_problem *problem, const lc_target *target, lc_job *out,
                         lacuna_error *err) {
    *out = (lc_job){pattern, .target = target};
    return lc_problem_of(pattern, problem, &out->problem, err);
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
        return lc_no_memory(err);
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
