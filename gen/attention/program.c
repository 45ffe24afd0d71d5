/* Writes a forward variant: a unit for each pass, and the manifest that launches them. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "gen/attention/attention.h"
#include "gen/retention.h"
#include "runtime/error.h"

/* The error of a result that is rounded to 16 bits after each pass grows with their number. */
enum { MOST_ROUNDED_PASSES = 4 };
/* The portable template's blocks take items in a fixed order, so many blocks even out the work. */
enum { PORTABLE_WAVES = 16, COMBINE_THREADS = 256 };

/* Indices of workspace regions, or -1. They do not depend on the knobs, so neither does another pass's unit. */
typedef struct {
    int counters, running_lse, running_out, partials;
} regions;

typedef typeof(*((lc_resolved_variant *)0)->steps) kernel;

static bool is_hopper(const kernel *k) { return k->knobs.values[LC_KNOB_TEMPLATE] == LC_HOPPER; }

static int add_region(lc_manifest *manifest, lc_formula bytes, bool cleared) {
    manifest->regions[manifest->region_count] = (lc_region){bytes, cleared};
    return manifest->region_count++;
}

static regions add_regions(const lc_job *job, const lc_resolved_variant *variant, lc_manifest *manifest) {
    int64_t counter_bytes = 0, partial_bytes = 0, row_bytes = job->problem.value_dim * 4;
    for (const kernel *k = variant->steps; k < variant->steps + variant->step_count; k++) {
        int rows = lc_shape_of(&k->knobs).tokens * k->knobs.values[LC_KNOB_PACK];
        counter_bytes = is_hopper(k) ? 4 * variant->step_count : counter_bytes;
        partial_bytes = MAX(partial_bytes, k->knobs.values[LC_KNOB_SPLIT] * roundup(rows * (row_bytes + 4), 16));
    }
    regions r = {-1, -1, -1, -1};
    r.counters = add_region(manifest, (lc_formula){{{counter_bytes}}}, true);
    r.partials = add_region(manifest, (lc_formula){{{partial_bytes, {{LC_SIZE_SMS}}}}}, false);
    int passes = lc_pass_count(variant->lowering);
    if (passes > 1)
        r.running_lse = add_region(manifest, (lc_formula){{{4, {{LC_SIZE_Q_ROWS}, {LC_SIZE_HEADS}}}}}, true);
    if (passes > MOST_ROUNDED_PASSES && !(job->problem.options & LACUNA_FLOAT32_OUT))
        r.running_out = add_region(manifest, (lc_formula){{{row_bytes, {{LC_SIZE_Q_ROWS}, {LC_SIZE_HEADS}}}}}, false);
    return r;
}

/* Returns the index of the maps, which equal ones share, or -1 if the launch has no room for them. */
static int add_maps(lc_launch *launch, const lc_map_recipe *maps, int count) {
    for (int i = 0; i + count <= launch->map_count; i++)
        if (memcmp(&launch->maps[i], maps, count * sizeof *maps) == 0)
            return i;
    if (launch->map_count + count > LC_MAX_MAPS)
        return -1;
    memcpy(&launch->maps[launch->map_count], maps, count * sizeof *maps);
    launch->map_count += count;
    return launch->map_count - count;
}

static void emit_maps(FILE *out, const kernel *k, lc_launch *launch) {
    const lacuna_problem *problem = &k->step.job.problem;
    bool tma = k->knobs.values[LC_KNOB_TMA];
    int key_swizzle = lc_swizzle_bytes(problem->dim * 2), value_swizzle = lc_swizzle_bytes(problem->value_dim * 2);
    lc_map_recipe queries = {LC_TENSOR_Q, k->facts.query_stride, key_swizzle, k->knobs.values[LC_KNOB_PACK],
                             lc_shape_of(&k->knobs).tokens};
    fputs("\n// The tensor maps.\n", out);
    lc_emit_constant(out, "QUERY_MAP", tma && queries.stride ? add_maps(launch, &queries, 1) : -1);
    fputs("DEVICE int key_map(int part) { return ", out);
    for (int part = 0; tma && part < k->facts.part_count; part++) {
        int stride = k->facts.parts[part].stride, run = k->facts.parts[part].run;
        lc_map_recipe cache[] = {{LC_TENSOR_K, stride, key_swizzle, 1, run},
                                 {LC_TENSOR_V, stride, value_swizzle, 1, run}};
        if (lc_part_takes_tma(problem, &k->facts, part))
            fprintf(out, "part == %d ? %d : ", part, add_maps(launch, cache, 2));
    }
    fputs("-1; }\n", out);
}

static void emit_constants(FILE *out, const kernel *k, const regions *r, const lacuna_retention *retention) {
    const lc_step *step = &k->step;
    lc_emit_knobs(out, &k->knobs);
    fputs("\n// What follows from them.\n", out);
    lc_emit_constant(out, "TOKENS", lc_shape_of(&k->knobs).tokens);
    lc_emit_constant(out, "WALKERS", is_hopper(k) ? 4 : k->knobs.values[LC_KNOB_WARPS]);
    lc_emit_constant(out, "SHARED_BYTES", k->resources.shared_bytes);
    lc_emit_constant(out, "BLOCKS_PER_SM", k->resources.blocks_per_sm);
    if (is_hopper(k))
        lc_emit_constant(out, "CONSUMER_REGISTERS", k->resources.consumer_registers);
    fputs("\n// The pass's place among the others; regions and inputs are -1 if absent.\n", out);
    lc_emit_constant(out, "FIRST_PASS", step->first);
    lc_emit_constant(out, "LAST_PASS", step->last);
    lc_emit_constant(out, "CLEARS_PADDING", step->last && step->least_queries == 1);
    lc_emit_constant(out, "LEAST_QUERIES", step->least_queries);
    lc_emit_constant(out, "MOST_QUERIES", step->most_queries);
    int reach = k->knobs.values[LC_KNOB_SPLIT] && step->last ? lacuna_rolling_capacity(retention, 1) : 0;
    lc_emit_constant(out, "REACH", reach ? reach : LACUNA_MAX_LENGTH);
    lc_emit_constant(out, "SINK_INPUT", step->job.pattern->sink_input);
    lc_emit_constant(out, "COUNTER_REGION", r->counters);
    lc_emit_constant(out, "COUNTER_INDEX", step->index);
    lc_emit_constant(out, "PARTIALS_REGION", r->partials);
    lc_emit_constant(out, "RUNNING_LSE_REGION", r->running_lse);
    lc_emit_constant(out, "RUNNING_OUT_REGION", r->running_out);
}

/* About as many blocks as there can be items: whole tiles, a ragged one in each residue of each sequence, and splits.
 */
static lc_formula most_items(const kernel *k) {
    int pack = k->knobs.values[LC_KNOB_PACK], tokens = lc_shape_of(&k->knobs).tokens;
    return (lc_formula){{{1, {{LC_SIZE_Q_ROWS, tokens}, {LC_SIZE_HEADS, pack}}},
                         {MAX(k->facts.query_stride, 1), {{LC_SIZE_BATCH}, {LC_SIZE_HEADS, pack}}},
                         {k->knobs.values[LC_KNOB_SPLIT], {{LC_SIZE_SMS}}}}};
}

static void add_kernel(const kernel *k, const regions *r, lc_program *program) {
    const lc_job *job = &k->step.job;
    lc_manifest *manifest = &program->manifest;
    int split = k->knobs.values[LC_KNOB_SPLIT];
    lc_launch *launch = &manifest->launches[manifest->launch_count++];
    *launch = (lc_launch){.entry = "attention",
                          .threads = k->resources.threads,
                          .shared_bytes = k->resources.shared_bytes,
                          .blocks_per_sm = k->resources.blocks_per_sm * (is_hopper(k) ? 1 : PORTABLE_WAVES),
                          .blocks = most_items(k)};
    lc_unit unit;
    lc_unit_begin(&unit, job, "one pass of attention");
    emit_constants(unit.out, k, r, &manifest->retention);
    fputs("\n#include \"templates/pattern.cuh\"\n\n", unit.out);
    lc_emit_pass(unit.out, k->step.pass, lc_shape_of(&k->knobs));
    if (is_hopper(k)) {
        emit_maps(unit.out, k, launch);
        lc_emit_product(unit.out, job->problem.dtype, (lc_product){"multiply_scores", k->knobs.values[LC_KNOB_KEYS]});
        lc_emit_product(
            unit.out, job->problem.dtype,
            (lc_product){"multiply_values", job->problem.value_dim, .a_in_registers = true, .b_transposed = true});
    }
    fprintf(unit.out, "\n#include \"templates/forward_%s.cu\"\n", is_hopper(k) ? "hopper" : "portable");
    fputs(split ? "#include \"templates/combine.cu\"\n" : "", unit.out);
    launch->unit = lc_unit_end(&unit, program, job->target, is_hopper(k), k->step.index);
    if (split)
        manifest->launches[manifest->launch_count++] =
            (lc_launch){launch->unit, "combine_splits", COMBINE_THREADS, .blocks_per_sm = split};
}

lacuna_status lc_attention_program(const lc_job *job, const lc_variant *variant, lc_program *program,
                                   lacuna_error *err) {
    program->manifest.retention = lc_retention_of(job->pattern);
    if (job->problem.options & LACUNA_ROLLING_CACHE && !program->manifest.retention.chunk)
        return lc_fail(err, LACUNA_INVALID, "'%s' may look back any distance, so it cannot use a rolling cache",
                       job->pattern->name);
    lc_resolved_variant resolved;
    lacuna_status status = lc_resolve_variant(job, variant, &resolved, err);
    if (!status) {
        char *preparation = lc_emit_preparation(resolved.lowering, program->manifest.unit_count, &program->manifest);
        if (preparation)
            lc_add_unit(program, preparation, job->target, false, -1);
        free(preparation);
        regions r = add_regions(job, &resolved, &program->manifest);
        for (int i = 0; i < resolved.step_count; i++)
            add_kernel(&resolved.steps[i], &r, program);
    }
    lc_lowerings_free(resolved.lowerings);
    return status;
}
