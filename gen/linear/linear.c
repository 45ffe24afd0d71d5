/* The linear operation: its variants, and the work that it cannot avoid. */
#include "gen/linear/linear.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { KEPT_FOR_A_TEMPLATE = 48 };
static const double HOPELESS_TEMPLATE = 2; /* times the best estimate */

const char *const lc_linear_lowerings[LC_LINEAR_TEMPLATES] = {"chunks", "scan", "step"};

static const lc_knob_id knobs_of[LC_LINEAR_TEMPLATES][6] = {
    [LC_CHUNKS] = {LC_KNOB_CHUNK, LC_KNOB_SLICE, LC_KNOB_WARP_SLICE, LC_KNOB_STAGES, LC_KNOB_SPLIT, LC_KNOB_COUNT},
    [LC_SCAN] = {LC_KNOB_CHUNK, LC_KNOB_SLICE, LC_KNOB_STAGES, LC_KNOB_SPLIT, LC_KNOB_COUNT},
    [LC_ONE_STEP] = {LC_KNOB_SLICE, LC_KNOB_WARP_SLICE, LC_KNOB_COUNT},
};

static lc_choices choices_of(const lc_job *job, lc_linear_template template) {
    lc_choices choices = {.pass_count = 1};
    snprintf(choices.lowering, sizeof choices.lowering, "%s", lc_linear_lowerings[template]);
    lc_knobs knobs = {0};
    for (int number = 0; lc_knob_combination(knobs_of[template], number, &knobs); number++) {
        lc_recurrence recurrence;
        if (!lc_fit_recurrence(job, template, &knobs, &recurrence))
            arrput(choices.candidates[0], ((lc_candidate){knobs, lc_recurrence_us(&recurrence)}));
    }
    lc_keep_best_candidates(&choices.candidates[0], KEPT_FOR_A_TEMPLATE);
    choices.estimate_us = choices.candidates[0] ? choices.candidates[0]->estimate_us : 0;
    return choices;
}

static lacuna_status list_choices(const lc_job *job, lc_choices **out, lacuna_error *err) {
    if (job->pattern->layer->compressed_keys)
        return lc_compressed_attention.list_choices(job, out, err);
    /* A pinned plan also serves long sequences. A single step is exact in float32, so it never takes a chunk. */
    bool pinned = job->problem.options & LACUNA_PINNED;
    lc_linear_template prefill = lc_decay_kind_of(job->pattern->layer) == LC_CELL_DECAY ? LC_SCAN : LC_CHUNKS;
    lc_choices both[2] = {0};
    if (pinned || job->problem.q_len > 1)
        both[0] = choices_of(job, prefill);
    if (!pinned || !both[0].candidates[0])
        both[1] = choices_of(job, LC_ONE_STEP);
    for (int i = 0; i < 2; i++) {
        const lc_choices *other = &both[1 - i];
        bool hopeless = other->estimate_us > 0 && both[i].estimate_us > HOPELESS_TEMPLATE * other->estimate_us;
        if (both[i].candidates[0] && !hopeless)
            arrput(*out, both[i]);
        else
            arrfree(both[i].candidates[0]);
    }
    return LACUNA_OK;
}

static lacuna_status generate(const lc_job *job, const lc_variant *variant, lc_program *program, lacuna_error *err) {
    lc_sized_inputs(job->pattern, &job->problem, program->manifest.inputs);
    if (job->pattern->layer->compressed_keys)
        return lc_compressed_attention.generate(job, variant, program, err);
    return lc_recurrence_program(job, variant, program, err);
}

void lc_recurrence_work(const lc_layer *layer, const lacuna_problem *p, double *flops, double *bytes) {
    lacuna_layer_shape shape = lc_layer_shape(layer, p);
    double tokens = (double)p->batch * p->q_len, cells = (double)shape.state_rows * shape.state_columns;
    int gate_bytes = shape.gate_columns * lc_gate_element_bytes(p);
    int head_bytes = p->value_dim * (2 + lc_out_element_bytes(p)) + gate_bytes + 2 * shape.out_gate_columns;
    *flops = tokens * (4 * cells * p->heads + 4.0 * layer->projected * p->dim * p->kv_heads);
    *bytes = tokens * (4.0 * p->dim * p->kv_heads + (double)head_bytes * p->heads) + 8 * cells * p->batch * p->heads;
}

static lacuna_status least_work(const lc_job *job, double *flops, double *bytes, lacuna_error *err) {
    if (job->pattern->layer->compressed_keys)
        return lc_compressed_attention.least_work(job, flops, bytes, err);
    lc_recurrence_work(job->pattern->layer, &job->problem, flops, bytes);
    return LACUNA_OK;
}

const lc_operation lc_linear = {list_choices, generate, least_work};
