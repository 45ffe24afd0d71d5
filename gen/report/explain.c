/* A variant as a JSON report: its passes and parts, its tiles and memory, and the floor in time. */
#include <cJSON.h>
#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "gen/attention/attention.h"
#include "gen/generate.h"
#include "gen/lua/layer.h"
#include "include/lacuna_analysis.h"
#include "runtime/problem.h"

/* The census is exact unless a sample says that it would class more masked tiles than this one by one, or visit more
 * rows. */
static const double MOST_MASKED_TILES = 1e8, MOST_ROWS = 1 << 22;
enum { SAMPLED_ITEMS = 256 };

/* cJSON would write a large number with an exponent. */
static void add_count(cJSON *object, const char *key, double count) {
    char digits[48];
    snprintf(digits, sizeof digits, "%.0f", count);
    cJSON_AddRawToObject(object, key, digits);
}

/* The words for a part, or for the pass's queries if `part` is negative. */
static cJSON *words_for(const lc_pass *pass, int part) {
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return NULL;
    if (part < 0)
        lc_describe_pass(out, pass);
    else
        lc_describe_part(out, pass, part);
    fclose(out);
    cJSON *words = cJSON_CreateString(text);
    free(text);
    return words;
}

typedef struct {
    double computed;
    bool sampled;
} pair_totals;

static lacuna_status count_step(const lc_step *step, const lc_knobs *knobs, lc_census *census, pair_totals *totals,
                                lacuna_error *err) {
    const lacuna_problem *problem = &step->job.problem;
    const lc_tile_shape shape = lc_shape_of(knobs);
    const int pack = knobs->values[LC_KNOB_PACK];
    lacuna_input inputs[LACUNA_MAX_INPUTS] = {0};
    lacuna_status status = lc_sample_mask_inputs(step->job.pattern, problem, inputs, err);
    if (!status) {
        *census = lc_take_census(step->pass, shape, pack, problem, inputs, SAMPLED_ITEMS);
        if (census->masked_tiles <= MOST_MASKED_TILES && census->distinct_rows <= MOST_ROWS)
            *census = lc_take_census(step->pass, shape, pack, problem, inputs, 0);
        else
            totals->sampled = true;
        totals->computed += census->tiles * knobs->values[LC_KNOB_ROWS] * shape.keys;
    }
    lc_sample_inputs_free(inputs);
    return status;
}

static void add_pass(cJSON *passes, const lc_step *step, const lc_knobs *knobs, const lc_resources *resources,
                     const lc_census *census) {
    cJSON *pass = cJSON_CreateObject();
    cJSON_AddItemToObject(pass, "queries", words_for(step->pass, -1));
    cJSON *parts = cJSON_AddArrayToObject(pass, "parts");
    for (int part = 0; part < lc_part_count(step->pass); part++)
        cJSON_AddItemToArray(parts, words_for(step->pass, part));
    cJSON_AddStringToObject(pass, "template", knobs->values[LC_KNOB_TEMPLATE] == LC_HOPPER ? "Hopper" : "portable");
    cJSON_AddNumberToObject(pass, "tile_queries", lc_shape_of(knobs).tokens);
    cJSON_AddNumberToObject(pass, "tile_heads", knobs->values[LC_KNOB_PACK]);
    cJSON_AddNumberToObject(pass, "tile_keys", lc_shape_of(knobs).keys);
    cJSON_AddBoolToObject(pass, "split_keys", knobs->values[LC_KNOB_SPLIT] > 0);
    add_count(pass, "tiles", census->tiles);
    add_count(pass, "masked_tiles", census->masked_tiles);
    cJSON_AddNumberToObject(pass, "threads", resources->threads);
    cJSON_AddNumberToObject(pass, "shared_bytes", resources->shared_bytes);
    cJSON_AddItemToArray(passes, pass);
}

static lacuna_status add_passes(cJSON *report, const lc_job *job, const lc_variant *variant, const lc_useful_work *work,
                                lacuna_error *err) {
    lc_resolved_variant resolved;
    lacuna_status status = lc_resolve_variant(job, &lc_forward_model, variant, &resolved, err);
    cJSON *passes = cJSON_AddArrayToObject(report, "passes");
    pair_totals totals = {.sampled = work->sampled};
    for (int i = 0; !status && i < resolved.step_count; i++) {
        lc_census census;
        if (!(status = count_step(&resolved.steps[i].step, &resolved.steps[i].knobs, &census, &totals, err)))
            add_pass(passes, &resolved.steps[i].step, &resolved.steps[i].knobs, &resolved.steps[i].resources, &census);
    }
    if (!status) {
        const char *fallback = lc_lowering_fallback_reason(resolved.lowering);
        cJSON_AddItemToObject(report, "fallback", fallback ? cJSON_CreateString(fallback) : cJSON_CreateNull());
        add_count(report, "useful_pairs", work->pairs);
        add_count(report, "computed_pairs", totals.computed);
        cJSON_AddBoolToObject(report, "sampled", totals.sampled);
    }
    lc_lowerings_free(resolved.lowerings);
    return status;
}

static void add_kernel_names(cJSON *report, const lc_manifest *manifest) {
    char names[LC_MAX_LAUNCHES * (LC_NAME_BYTES + 2)] = "";
    for (int i = 0; i < manifest->launch_count; i++)
        snprintf(strchr(names, '\0'), LC_NAME_BYTES + 2, "%s%s", i ? ", " : "", manifest->launches[i].entry);
    cJSON_AddStringToObject(report, "kernels", names);
}

static void add_layer(cJSON *report, const lc_job *job) {
    char description[128];
    lc_describe_layer(job->pattern->layer, description, sizeof description);
    const lacuna_layer_shape shape = lc_layer_shape(job->pattern->layer, &job->problem);
    cJSON_AddStringToObject(report, "layer", description);
    cJSON_AddNumberToObject(report, "state_rows", shape.state_rows);
    cJSON_AddNumberToObject(report, "state_columns", shape.state_columns);
    cJSON_AddNumberToObject(report, "gate_columns", shape.gate_columns);
}

static lacuna_status add_memory(cJSON *report, const lc_job *job, const lc_variant *variant, lacuna_error *err) {
    lc_program *program;
    LC_TRY(lc_generate(job->pattern, &job->problem, job->target, variant, &program, err));
    const lc_manifest *manifest = &program->manifest;
    double shared_bytes = 0;
    for (int i = 0; i < manifest->launch_count; i++)
        shared_bytes = fmax(shared_bytes, manifest->launches[i].shared_bytes);
    int64_t sizes[LC_SIZE_COUNT];
    lc_typical_sizes(&job->problem, job->target->sm_count, sizes);
    add_kernel_names(report, manifest);
    add_count(report, "launches", manifest->launch_count);
    add_count(report, "shared_bytes", shared_bytes);
    add_count(report, "workspace_bytes", (double)lc_lay_out_workspace(manifest, sizes).bytes);
    const lacuna_status status = lc_check_preconditions(manifest, sizes, err);
    lc_program_free(program);
    return status;
}

static void add_floor(cJSON *report, const lc_job *job, const lc_useful_work *work) {
    const double arithmetic_us = 1e6 * work->flops / job->target->flops,
                 memory_us = 1e6 * work->bytes / job->target->bytes_per_second;
    add_count(report, "flops", work->flops);
    add_count(report, "bytes", work->bytes);
    cJSON_AddNumberToObject(report, "floor_us", fmax(arithmetic_us, memory_us));
    cJSON_AddStringToObject(report, "bound_by", arithmetic_us > memory_us ? "arithmetic" : "memory");
}

/* Also gives the cost model's choice. */
static lacuna_status add_lowerings(cJSON *report, const lc_job *job, lc_variant *first, lacuna_error *err) {
    lc_choices *choices;
    LC_TRY(lc_list_choices(job->pattern, &job->problem, job->target, &choices, err));
    cJSON *lowerings = cJSON_AddArrayToObject(report, "lowerings");
    for (int i = 0; i < arrlen(choices); i++) {
        cJSON *lowering = cJSON_CreateObject();
        cJSON_AddStringToObject(lowering, "name", choices[i].lowering);
        cJSON_AddNumberToObject(lowering, "estimate_us", choices[i].estimate_us);
        cJSON_AddItemToArray(lowerings, lowering);
    }
    *first = lc_first_choice(choices);
    lc_choices_free(choices);
    return LACUNA_OK;
}

static lacuna_status fill_report(cJSON *report, const lc_job *job, const char *variant_text, lacuna_error *err) {
    char arch[16];
    snprintf(arch, sizeof arch, "sm_%d", job->target->arch);
    cJSON_AddStringToObject(report, "pattern", job->pattern ? job->pattern->name : "");
    cJSON_AddStringToObject(report, "parameters", job->pattern ? job->pattern->parameters : "");
    cJSON_AddStringToObject(report, "arch", arch);
    lc_variant variant;
    LC_TRY(add_lowerings(report, job, &variant, err));
    if (variant_text)
        LC_TRY(lc_variant_parse(variant_text, &variant, err));
    char *text = lc_variant_text(&variant);
    cJSON_AddStringToObject(report, "variant", text);
    free(text);
    LC_TRY(add_memory(report, job, &variant, err));
    lc_useful_work work = {0};
    if (job->problem.operation == LACUNA_ATTENTION) {
        LC_TRY(lc_attention_work(job, &work, err));
        LC_TRY(add_passes(report, job, &variant, &work, err));
    } else {
        LC_TRY(lc_least_work(job->pattern, &job->problem, &work.flops, &work.bytes, err));
    }
    if (job->pattern && job->pattern->layer)
        add_layer(report, job);
    add_floor(report, job, &work);
    return LACUNA_OK;
}

lacuna_status lacuna_explain(const lacuna_pattern *pattern, const lacuna_problem *problem, int arch,
                             const char *variant, char **json, lacuna_error *err) {
    *json = NULL;
    lc_target target;
    lc_job job;
    LC_TRY(lc_target_for(arch, &target, err));
    LC_TRY(lc_job_for(pattern, problem, &target, &job, err));
    cJSON *report = cJSON_CreateObject();
    lacuna_status status = fill_report(report, &job, variant, err);
    if (!status && !(*json = cJSON_Print(report)))
        status = lc_no_memory(err);
    cJSON_Delete(report);
    return status;
}
