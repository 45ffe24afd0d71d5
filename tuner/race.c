/* Trials: check a variant, time it, and record the outcome at once, so that a tuner that is stopped loses nothing. */
#include "tuner/race.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "runtime/problem.h"

enum { WORKLOAD_SEED = 1, DEFAULT_CANDIDATES = 24 };

static const lc_effort HEAT = {3, 15, 20e3}, FINAL = {7, 200, 1e6}, SIMULATED = {1, 1, 0};
static const double CLEAR_GAIN = 0.01, EVENT_RESOLUTION_US = 0.5, LEADING_MARGIN = 1.15;

/* By more than timings scatter. */
static bool clearly_faster(double time_us, double default_us) {
    return time_us < default_us * (1 - CLEAR_GAIN) && time_us < default_us - EVENT_RESOLUTION_US;
}

static bool report(void *context) {
    lc_race *race = context;
    return !race->options.progress || race->options.progress(&race->progress, race->options.context);
}

lacuna_status lc_race_open(lc_race *race, const lc_task *task, const lacuna_tune_options *options, lacuna_error *err) {
    *race = (lc_race){*task, options ? *options : (lacuna_tune_options){0}};
    if (race->options.candidates < 0 || !(race->options.deadline_s >= 0))
        return lc_fail(err, LACUNA_INVALID, "the number of candidates and the deadline must not be negative");
    if (race->options.candidates == 0)
        race->options.candidates = DEFAULT_CANDIDATES;
    double deadline_s = race->options.deadline_s > 0 ? race->options.deadline_s : lc_default_deadline_s(&task->gpu);
    race->worker = (lc_worker){&race->workload,
                               task->compiler->db,
                               race->options.device,
                               deadline_s,
                               {.keep_waiting = report, .context = race}};
    return lc_workload_make(task->pattern, &task->problem, WORKLOAD_SEED, &race->workload, err);
}

void lc_race_close(lc_race *race) {
    lc_worker_stop(&race->worker);
    lc_workload_free(&race->workload);
    for (int i = 0; i < arrlen(race->runners); i++) {
        free(race->runners[i].result.variant);
        free(race->runners[i].result.failure);
    }
    arrfree(race->runners);
}

static bool report_compiling(int done, int total, void *context) {
    lc_race *race = context;
    lacuna_progress progress = {"compiling", done, total, race->progress.best_us};
    return !race->options.progress || race->options.progress(&progress, race->options.context);
}

lacuna_status lc_race_compile(lc_race *race, lc_build *builds, int count, lacuna_error *err) {
    race->progress.stage = "timing";
    race->progress.total += count;
    return lc_compile_builds(race->task.compiler, builds, count, &(lc_compile_watcher){report_compiling, race}, err);
}

static lc_hash problem_id(const lc_race *race) {
    return lc_problem_id(&race->task.problem, race->task.pattern_hash.text);
}

static lacuna_status recall(lc_race *race, lc_runner *runner, lacuna_error *why, lacuna_error *err) {
    lc_hash problem = problem_id(race);
    lc_rows rows =
        lc_query(race->task.compiler->db,
                 "SELECT time_us, relative_error, failure FROM records WHERE (problem, gpu, program) = (?, ?, ?)",
                 "ttt", problem.text, race->task.gpu.name, runner->program.text);
    if ((runner->result.resumed = lc_next(&rows))) {
        runner->result.time_us = lc_column_real(&rows, 0);
        runner->result.relative_error = lc_column_real(&rows, 1);
        if (*lc_column_text(&rows, 2))
            lc_fail(why, LACUNA_COMPILE, "%s", lc_column_text(&rows, 2));
    }
    return lc_finish(&rows, err);
}

/* The simulator goes through the same steps, once, but its clock says nothing about a GPU. */
static lacuna_status measure(lc_race *race, int count, const lc_hash *programs, lc_effort effort, double *times_us,
                             lacuna_error *err) {
    bool simulated = race->task.gpu.simulated;
    LC_TRY(lc_worker_time(&race->worker, count, programs, simulated ? SIMULATED : effort, times_us, err));
    if (simulated)
        memset(times_us, 0, count * sizeof *times_us);
    return LACUNA_OK;
}

static lacuna_status judge(lc_race *race, const lc_build *build, const int *tolerated, lacuna_trial *result,
                           lacuna_error *why) {
    if (build->failure)
        return lc_fail(why, LACUNA_COMPILE, "%s", build->failure);
    for (int pass = 0; pass < build->variant.pass_count; pass++) {
        if (build->flaws[pass] <= tolerated[pass])
            continue;
        if (build->flaws[pass] >= LC_SERIALISED)
            return lc_fail(why, LACUNA_COMPILE, "ptxas serialises its wgmma instructions");
        return lc_fail(why, LACUNA_COMPILE, "it spills %d bytes of registers", build->flaws[pass]);
    }
    if (lc_check_fit(&build->program->manifest, &race->task.problem, &race->task.gpu, why) != LACUNA_OK)
        return why->status = LACUNA_COMPILE;
    LC_TRY(lc_worker_check(&race->worker, build->id, &result->relative_error, why));
    return measure(race, 1, &build->id, HEAT, &result->time_us, why);
}

/* Leaves a rejection's reason in `why`. Anything else that goes wrong is no fact about the variant, and ends the race.
 */
static lacuna_status run_trial(lc_race *race, const lc_build *build, const int *tolerated, lc_runner *runner,
                               lacuna_error *why, lacuna_error *err) {
    if (!race->options.again)
        LC_TRY(recall(race, runner, why, err));
    if (runner->result.resumed)
        return LACUNA_OK;
    lacuna_trial *result = &runner->result;
    lacuna_status status = judge(race, build, tolerated, result, why);
    if (status != LACUNA_OK && status != LACUNA_COMPILE)
        return lc_fail(err, status, "%s", why->message);
    lc_record record = {problem_id(race),
                        build->id,
                        race->task.gpu.name,
                        build->text,
                        result->time_us,
                        status == LACUNA_OK ? result->relative_error : 0,
                        status == LACUNA_OK ? "" : why->message};
    return lc_store_record(race->task.compiler->db, &record, true, err);
}

static lacuna_status add_runner(lc_race *race, const lc_build *build, const int *tolerated, lacuna_error *err) {
    lc_runner runner = {.program = build->id};
    lacuna_error why = {0};
    LC_TRY(run_trial(race, build, tolerated, &runner, &why, err));
    runner.result.variant = strdup(build->text);
    runner.result.failure = why.status == LACUNA_OK ? NULL : strdup(why.message);
    arrput(race->runners, runner);
    if (!runner.result.variant || (why.status != LACUNA_OK && !runner.result.failure))
        return lc_no_memory(err);
    if (why.status == LACUNA_OK && (race->progress.best_us == 0 || runner.result.time_us < race->progress.best_us))
        race->progress.best_us = runner.result.time_us;
    return LACUNA_OK;
}

lacuna_status lc_race_try(lc_race *race, const lc_build *build, const int tolerated[LC_MAX_PASSES], int *index,
                          lacuna_error *err) {
    *index = 0;
    while (*index < arrlen(race->runners) && strcmp(race->runners[*index].program.text, build->id.text) != 0)
        ++*index;
    if (*index == arrlen(race->runners))
        LC_TRY(add_runner(race, build, tolerated, err));
    race->progress.done++;
    return report(race) ? LACUNA_OK : lc_interrupted(err);
}

static int by_standing(const void *left, const void *right) {
    const lacuna_trial *a = &((const lc_runner *)left)->result, *b = &((const lc_runner *)right)->result;
    if (!a->failure != !b->failure)
        return a->failure ? 1 : -1;
    if (!a->failure && a->time_us != b->time_us)
        return a->time_us < b->time_us ? -1 : 1;
    return a->is_default != b->is_default ? b->is_default - a->is_default : strcmp(a->variant, b->variant);
}

static void move_runner(lc_runner *runners, int from, int to) {
    lc_runner moved = runners[from];
    memmove(runners + to + 1, runners + to, (from - to) * sizeof *runners);
    runners[to] = moved;
}

/* Brings the close finishers and the default to the front, and returns their count. */
static int gather_finalists(lc_runner *runners) {
    int count = 1;
    while (count < arrlen(runners) && count < LC_MAX_RIVALS - 1 && !runners[count].result.failure &&
           runners[count].result.time_us < runners[0].result.time_us * LEADING_MARGIN)
        count++;
    for (int i = count; i < arrlen(runners); i++) {
        if (runners[i].result.is_default && !runners[i].result.failure) {
            move_runner(runners, i, count);
            return count + 1;
        }
    }
    return count;
}

lacuna_status lc_race_finish(lc_race *race, lacuna_error *err) {
    lc_runner *runners = race->runners;
    qsort(runners, arrlen(runners), sizeof *runners, by_standing);
    if (runners[0].result.failure)
        return lc_fail(err, LACUNA_COMPILE, "none of %d variants passed%s. '%s' was rejected: %s", (int)arrlen(runners),
                       runners[0].result.resumed ? ", by the records of an earlier run" : "", runners[0].result.variant,
                       runners[0].result.failure);
    int count = gather_finalists(runners);
    lc_hash programs[LC_MAX_RIVALS];
    double times_us[LC_MAX_RIVALS];
    for (int i = 0; i < count; i++)
        programs[i] = runners[i].program;
    race->progress.stage = "re-timing";
    if (!report(race))
        return lc_interrupted(err);
    LC_TRY(measure(race, count, programs, FINAL, times_us, err));
    for (int i = 0; i < count; i++)
        runners[i].result.time_us = times_us[i];
    qsort(runners, count, sizeof *runners, by_standing);
    for (int i = 1; i < count; i++) {
        if (runners[i].result.is_default && !clearly_faster(runners[0].result.time_us, runners[i].result.time_us))
            move_runner(runners, i, 0);
    }
    return LACUNA_OK;
}
