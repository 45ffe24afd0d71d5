/* Writes a recurrence's variant: its units, and the manifest that launches them. */
#include <string.h>
#include <sys/param.h>

#include "common/error.h"
#include "gen/emit/emit.h"
#include "gen/linear/linear.h"

/* Blocks take items in a fixed order, so many blocks even out the work. */
enum { WAVES = 64, LINK_THREADS = 128, PROJECT_BLOCKS_PER_SM = 2 };

/* Every variant has all the regions, so that their numbers do not depend on the knobs. Those not in use are empty. */
enum { CUT_STATES, FIRST_STATES, CUT_DECAYS, NORMALISER, QUERY_FEATURES, KEY_FEATURES, PEAK, RISE, REGIONS };
static const char *const region_names[REGIONS] = {
    "CUT_STATES_REGION",     "FIRST_STATES_REGION", "CUT_DECAYS_REGION", "NORMALISER_REGION",
    "QUERY_FEATURES_REGION", "KEY_FEATURES_REGION", "PEAK_REGION",       "RISE_REGION"};

static bool keeps_normaliser(const lc_recurrence *r) { return r->layer->normalised && r->slices > 1; }

static void add_regions(const lc_recurrence *r, lc_manifest *manifest) {
    int64_t row_bytes = 4 * r->shape.state_columns, state_bytes = r->shape.state_rows * row_bytes;
    int64_t decay_bytes = r->template == LC_SCAN ? state_bytes : row_bytes;
    lc_region *regions = manifest->regions;
    manifest->region_count = REGIONS;
    regions[CUT_STATES].bytes = (lc_formula){{{KNOB_OF(r, SPLIT) * state_bytes, {{LC_SIZE_SMS, r->slices}}}}};
    regions[FIRST_STATES] = regions[CUT_STATES];
    regions[CUT_DECAYS].bytes = (lc_formula){{{KNOB_OF(r, SPLIT) * decay_bytes, {{LC_SIZE_SMS, r->slices}}}}};
    if (keeps_normaliser(r))
        regions[NORMALISER].bytes = (lc_formula){{{row_bytes, {{LC_SIZE_BATCH}, {LC_SIZE_HEADS}}}}};
    if (r->layer->projected)
        regions[QUERY_FEATURES].bytes = (lc_formula){{{row_bytes / 2, {{LC_SIZE_Q_ROWS}, {LC_SIZE_KV_HEADS}}}}};
    regions[KEY_FEATURES] = regions[QUERY_FEATURES];
    if (r->layer->given[LC_PEAK])
        regions[PEAK] = regions[RISE] = (lc_region){{{{4, {{LC_SIZE_BATCH}, {LC_SIZE_KV_HEADS}}}}}, true};
}

static void emit_real(FILE *out, const char *name, double value) {
    fprintf(out, "constexpr float %s = ", name);
    lc_print_real(out, value);
    fputs(";\n", out);
}

static void begin_unit(lc_unit *unit, const lc_recurrence *r, const char *title, bool keeps_row) {
    const lc_layer *layer = r->layer;
    const struct {
        const char *name;
        int value;
    } facts[] = {
        {"FEATURES", r->shape.state_columns},
        {"PROJECTED", layer->projected},
        {"HAS_PEAK", layer->given[LC_PEAK]},
        {"MAPS_FEATURES", layer->given[LC_FEATURE] && !layer->projected},
        {"NORMALISED", layer->normalised},
        {"KEEPS_NORMALISER", keeps_row},
        {"READS_FIRST", layer->reads_first},
        {"HAS_WRITE", layer->given[LC_WRITE]},
        {"HAS_DECAY", layer->given[LC_DECAY]},
        {"KEY_DECAY", r->decays_keys},
        {"CELL_DECAY", lc_decay_kind_of(layer) == LC_CELL_DECAY},
        {"STEP_GATE", lc_layer_reads(layer, LC_AT_GATE)},
        {"KEY_GATE", lc_layer_reads(layer, LC_AT_KEY_GATE)},
        {"VALUE_GATE", lc_layer_reads(layer, LC_AT_VALUE_GATE)},
        {"OUT_GATE", lc_layer_reads(layer, LC_AT_OUT_GATE)},
        {"GATE_BYTES", lc_gate_element_bytes(&r->job->problem)},
    };
    lc_unit_begin(unit, r->job, title);
    fputs("\n// The layer.\n", unit->out);
    for (int i = 0; i < LC_COUNT(facts); i++)
        lc_emit_constant(unit->out, facts[i].name, facts[i].value);
    emit_real(unit->out, "EPSILON", layer->epsilon);
    emit_real(unit->out, "FLOOR", layer->floor);
    for (int i = 0; i < REGIONS; i++)
        lc_emit_constant(unit->out, region_names[i], i);
    fputs("\n#include \"templates/linear/layer.cuh\"\n", unit->out);
    lc_emit_layer(unit->out, r->job->pattern, &r->job->problem);
}

static void include(lc_unit *unit, const char *name) {
    fprintf(unit->out, "#include \"templates/linear/%s.cu\"\n", name);
}

/* The launch is of the unit that is being written. */
static void add_launch(lc_program *program, lc_launch launch) {
    launch.unit = program->manifest.unit_count;
    lc_add_launch(&program->manifest, launch.entry, launch);
}

static void add_projection(const lc_recurrence *r, lc_program *program) {
    lc_unit unit;
    begin_unit(&unit, r, "the features of a linear layer", false);
    lc_emit_constant(unit.out, "PROJECTION_INPUT", r->layer->projection_input);
    include(&unit, "project");
    lc_formula tiles = {{{2, {{LC_SIZE_Q_ROWS, 16}, {LC_SIZE_KV_HEADS}}}}};
    if (r->layer->given[LC_PEAK])
        add_launch(program, (lc_launch){0, "peak_keys", r->layer->projected, 0, PROJECT_BLOCKS_PER_SM, tiles});
    add_launch(program, (lc_launch){0, "project", r->layer->projected, 0, PROJECT_BLOCKS_PER_SM, tiles});
    lc_unit_end(&unit, program, r->job->target, false, -1);
}

static void add_prefill(const lc_recurrence *r, lc_unit *unit, lc_launch launch, lc_program *program) {
    include(unit, r->template == LC_SCAN ? "scan" : "chunked");
    include(unit, "prefill");
    if (KNOB_OF(r, SPLIT)) {
        include(unit, "link");
        add_launch(program, (lc_launch){0, "sum_pieces", r->threads, r->shared_bytes, KNOB_OF(r, SPLIT)});
        add_launch(program, (lc_launch){0, "link_pieces", LINK_THREADS, .blocks_per_sm = 16});
    }
    launch.blocks.terms[1] = (lc_formula_term){KNOB_OF(r, SPLIT), {{LC_SIZE_SMS}}};
    add_launch(program, launch);
}

static void add_recurrence(const lc_recurrence *r, lc_program *program) {
    lc_unit unit;
    begin_unit(&unit, r, r->template == LC_ONE_STEP ? "a linear layer, step by step" : "the prefill of a linear layer",
               keeps_normaliser(r));
    lc_emit_knobs(unit.out, &r->knobs);
    fputs("\n// What follows from them.\n", unit.out);
    lc_emit_constant(unit.out, "THREADS", r->threads);
    lc_emit_constant(unit.out, "BLOCKS_PER_SM", r->blocks_per_sm);
    lc_emit_constant(unit.out, "SHARED_BYTES", r->shared_bytes);
    lc_emit_constant(unit.out, "LANES", r->lanes);
    lc_emit_constant(unit.out, "LINK_THREADS", LINK_THREADS);
    lc_emit_constant(unit.out, "SHORTEST_PIECE", LC_SHORTEST_PIECE);
    lc_formula heads = {{{1, {{LC_SIZE_BATCH}, {LC_SIZE_HEADS}}}}};
    if (keeps_normaliser(r)) {
        include(&unit, "keep_normaliser");
        add_launch(program, (lc_launch){0, "keep_normaliser", r->shape.state_columns, 0, WAVES, heads});
    }
    lc_launch launch = {0, "prefill", r->threads, r->shared_bytes, r->blocks_per_sm * WAVES, heads};
    launch.blocks.terms[0].coefficient = r->slices;
    if (r->template == LC_ONE_STEP) {
        include(&unit, "step");
        snprintf(launch.entry, sizeof launch.entry, "decode");
        add_launch(program, launch);
    } else {
        add_prefill(r, &unit, launch, program);
    }
    lc_unit_end(&unit, program, r->job->target, false, 0);
}

lacuna_status lc_recurrence_program(const lc_job *job, const lc_variant *variant, lc_program *program,
                                    lacuna_error *err) {
    lc_linear_template template = 0;
    while (template <LC_LINEAR_TEMPLATES &&strcmp(lc_linear_lowerings[template], variant->lowering) != 0)
        template ++;
    if (template == LC_LINEAR_TEMPLATES || variant->pass_count != 1)
        return lc_fail(err, LACUNA_INVALID, "a recurrence has one pass, of the lowering 'chunks', 'scan' or 'step'");
    lc_recurrence r;
    const char *reason = lc_fit_recurrence(job, template, &variant->passes[0], &r);
    if (reason)
        return lc_fail(err, LACUNA_INVALID, "'%s' cannot use these knobs: %s", variant->lowering, reason);
    program->manifest.layer = r.shape;
    add_regions(&r, &program->manifest);
    if (r.layer->projected)
        add_projection(&r, program);
    add_recurrence(&r, program);
    return LACUNA_OK;
}
