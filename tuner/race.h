/* A race: the trials of one task's variants. tune.c decides which to try. */
#ifndef LC_RACE_H
#define LC_RACE_H

#include "tuner/build.h"
#include "tuner/worker.h"

typedef struct {
    lacuna_trial result; /* owns its texts */
    lc_hash program;
} lc_runner;

typedef struct {
    lc_task task;
    lacuna_tune_options options;
    lc_workload workload;
    lc_worker worker;
    lc_runner *runners; /* an stb_ds array */
    lacuna_progress progress;
} lc_race;

/* Close the race on failure too. It must not move while it is open. */
lacuna_status lc_race_open(lc_race *race, const lc_task *task, const lacuna_tune_options *options, lacuna_error *err);
void lc_race_close(lc_race *race);

/* Compiles the builds, which it counts into the progress. */
lacuna_status lc_race_compile(lc_race *race, lc_build *builds, int count, lacuna_error *err);

/* Gives a compiled build its trial, unless this race or a stored record has one, and returns its runner's index. A
 * build with more flaws in some pass than `tolerated` is rejected without a run. */
lacuna_status lc_race_try(lc_race *race, const lc_build *build, const int tolerated[LC_MAX_PASSES], int *index,
                          lacuna_error *err);

/* Times the leaders and the default again, in turns, and moves the winner to the front. */
lacuna_status lc_race_finish(lc_race *race, lacuna_error *err);

#endif
