/* The regions, launches and text that every pass over a lowering has, forward or backward. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "gen/attention/attention.h"
#include "gen/emit/emit.h"

/* The portable template's blocks take items in a fixed order, so many blocks even out the work. */
enum { PORTABLE_WAVES = 16, COMBINE_THREADS = 256 };

bool lc_is_hopper(const lc_kernel *kernel) { return KNOB_OF(kernel, TEMPLATE) == LC_HOPPER; }

void lc_add_preparation(const lc_job *job, const lc_lowering *lowering, lc_program *program) {
    char *text = lc_emit_preparation(lowering, program->manifest.unit_count, &program->manifest);
    if (!text)
        return;
    lc_unit unit;
    lc_unit_begin(&unit, job, "the views and summaries that the passes read");
    fputs(text, unit.out);
    lc_unit_end(&unit, program, job->target, false, -1);
    free(text);
}

lc_schedule_regions lc_add_schedule_regions(const lc_kernel *kernels, int count, int row_bytes, lc_manifest *manifest) {
    int counter_bytes = 0, partial_bytes = 0;
    for (const lc_kernel *k = kernels; k < kernels + count; k++) {
        int rows = lc_shape_of(&k->knobs).tokens * KNOB_OF(k, PACK);
        counter_bytes = lc_is_hopper(k) && !KNOB_OF(k, FIXED_ORDER) ? 4 * count : counter_bytes;
        partial_bytes = MAX(partial_bytes, KNOB_OF(k, SPLIT) * roundup(rows * row_bytes, 16));
    }
    int counters = lc_add_region(manifest, (lc_formula){{{counter_bytes}}}, true);
    return (lc_schedule_regions){counters,
                                 lc_add_region(manifest, (lc_formula){{{partial_bytes, {{LC_SIZE_SMS}}}}}, false)};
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

static void emit_maps(FILE *out, const lc_kernel *k, int row_tensors, lc_launch *launch) {
    static const lc_mapped_tensor sides[2][2] = {{LC_TENSOR_Q, LC_TENSOR_GRAD_OUT}, {LC_TENSOR_K, LC_TENSOR_V}};
    const lc_mapped_tensor *rows = sides[k->step.model->transposed], *columns = sides[!k->step.model->transposed];
    const lacuna_problem *problem = &k->step.job.problem;
    const lc_knobs *knobs = &k->knobs;
    int key_swizzle = lc_swizzle_bytes(problem->dim * 2), value_swizzle = lc_swizzle_bytes(problem->value_dim * 2);
    int row_stride = k->facts.query_stride, tokens = lc_shape_of(knobs).tokens;
    lc_map_recipe queries[] = {{rows[0], row_stride, key_swizzle, KNOB(PACK), tokens},
                               {rows[1], row_stride, value_swizzle, KNOB(PACK), tokens}};
    fputs("\n// The tensor maps.\n", out);
    lc_emit_constant(out, "QUERY_MAP", KNOB(TMA) && row_stride ? add_maps(launch, queries, row_tensors) : -1);
    fputs("DEVICE int key_map(int part) { return ", out);
    for (int part = 0; KNOB(TMA) && part < k->facts.part_count; part++) {
        int stride = k->facts.parts[part].stride, run = k->facts.parts[part].run;
        lc_map_recipe cache[] = {{columns[0], stride, key_swizzle, 1, run},
                                 {columns[1], stride, value_swizzle, 1, run}};
        if (lc_part_takes_tma(problem, &k->facts, part))
            fprintf(out, "part == %d ? %d : ", part, add_maps(launch, cache, 2));
    }
    fputs("-1; }\n", out);
}

static void emit_constants(FILE *out, const lc_kernel *k, lc_schedule_regions regions,
                           const lacuna_retention *retention) {
    const lc_step *step = &k->step;
    lc_emit_knobs(out, &k->knobs);
    fputs("\n// What follows from them.\n", out);
    lc_emit_constant(out, "TRANSPOSED", step->model->transposed);
    lc_emit_constant(out, "TOKENS", lc_shape_of(&k->knobs).tokens);
    lc_emit_constant(out, "WALKERS", lc_is_hopper(k) ? 1 : KNOB_OF(k, WARPS));
    lc_emit_constant(out, "SHARED_BYTES", k->resources.shared_bytes);
    lc_emit_constant(out, "BLOCKS_PER_SM", k->resources.blocks_per_sm);
    if (lc_is_hopper(k)) {
        lc_emit_constant(out, "CONSUMER_REGISTERS", k->resources.consumer_registers);
        lc_emit_constant(out, "TABLES", k->resources.tables);
    }
    fputs("\n// The pass's place among the others.\n", out);
    lc_emit_constant(out, "FIRST_PASS", step->first);
    lc_emit_constant(out, "LAST_PASS", step->last);
    lc_emit_constant(out, "LEAST_QUERIES", step->least_queries);
    lc_emit_constant(out, "MOST_QUERIES", step->most_queries);
    int reach = KNOB_OF(k, SPLIT) && step->last ? lacuna_rolling_capacity(retention, 1) : 0;
    lc_emit_constant(out, "REACH", reach ? reach : LACUNA_MAX_LENGTH);
    lc_emit_constant(out, "COUNTER_REGION", regions.counters);
    lc_emit_constant(out, "COUNTER_INDEX", step->index);
    lc_emit_constant(out, "PARTIALS_REGION", regions.partials);
}

/* About as many blocks as there can be items: whole tiles, a ragged one in each residue of each sequence, and splits.
 */
static lc_formula most_items(const lc_kernel *k) {
    const lc_knobs *knobs = &k->knobs;
    lc_size rows = k->step.model->transposed ? LC_SIZE_K_ROWS : LC_SIZE_Q_ROWS;
    lc_size heads = KNOB(HEAD_LOOP) ? LC_SIZE_KV_HEADS : LC_SIZE_HEADS;
    return (lc_formula){{{1, {{rows, lc_shape_of(knobs).tokens}, {heads, KNOB(PACK)}}},
                         {MAX(k->facts.query_stride, 1), {{LC_SIZE_BATCH}, {heads, KNOB(PACK)}}},
                         {KNOB(SPLIT), {{LC_SIZE_SMS}}}}};
}

void lc_begin_pass(lc_unit *unit, const lc_kernel *kernel, const char *entry, lc_schedule_regions regions,
                   int row_tensors, lc_program *program) {
    const lc_launch block = {.unit = program->manifest.unit_count,
                             .threads = kernel->resources.threads,
                             .shared_bytes = kernel->resources.shared_bytes,
                             .blocks_per_sm =
                                 kernel->resources.blocks_per_sm * (lc_is_hopper(kernel) ? 1 : PORTABLE_WAVES),
                             .blocks = most_items(kernel)};
    lc_launch *launch = lc_add_launch(&program->manifest, entry, block);
    char title[LC_NAME_BYTES];
    snprintf(title, sizeof title, "one pass of %s", entry);
    lc_unit_begin(unit, &kernel->step.job, title);
    emit_constants(unit->out, kernel, regions, &program->manifest.retention);
    fputs("\n#include \"templates/pattern/pattern.cuh\"\n\n", unit->out);
    lc_emit_pass(unit->out, kernel->step.pass, lc_shape_of(&kernel->knobs));
    if (lc_is_hopper(kernel))
        emit_maps(unit->out, kernel, row_tensors, launch);
}

void lc_end_pass(lc_unit *unit, const lc_kernel *kernel, lc_program *program) {
    int split = KNOB_OF(kernel, SPLIT);
    fputs(split ? "#include \"templates/pass/combine.cu\"\n" : "", unit->out);
    int index = lc_unit_end(unit, program, kernel->step.job.target, lc_is_hopper(kernel), kernel->step.index);
    if (split)
        lc_add_launch(&program->manifest, "combine_splits",
                      (lc_launch){index, .threads = COMBINE_THREADS, .blocks_per_sm = split});
}
