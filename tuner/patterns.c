/* The public face of the generator: patterns, their source text, and the CPU reference. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "gen/attention/attention.h"
#include "gen/embedded/embedded.h"
#include "gen/lower/retention.h"
#include "gen/reference/layer.h"
#include "gen/reference/reference.h"
#include "runtime/call.h"
#include "runtime/problem.h"
#include "tuner/build.h"
#include "tuner/mirror.h"
#include "tuner/workload.h"

lacuna_status lacuna_pattern_load(const char *source, const char *parameters, lacuna_pattern **out, lacuna_error *err) {
    return lc_pattern_load(source, parameters, out, err);
}

lacuna_status lacuna_pattern_load_text(const char *name, const char *text, size_t bytes, const char *parameters,
                                       lacuna_pattern **out, lacuna_error *err) {
    return lc_pattern_load_text(name, text, bytes, parameters, out, err);
}

void lacuna_pattern_free(lacuna_pattern *pattern) { lc_pattern_free(pattern); }

void lacuna_pattern_info(const lacuna_pattern *pattern, lacuna_pattern_details *out) {
    *out = (lacuna_pattern_details){pattern->name,
                                    pattern->parameters,
                                    pattern->defaults,
                                    pattern->hash,
                                    .sink_input = pattern->sink_input,
                                    .helpers = pattern->helpers};
    out->inputs = lc_graph_inputs(pattern->graph, &out->input_count);
    out->is_layer = pattern->layer != NULL;
    out->usual_dim = lc_usual_dim(pattern->layer);
}

lacuna_status lacuna_layer_info(const lacuna_pattern *pattern, const lacuna_problem *problem, lacuna_layer_details *out,
                                lacuna_error *err) {
    lacuna_problem complete;
    LC_TRY(lc_problem_of(pattern, problem, &complete, err));
    if (!pattern || !pattern->layer)
        return lc_fail(err, LACUNA_INVALID, "the pattern is not a linear layer");
    *out = (lacuna_layer_details){lc_layer_shape(pattern->layer, &complete)};
    out->input_count = lc_sized_inputs(pattern, &complete, out->inputs);
    lc_describe_layer(pattern->layer, out->description, sizeof out->description);
    return LACUNA_OK;
}

bool lacuna_shipped_pattern(int index, char name[LACUNA_NAME_BYTES], const char **script) {
    static const char folder[] = "patterns/";
    for (const lc_embedded_file *file = lc_embedded_files; file->path; file++) {
        if (strncmp(file->path, folder, strlen(folder)) != 0)
            continue;
        const char *base = file->path + strlen(folder);
        if (!strchr(base, '/') && index-- == 0) {
            snprintf(name, LACUNA_NAME_BYTES, "%.*s", (int)(strlen(base) - strlen(".lua")), base);
            if (script)
                *script = file->text;
            return true;
        }
    }
    return false;
}

lacuna_status lacuna_sample_inputs(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                   lacuna_input inputs[LACUNA_MAX_INPUTS], lacuna_error *err) {
    lacuna_problem complete;
    LC_TRY(lc_problem_of(pattern, problem, &complete, err));
    return lc_sample_inputs(pattern, &complete, inputs, err);
}

void lacuna_sample_inputs_free(lacuna_input inputs[LACUNA_MAX_INPUTS]) { lc_sample_inputs_free(inputs); }

lacuna_status lacuna_least_work(const lacuna_pattern *pattern, const lacuna_problem *problem, double *flops,
                                double *bytes, lacuna_error *err) {
    lacuna_problem complete;
    LC_TRY(lc_problem_of(pattern, problem, &complete, err));
    return lc_least_work(pattern, &complete, flops, bytes, err);
}

static lacuna_status generate(const lc_task *task, const char *variant, lc_build *build, lacuna_error *err) {
    if (variant)
        return lc_build_parse(task, variant, build, err);
    lc_choices *choices;
    LC_TRY(lc_task_choices(task, &choices, err));
    lc_variant first = lc_first_choice(&choices[0]);
    lc_choices_free(choices);
    return lc_build_generate(task, &first, build, err);
}

lacuna_status lacuna_emit(const lacuna_pattern *pattern, const lacuna_problem *problem, int arch, const char *variant,
                          char **source, lacuna_error *err) {
    *source = NULL;
    lc_task task;
    lc_build build;
    LC_TRY(lc_task_for_arch(NULL, pattern, problem, arch, &task, err));
    LC_TRY(generate(&task, variant, &build, err));
    size_t bytes;
    FILE *out = open_memstream(source, &bytes);
    const lc_program *program = build.program;
    for (int unit = 0; out && unit < program->manifest.unit_count; unit++)
        fprintf(out, "%s// ==== Unit %d of %d, for %s. Variant: %s\n%s", unit ? "\n" : "", unit + 1,
                program->manifest.unit_count, program->arch[unit], build.text, program->sources[unit]);
    lc_build_free(&build);
    return out && fclose(out) == 0 ? LACUNA_OK : lc_no_memory(err);
}

/* Holds a call for the CPU to the same rules as one for a kernel, but for the alignment of its rows. */
static lacuna_status check_host_call(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                     const lacuna_call *call, lacuna_problem *complete, bool *empty,
                                     lacuna_error *err) {
    LC_TRY(lc_problem_of(pattern, problem, complete, err));
    if (!lc_takes_pattern(complete->operation))
        return lc_check_host_call(complete, complete->operation == LACUNA_MERGE, &lc_merge_input, call, empty, err);
    lacuna_input_declaration inputs[LACUNA_MAX_INPUTS];
    int input_count = lc_sized_inputs(pattern, complete, inputs);
    lacuna_layer_shape layer = lc_layer_shape(pattern->layer, complete);
    if (call)
        LC_TRY(lc_check_layer(complete, &layer, call, err));
    return lc_check_host_call(complete, input_count, inputs, call, empty, err);
}

lacuna_status lacuna_reference(const lacuna_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                               lacuna_error *err) {
    lacuna_problem complete;
    bool empty = false;
    LC_TRY(check_host_call(pattern, problem, call, &complete, &empty, err));
    if (empty)
        return LACUNA_OK;
    switch (complete.operation) {
    case LACUNA_ATTENTION:
        return lc_reference(pattern, &complete, call, err);
    case LACUNA_BACKWARD:
        return lc_reference_backward(pattern, &complete, call, err);
    case LACUNA_LINEAR:
        return lc_layer_reference(pattern, &complete, call, err);
    default:
        lc_reference_in_place(&complete, call);
        return LACUNA_OK;
    }
}

lacuna_status lacuna_check(const lacuna_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                           int rows, double *relative_error, lacuna_error *err) {
    lacuna_problem complete;
    bool empty = false;
    double error = 0;
    LC_TRY(check_host_call(pattern, problem, call, &complete, &empty, err));
    lacuna_status status = empty ? LACUNA_OK : lc_check_results(pattern, &complete, call, rows, &error, err);
    if (relative_error)
        *relative_error = error;
    return status;
}

lacuna_retention lacuna_pattern_retention(const lacuna_pattern *pattern) { return lc_retention_of(pattern); }
