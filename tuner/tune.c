/* The search: which variants to try. Each promising lowering starts from the cost model's choice, and its passes are
 * tuned one by one, each with the best setting so far of the others. */
#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "tuner/race.h"
#include "tuner/settings.h"

enum { MOST_LOWERINGS = 3 };

static const double PROMISING_RATIO = 2; /* of a lowering's estimate to the best */

/* The state of one lowering's search. */
typedef struct {
    const lc_choices *choices;
    lc_variant best;
    double best_us;               /* infinite until a variant passes */
    int tolerated[LC_MAX_PASSES]; /* the default's flaws: no candidate that ranks near it does better */
    int allowance;                /* trials left to the pass at hand */
} search;

static lacuna_status try_builds(lc_race *race, search *state, lc_build *builds, int count, lacuna_error *err) {
    LC_TRY(lc_race_compile(race, builds, count, err));
    for (int i = 0; i < count; i++) {
        int index;
        LC_TRY(lc_race_try(race, &builds[i], state->tolerated, &index, err));
        const lacuna_trial *result = &race->runners[index].result;
        if (!result->failure && result->time_us < state->best_us) {
            state->best = builds[i].variant;
            state->best_us = result->time_us;
        }
    }
    return LACUNA_OK;
}

/* Tries a pass's settings from number `first` on, less those that do not fit, while its allowance lasts. */
static lacuna_status try_settings(lc_race *race, search *state, int pass, const lc_knobs *settings, int first,
                                  lacuna_error *err) {
    lc_build *builds = NULL;
    lacuna_status status = LACUNA_OK;
    for (int i = first; status == LACUNA_OK && i < arrlen(settings) && arrlen(builds) < state->allowance; i++) {
        lc_variant variant = state->best;
        lc_build build;
        variant.passes[pass] = settings[i];
        if ((status = lc_build_generate(&race->task, &variant, &build, err)) == LACUNA_OK)
            arrput(builds, build);
        status = status == LACUNA_INVALID ? LACUNA_OK : status;
    }
    state->allowance -= (int)arrlen(builds);
    if (status == LACUNA_OK && builds)
        status = try_builds(race, state, builds, (int)arrlen(builds), err);
    for (int i = 0; i < arrlen(builds); i++)
        lc_build_free(&builds[i]);
    arrfree(builds);
    return status;
}

/* Half of the allowance goes by the cost model's ranking. Then the search climbs from the leader, one knob at a time,
 * and what that leaves goes by the ranking again. */
static lacuna_status tune_pass(lc_race *race, search *state, int pass, int wanted, lacuna_error *err) {
    const lc_candidate *ranked = state->choices->candidates[pass];
    lc_knobs *picked = NULL;
    arrput(picked, state->best.passes[pass]); /* It has had its trial. */
    state->allowance = wanted - 1;
    lacuna_status status = LACUNA_OK;
    for (int round = 0; status == LACUNA_OK && state->allowance > 0; round++) {
        int known = (int)arrlen(picked);
        if (round > 0)
            lc_pick_neighbours(ranked, state->best.passes[pass], &picked);
        if (arrlen(picked) == known)
            lc_pick_by_rank(ranked, round == 0 ? wanted / 2 + 1 : known + state->allowance, &picked);
        if (arrlen(picked) == known)
            break;
        status = try_settings(race, state, pass, picked, known, err);
    }
    arrfree(picked);
    return status;
}

static lacuna_status tune_lowering(lc_race *race, const lc_choices *choices, int wanted, lacuna_error *err) {
    lc_build first;
    LC_TRY(lc_build_default(&race->task, choices, &first, err));
    search state = {choices, first.variant, INFINITY};
    memcpy(state.tolerated, first.flaws, sizeof state.tolerated);
    lacuna_status status = try_builds(race, &state, &first, 1, err);
    lc_build_free(&first);
    if (race->runners)
        race->runners[0].result.is_default = true;
    for (int pass = 0; status == LACUNA_OK && pass < choices->pass_count; pass++)
        status = tune_pass(race, &state, pass, wanted, err);
    return status;
}

/* What serves the problem today also races, so that tuning never replaces it with something slower. */
static lacuna_status try_stored(lc_race *race, lacuna_error *err) {
    lc_build stored;
    lacuna_status status = lc_build_stored(&race->task, &stored, err);
    if (status != LACUNA_OK)
        return status == LACUNA_NOT_FOUND ? LACUNA_OK : status;
    search state = {0};
    for (int pass = 0; pass < LC_MAX_PASSES; pass++)
        state.tolerated[pass] = LC_UNCOMPILABLE;
    status = try_builds(race, &state, &stored, 1, err);
    lc_build_free(&stored);
    return status;
}

static lacuna_status search_all(lc_race *race, lacuna_error *err) {
    lc_choices *choices;
    LC_TRY(lc_task_choices(&race->task, &choices, err));
    int wanted = race->options.candidates;
    lacuna_status status = LACUNA_OK;
    for (int i = 0; status == LACUNA_OK && i < arrlen(choices) && i < MOST_LOWERINGS; i++) {
        if (choices[i].estimate_us <= choices[0].estimate_us * PROMISING_RATIO)
            status = tune_lowering(race, &choices[i], i == 0 ? wanted : (wanted + 1) / 2, err);
    }
    lc_choices_free(choices);
    return status == LACUNA_OK ? try_stored(race, err) : status;
}

static lacuna_status store_winner(const lc_race *race, lacuna_error *err) {
    const lc_task *task = &race->task;
    const lc_runner *winner = &race->runners[0];
    lc_choice choice = {task->problem,   task->gpu.arch,  task->gpu.name,         winner->result.variant,
                        winner->program, winner->program, winner->result.time_us, task->gpu.simulated};
    return lc_task_store(task, &choice, err);
}

/* Takes the trials' texts from the race. */
static lacuna_status fill_table(lc_race *race, lacuna_tuning *tuning, lacuna_error *err) {
    tuning->gpu = race->task.gpu;
    LC_TRY(lc_least_work(race->task.pattern, &race->task.problem, &tuning->flops, &tuning->bytes, err));
    if (!(tuning->trials = calloc(arrlen(race->runners) + 1, sizeof *tuning->trials)))
        return lc_no_memory(err);
    for (int i = 0; i < arrlen(race->runners); i++) {
        lacuna_trial trial = race->runners[i].result;
        trial.tflops = trial.time_us > 0 ? tuning->flops / trial.time_us * 1e-6 : 0;
        tuning->trials[tuning->trial_count++] = trial;
    }
    arrfree(race->runners);
    return LACUNA_OK;
}

lacuna_status lacuna_tune(lacuna_compiler *compiler, const lacuna_pattern *pattern, const lacuna_problem *problem,
                          const lacuna_tune_options *options, lacuna_tuning **out, lacuna_error *err) {
    *out = NULL;
    lc_task task;
    LC_TRY(lc_task_for_device(compiler, pattern, problem, options ? options->device : 0, &task, err));
    lacuna_tuning *tuning = calloc(1, sizeof *tuning);
    if (!tuning)
        return lc_no_memory(err);
    lc_race race;
    lacuna_status status = lc_race_open(&race, &task, options, err);
    if (status == LACUNA_OK)
        status = search_all(&race, err);
    if (status == LACUNA_OK)
        status = lc_race_finish(&race, err);
    if (status == LACUNA_OK)
        status = store_winner(&race, err);
    if (status == LACUNA_OK)
        status = fill_table(&race, tuning, err);
    lc_race_close(&race);
    if (status == LACUNA_OK)
        *out = tuning;
    else
        lacuna_tuning_free(tuning);
    return status;
}

void lacuna_tuning_free(lacuna_tuning *tuning) {
    if (!tuning)
        return;
    for (int i = 0; i < tuning->trial_count; i++) {
        free(tuning->trials[i].variant);
        free(tuning->trials[i].failure);
    }
    free(tuning->trials);
    free(tuning);
}
