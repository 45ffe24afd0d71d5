/* Writes a forward variant: a unit for each pass, and the manifest that launches them. */
#include "common/error.h"
#include "gen/attention/attention.h"
#include "gen/lower/retention.h"

/* The error of a result that is rounded to 16 bits after each pass grows with their number. */
enum { MOST_ROUNDED_PASSES = 4 };

/* Indices of workspace regions, or -1. They do not depend on the knobs, so neither does another pass's unit. */
typedef struct {
    lc_schedule_regions schedule;
    int running_lse, running_out;
} regions;

static regions add_regions(const lc_job *job, const lc_resolved_variant *variant, lc_manifest *manifest) {
    int row_bytes = job->problem.value_dim * 4, passes = lc_pass_count(variant->lowering);
    regions r = {lc_add_schedule_regions(variant->steps, variant->step_count, row_bytes + 4, manifest), -1, -1};
    if (passes > 1)
        r.running_lse = lc_add_region(manifest, (lc_formula){{{4, {{LC_SIZE_Q_ROWS}, {LC_SIZE_HEADS}}}}}, true);
    if (passes > MOST_ROUNDED_PASSES && !(job->problem.options & LACUNA_FLOAT32_OUT))
        r.running_out =
            lc_add_region(manifest, (lc_formula){{{row_bytes, {{LC_SIZE_Q_ROWS}, {LC_SIZE_HEADS}}}}}, false);
    return r;
}

static void add_kernel(const lc_kernel *k, const regions *r, lc_program *program) {
    const lc_job *job = &k->step.job;
    lc_unit unit;
    lc_begin_pass(&unit, k, "attention", r->schedule, 1, program);
    fputs("\n// Where results go; regions and inputs are -1 if absent.\n", unit.out);
    lc_emit_constant(unit.out, "CLEARS_PADDING", k->step.last && k->step.least_queries == 1);
    lc_emit_constant(unit.out, "SINK_INPUT", job->pattern->sink_input);
    lc_emit_constant(unit.out, "RUNNING_LSE_REGION", r->running_lse);
    lc_emit_constant(unit.out, "RUNNING_OUT_REGION", r->running_out);
    if (lc_is_hopper(k)) {
        lc_emit_product(unit.out, job->problem.dtype,
                        (lc_product){"multiply_scores", KNOB_OF(k, KEYS), .a_in_registers = KNOB_OF(k, HELD_QUERIES)});
        lc_emit_product(
            unit.out, job->problem.dtype,
            (lc_product){"multiply_values", job->problem.value_dim, .a_in_registers = true, .b_transposed = true});
    }
    fprintf(unit.out, "\n#include \"templates/forward/%s.cu\"\n", lc_is_hopper(k) ? "hopper" : "portable");
    fputs(KNOB_OF(k, SPLIT) ? "#include \"templates/forward/combine_row.cuh\"\n" : "", unit.out);
    lc_end_pass(&unit, k, program);
}

/* A rolling cache has room for its slots alone, and the host cannot see how many keys have passed through them. */
static lacuna_status check_rolling(const lc_pattern *pattern, const lacuna_retention *retention,
                                   const lc_lowering *lowering, lacuna_error *err) {
    if (!retention->chunk)
        return lc_fail(err, LACUNA_INVALID, "'%s' may look back any distance, so it cannot use a rolling cache",
                       pattern->name);
    for (int i = 0; i < pattern->precondition_count; i++) {
        const lc_precondition *bound = &pattern->preconditions[i];
        if (bound->size == LC_SIZE_K_LEN && bound->most < LACUNA_MAX_LENGTH)
            return lc_fail(err, LACUNA_INVALID,
                           "'%s' allows at most %lld keys (%s), and the lengths of a rolling cache cannot be checked; "
                           "use a plain or paged cache",
                           pattern->name, (long long)bound->most, bound->reason);
    }
    if (lc_lowering_indexes_keys(lowering))
        return lc_fail(err, LACUNA_INVALID, "the lowering '%s' indexes every key, so it cannot use a rolling cache",
                       lc_lowering_name(lowering));
    return LACUNA_OK;
}

lacuna_status lc_attention_program(const lc_job *job, const lc_variant *variant, lc_program *program,
                                   lacuna_error *err) {
    program->manifest.retention = lc_retention_of(job->pattern);
    lc_resolved_variant resolved;
    lacuna_status status = lc_resolve_variant(job, &lc_forward_model, variant, &resolved, err);
    if (!status && job->problem.options & LACUNA_ROLLING_CACHE)
        status = check_rolling(job->pattern, &program->manifest.retention, resolved.lowering, err);
    if (!status) {
        lc_add_preparation(job, resolved.lowering, program);
        regions r = add_regions(job, &resolved, &program->manifest);
        for (int i = 0; i < resolved.step_count; i++)
            add_kernel(&resolved.steps[i], &r, program);
    }
    lc_lowerings_free(resolved.lowerings);
    return status;
}
