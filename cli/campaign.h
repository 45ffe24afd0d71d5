/* What `build` and `tune` share: going through a list of problems, with a progress line and a clean stop on Ctrl-C. */
#ifndef LC_CAMPAIGN_H
#define LC_CAMPAIGN_H

#include "cli/print.h"
#include "cli/problems.h"

typedef struct {
    const lc_options *options;
    lacuna_compiler *compiler;
    int index, count;      /* of the problem at hand */
    cJSON *results;        /* with --json, an object for each problem */
    lc_text_table summary; /* without it, printed at the end if it has rows */
} lc_campaign;

/* Does the work for one problem, and adds to its JSON `result`. */
typedef lacuna_status lc_campaign_step(lc_campaign *campaign, const lc_job *job, cJSON *result, lacuna_error *err);

/* A problem that no variant can serve is reported, and fails the whole once the others are done. */
lacuna_status lc_run_campaign(const lc_options *options, lc_campaign_step *step, lacuna_error *err);

/* Draws the progress line if stderr is a terminal. Returns false once the user has asked to stop. */
bool lc_show_progress(const lacuna_progress *progress, void *campaign);
void lc_clear_progress(void);

#endif
