/* Writes a backward variant: a unit for each pass, one for the small kernels, and the manifest that launches them. */
#include <stb_ds.h>
#include <string.h>

#include "common/error.h"
#include "gen/backward/backward.h"

enum { ROW_THREADS = 256, ROWS_IN_BLOCK = ROW_THREADS / 8, SINK_THREADS = 1024 };

/* A variant with its lowerings at hand. The passes of the queries' side come first. */
typedef struct {
    lc_job job;
    lc_resolved_variant sides[2]; /* indexed by transposed; a side that is not there has no steps */
    bool fused;
    int kernel_count;
    lc_kernel kernels[LC_MAX_PASSES];
} backward_variant;

/* Indices of workspace regions. They do not depend on the knobs, so neither does another pass's unit. */
typedef struct {
    lc_schedule_regions schedule;
    int statistics;
    int sums; /* the first of six: the sums and the marks of grad_q, grad_k and grad_v */
} regions;

/* How many of the variant's passes are over tiles of queries. */
static lacuna_status count_query_passes(const lc_job *job, const char *lowering, int *count, lacuna_error *err) {
    lc_lowering **lowerings = NULL;
    lacuna_status status = *lowering ? lc_lower(job->pattern, false, &lowerings, err) : LACUNA_OK;
    *count = 0;
    for (int i = 0; !status && i < arrlen(lowerings); i++)
        if (strcmp(lc_lowering_name(lowerings[i]), lowering) == 0)
            *count = lc_pass_count(lowerings[i]);
    lc_lowerings_free(lowerings);
    return status;
}

static lacuna_status resolve(const lc_variant *variant, backward_variant *v, lacuna_error *err) {
    lc_side_names names = lc_split_side_names(variant->lowering);
    v->fused = !*names.of[0] || !*names.of[1];
    if (!*names.of[0] && !*names.of[1])
        return lc_fail(err, LACUNA_INVALID, "a backward lowering is q=NAME, k=NAME or q=NAME,k=NAME, but this is '%s'",
                       variant->lowering);
    if (v->fused && v->job.problem.options & (LACUNA_DETERMINISTIC | LACUNA_PINNED))
        return lc_fail(err, LACUNA_INVALID, "'%s' adds gradients atomically, so it is not deterministic",
                       variant->lowering);
    int query_passes = variant->pass_count;
    if (*names.of[1])
        LC_TRY(count_query_passes(&v->job, names.of[0], &query_passes, err));
    if (query_passes > variant->pass_count)
        return lc_fail(err, LACUNA_INVALID, "the lowering '%s' has more than %d passes", variant->lowering,
                       variant->pass_count);
    for (int side = 0; side < 2; side++) {
        if (!*names.of[side])
            continue;
        lc_variant part = {.pass_count = side ? variant->pass_count - query_passes : query_passes};
        memcpy(part.lowering, names.of[side], sizeof part.lowering);
        memcpy(part.passes, variant->passes + v->kernel_count, part.pass_count * sizeof *part.passes);
        LC_TRY(lc_resolve_variant(&v->job, &lc_backward_models[side][v->fused], &part, &v->sides[side], err));
        for (int i = 0; i < part.pass_count; i++, v->kernel_count++) {
            v->kernels[v->kernel_count] = v->sides[side].steps[i];
            v->kernels[v->kernel_count].step.index = v->kernel_count;
        }
    }
    return LACUNA_OK;
}

static bool is_atomic(const backward_variant *v, bool of_keys) { return v->sides[of_keys].step_count == 0; }

static bool leaves_copies(const lc_kernel *k) { return lc_leaves_copies(&k->step, &k->knobs); }

static void add_sums(const backward_variant *v, bool of_keys, int width, lc_manifest *manifest) {
    const lc_resolved_variant *side = &v->sides[of_keys];
    bool copies = false, atomic = is_atomic(v, of_keys);
    for (int i = 0; i < side->step_count; i++)
        copies |= leaves_copies(&side->steps[i]);
    bool marked = side->step_count > 1 || copies;
    lc_size rows = of_keys ? LC_SIZE_K_ROWS : LC_SIZE_Q_ROWS,
            planes = of_keys && !copies ? LC_SIZE_KV_HEADS : LC_SIZE_HEADS;
    lc_add_region(manifest, (lc_formula){{{atomic || marked ? width * 4 : 0, {{rows}, {planes}}}}}, atomic);
    lc_add_region(manifest, (lc_formula){{{marked, {{rows}, {LC_SIZE_HEADS}}}}}, true);
}

static regions add_regions(const backward_variant *v, lc_manifest *manifest) {
    const lacuna_problem *p = &v->job.problem;
    regions r = {lc_add_schedule_regions(v->kernels, v->kernel_count, (p->dim + p->value_dim) * 4, manifest)};
    r.statistics = lc_add_region(manifest, (lc_formula){{{8, {{LC_SIZE_Q_ROWS}, {LC_SIZE_HEADS}}}}}, false);
    r.sums = manifest->region_count;
    add_sums(v, false, p->dim, manifest);
    add_sums(v, true, p->dim, manifest);
    add_sums(v, true, p->value_dim, manifest);
    return r;
}

static void emit_regions(FILE *out, const regions *r) {
    fputs("\n// Where gradients are added up.\n", out);
    lc_emit_constant(out, "STATISTICS_REGION", r->statistics);
    lc_emit_constant(out, "SUMS_REGION", r->sums);
}

/* Defines `name` for both widths, which overload it if they differ. */
static void emit_products(FILE *out, lacuna_dtype dtype, lc_product product, int other_columns) {
    lc_emit_product(out, dtype, product);
    if (other_columns != product.columns) {
        product.columns = other_columns;
        lc_emit_product(out, dtype, product);
    }
}

static void add_kernel(const lc_kernel *k, const regions *r, lc_program *program) {
    const lacuna_problem *p = &k->step.job.problem;
    lc_unit unit;
    lc_begin_pass(&unit, k, "backward", r->schedule, 2, program);
    emit_regions(unit.out, r);
    lc_emit_constant(unit.out, "FUSED", k->step.model->fused);
    if (lc_is_hopper(k)) {
        lc_emit_product(unit.out, p->dtype, (lc_product){"multiply_across", KNOB_OF(k, KEYS)});
        emit_products(unit.out, p->dtype,
                      (lc_product){"multiply_along", p->dim, .a_in_registers = true, .b_transposed = true},
                      p->value_dim);
        emit_products(unit.out, p->dtype,
                      (lc_product){"multiply_piece", lc_swizzle_bytes(p->dim * 2) / 2, .a_transposed = true,
                                   .b_transposed = true},
                      lc_swizzle_bytes(p->value_dim * 2) / 2);
    }
    fprintf(unit.out, "\n#include \"templates/backward/%s.cu\"\n", lc_is_hopper(k) ? "hopper" : "portable");
    lc_end_pass(&unit, k, program);
}

static int add_row_unit(const backward_variant *v, const regions *r, lc_program *program) {
    lc_unit unit;
    lc_unit_begin(&unit, &v->job, "the small kernels of the backward operation");
    emit_regions(unit.out, r);
    lc_emit_constant(unit.out, "ATOMIC_KEYS", is_atomic(v, true));
    lc_emit_constant(unit.out, "SINK_INPUT", v->job.pattern->sink_input);
    lc_emit_constant(unit.out, "THREADS", ROW_THREADS);
    lc_emit_constant(unit.out, "SINK_THREADS", SINK_THREADS);
    fputs("\n#include \"templates/backward/rows.cu\"\n", unit.out);
    return lc_unit_end(&unit, program, v->job.target, false, -1);
}

static void add_row_launch(lc_manifest *manifest, int unit, const char *entry, bool of_keys) {
    lc_size rows = of_keys ? LC_SIZE_K_ROWS : LC_SIZE_Q_ROWS, heads = of_keys ? LC_SIZE_KV_HEADS : LC_SIZE_HEADS;
    lc_formula blocks = {{{1, {{rows, ROWS_IN_BLOCK}, {heads}}}}};
    lc_add_launch(manifest, entry, (lc_launch){unit, .threads = ROW_THREADS, .blocks_per_sm = 32, .blocks = blocks});
}

static void write_program(const backward_variant *v, lc_program *program) {
    lc_manifest *manifest = &program->manifest;
    for (int side = 0; side < 2; side++)
        if (v->sides[side].lowering)
            lc_add_preparation(&v->job, v->sides[side].lowering, program);
    regions r = add_regions(v, manifest);
    int rows = add_row_unit(v, &r, program);
    add_row_launch(manifest, rows, "take_statistics", false);
    if (v->job.pattern->sink_input >= 0)
        lc_add_launch(
            manifest, "sum_sink_gradients",
            (lc_launch){rows, .threads = SINK_THREADS, .blocks_per_sm = 2, .blocks = {{{1, {{LC_SIZE_HEADS}}}}}});
    for (int i = 0; i < v->kernel_count; i++)
        add_kernel(&v->kernels[i], &r, program);
    if (is_atomic(v, false))
        add_row_launch(manifest, rows, "finish_queries", false);
    if (is_atomic(v, true) || leaves_copies(&v->kernels[v->kernel_count - 1]))
        add_row_launch(manifest, rows, "finish_keys", true);
}

lacuna_status lc_backward_program(const lc_job *job, const lc_variant *variant, lc_program *program,
                                  lacuna_error *err) {
    backward_variant v = {0};
    lacuna_status status = lc_backward_job(job, &v.job, err);
    if (!status)
        status = resolve(variant, &v, err);
    if (!status)
        write_program(&v, program);
    lc_lowerings_free(v.sides[0].lowerings);
    lc_lowerings_free(v.sides[1].lowerings);
    return status;
}
