/* Lists the settings of each pass: every one that fits is estimated, and a varied few of the best are kept. */
#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "gen/attention/attention.h"
#include "gen/expr/sum.h"
#include "runtime/tensors.h"

enum { SAMPLED_ITEMS = 12, RESAMPLED_ITEMS = 192, KEPT_FOR_A_SHAPE = 8, KEPT_FOR_A_PASS = 96 };
enum { MOST_SAMPLED_TOKENS = 1 << 20, MOST_SAMPLED_ENTRIES = 1 << 22, FEWEST_SAMPLED_QUERIES = 64 };
static const double REPEAT_PENALTY = 0.025;  /* on each further setting of one shape, so that others get their turn */
static const double HOPELESS_LOWERING = 2.5; /* times the best estimate */

/* The knobs that shape a tile, which need a census. */
static const lc_knob_id shape_knobs[] = {LC_KNOB_TEMPLATE, LC_KNOB_ROWS, LC_KNOB_KEYS, LC_KNOB_PACK, LC_KNOB_COUNT};

/* Settings that are valid, but that differ from a simpler one only in what this pass cannot use. */
static bool is_pointless(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts,
                         const lc_census *census) {
    const int16_t *k = knobs->values;
    bool any_tma = facts->query_stride > 0;
    for (int part = 0; part < facts->part_count; part++)
        any_tma |= lc_part_takes_tma(&step->job.problem, facts, part);
    return (k[LC_KNOB_TMA] && !any_tma) || (k[LC_KNOB_SKIP_MASKED] && census->masked_tiles == 0) ||
           (k[LC_KNOB_SPLIT] && 2 * census->items > step->job.target->sm_count * k[LC_KNOB_SPLIT] &&
            step->job.problem.q_len > LC_SHORT_QUERIES) ||
           step->job.problem.kv_heads % k[LC_KNOB_NEAR_HEADS];
}

/* Packing only part of a group is worth a census if the whole group does not fit, or not packing at all. */
static bool is_natural_pack(const lacuna_problem *problem, const lc_knobs *knobs) {
    int ratio = problem->heads / problem->kv_heads, pack = knobs->values[LC_KNOB_PACK];
    for (int more = pack + 1; pack > 1 && more <= ratio && more <= knobs->values[LC_KNOB_ROWS]; more++)
        if (ratio % more == 0 && lc_knob_allows(LC_KNOB_PACK, more))
            return false;
    return true;
}

/* A loop over a group's heads joins their items. */
static lc_census with_head_loop(lc_census census, const lacuna_problem *problem, const lc_knobs *knobs) {
    int heads = knobs->values[LC_KNOB_HEAD_LOOP] ? problem->heads / problem->kv_heads : 1;
    census.items /= heads, census.live_items /= heads, census.longest_item_tiles *= heads;
    return census;
}

/* The sizes at which a step's census is taken, and the pattern's inputs for them. */
typedef struct {
    lacuna_problem problem;
    lacuna_input inputs[LACUNA_MAX_INPUTS];
} stand_in;

/* The problem, with fewer tokens if its inputs would take long to make. A list is made for the last queries only. */
static lacuna_problem affordable_problem(const lc_job *job) {
    lacuna_problem p = job->problem;
    int count;
    const lacuna_input_declaration *inputs = lc_graph_inputs(job->pattern->graph, &count);
    for (int i = 0; i < count; i++) {
        if (inputs[i].kind == LACUNA_INPUT_FLAGS || inputs[i].kind == LACUNA_INPUT_INTEGERS) {
            p.k_len = (int32_t)lc_least(p.k_len, MOST_SAMPLED_TOKENS);
            p.q_len = (int32_t)lc_least(p.q_len, MOST_SAMPLED_TOKENS);
        } else if (inputs[i].kind == LACUNA_INPUT_LIST) {
            int64_t rows = MOST_SAMPLED_ENTRIES / inputs[i].entries / lc_input_heads(&inputs[i], p.heads, p.kv_heads);
            p.q_len = (int32_t)lc_least(p.q_len, lc_most(rows * inputs[i].query_block, FEWEST_SAMPLED_QUERIES));
        }
    }
    return p;
}

static lc_census census_of(const lc_step *step, const lc_knobs *knobs, const stand_in *small, int samples) {
    lc_census census =
        lc_take_census(step->pass, lc_shape_of(knobs), KNOB(PACK), &small->problem, small->inputs, samples);
    double queries = (double)step->job.problem.q_len / small->problem.q_len;
    double rows = step->model->transposed ? (double)step->job.problem.k_len / small->problem.k_len : queries;
    census.items *= rows, census.live_items *= rows, census.longest_item_tiles *= queries / rows;
    census.tiles *= queries, census.masked_tiles *= queries;
    census.loaded_keys *= queries, census.tested_elements *= queries, census.halvings *= queries;
    return census;
}

static void add_shape(const lc_step *step, lc_knobs knobs, const stand_in *small, lc_candidate **all) {
    lc_pass_facts facts;
    if (!is_natural_pack(&step->job.problem, &knobs) || lc_why_shape_unfit(step, &knobs, &facts))
        return;
    lc_census census = {.items = -1};
    lc_candidate *found = NULL;
    for (int number = 0; lc_knob_combination(step->model->knobs[knobs.values[LC_KNOB_TEMPLATE]], number, &knobs);
         number++) {
        lc_resources resources;
        if (lc_why_unfit(step, &knobs, &facts, &resources))
            continue;
        if (census.items < 0)
            census = census_of(step, &knobs, small, SAMPLED_ITEMS);
        lc_census looped = with_head_loop(census, &step->job.problem, &knobs);
        if (!is_pointless(step, &knobs, &facts, &looped))
            arrput(found, ((lc_candidate){knobs, lc_estimate_us(step, &knobs, &facts, &resources, &looped)}));
    }
    lc_keep_best_candidates(&found, KEPT_FOR_A_SHAPE);
    for (int i = 0; i < arrlen(found); i++) {
        found[i].estimate_us *= 1 + REPEAT_PENALTY * i;
        arrput(*all, found[i]);
    }
    arrfree(found);
}

/* A small sample can miss rare long items, such as scattered global tokens. It misses them at every shape, so the
 * ranking stands, but lowerings are compared by a larger one. */
static void rescale_estimates(const lc_step *step, const stand_in *small, lc_candidate *candidates) {
    const lc_knobs *knobs = &candidates->knobs;
    lc_pass_facts facts;
    lc_resources resources;
    lc_why_shape_unfit(step, knobs, &facts);
    lc_why_unfit(step, knobs, &facts, &resources);
    lc_census census = census_of(step, knobs, small, RESAMPLED_ITEMS);
    census = with_head_loop(census, &step->job.problem, knobs);
    double factor = lc_estimate_us(step, knobs, &facts, &resources, &census) / candidates->estimate_us;
    for (int i = 0; i < arrlen(candidates); i++)
        candidates[i].estimate_us *= factor;
}

/* Puts last, for each switch of a template, the best setting that has room for it. */
static void add_switches(const lc_step *step, int template, lc_candidate **candidates) {
    for (const lc_knob_id *knob = step->model->switches[template]; *knob != LC_KNOB_COUNT; knob++) {
        for (int i = 0; i < arrlen(*candidates); i++) {
            lc_candidate switched = {(*candidates)[i].knobs, arrlast(*candidates).estimate_us};
            lc_pass_facts facts;
            lc_resources resources;
            switched.knobs.values[*knob] = 1;
            if (KNOB_OF(&switched, TEMPLATE) == template && !lc_why_shape_unfit(step, &switched.knobs, &facts) &&
                !lc_why_unfit(step, &switched.knobs, &facts, &resources)) {
                arrput(*candidates, switched);
                break;
            }
        }
    }
}

static lacuna_status list_step(const lc_step *step, lc_candidate **out, lacuna_error *err) {
    stand_in small = {affordable_problem(&step->job)};
    lacuna_problem sampled = small.problem;
    sampled.batch = (int32_t)lc_least(sampled.batch, LC_SAMPLED_SEQUENCES);
    lacuna_status status = lc_sample_mask_inputs(step->job.pattern, &sampled, small.inputs, err);
    lc_knobs knobs = {0};
    for (int number = 0; !status && lc_knob_combination(shape_knobs, number, &knobs); number++)
        add_shape(step, knobs, &small, out);
    lc_keep_best_candidates(out, KEPT_FOR_A_PASS);
    if (*out)
        rescale_estimates(step, &small, *out);
    add_switches(step, LC_HOPPER, out);
    add_switches(step, LC_PORTABLE, out);
    lc_sample_inputs_free(small.inputs);
    return status;
}

/* Adds the lowering to `all`, unless some pass has no setting or its estimate passes `limit_us`. */
static lacuna_status add_lowering(const lc_job *job, const lc_model *model, const lc_lowering *lowering,
                                  double limit_us, lc_choices **all, lacuna_error *err) {
    lc_choices choices = {0};
    snprintf(choices.lowering, sizeof choices.lowering, "%s", lc_lowering_name(lowering));
    lacuna_status status = LACUNA_OK;
    bool usable = lc_step_count(job, lowering) <= LC_MAX_PASSES;
    while (usable && choices.pass_count < lc_step_count(job, lowering)) {
        lc_step step = lc_step_at(job, model, lowering, choices.pass_count);
        lc_candidate **candidates = &choices.candidates[choices.pass_count++];
        status = list_step(&step, candidates, err);
        usable = !status && *candidates && (choices.estimate_us += (*candidates)->estimate_us) <= limit_us;
    }
    if (usable)
        arrput(*all, choices);
    for (int pass = 0; !usable && pass < choices.pass_count; pass++)
        arrfree(choices.candidates[pass]);
    return status;
}

lacuna_status lc_model_choices(const lc_job *job, const lc_model *model, lc_choices **out, lacuna_error *err) {
    lc_lowering **lowerings = NULL;
    lacuna_status status = lc_lower(job->pattern, model->transposed, &lowerings, err);
    double best_us = INFINITY;
    for (int i = 0; !status && i < arrlen(lowerings); i++) {
        bool is_last_resort = !*out && i + 1 == arrlen(lowerings);
        bool has_room = !(job->problem.options & LACUNA_ROLLING_CACHE && lc_lowering_indexes_keys(lowerings[i]));
        if ((lc_lowering_is_tight(lowerings[i]) && has_room) || is_last_resort)
            status = add_lowering(job, model, lowerings[i], best_us * HOPELESS_LOWERING, out, err);
        if (*out)
            best_us = fmin(best_us, arrlast(*out).estimate_us);
    }
    lc_lowerings_free(lowerings);
    return status;
}
