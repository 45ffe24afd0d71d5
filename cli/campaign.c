/* Running a step on each problem of a list. */
#include "cli/campaign.h"

#include <signal.h>
#include <stb_ds.h>
#include <unistd.h>

#include "common/error.h"

static volatile sig_atomic_t asked_to_stop;

static void note_signal(int number) { asked_to_stop = number; }

/* A second signal ends the process at once, which loses nothing either. */
static void catch_signals(void) {
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

void lc_clear_progress(void) {
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

bool lc_show_progress(const lacuna_progress *progress, void *context) {
    enum { WIDTH = 24 };
    const lc_campaign *campaign = context;
    if (isatty(STDERR_FILENO)) {
        char bar[WIDTH + 1] = "";
        for (int i = 0; i < WIDTH; i++)
            bar[i] = i * progress->total < progress->done * WIDTH ? '#' : '-';
        fprintf(stderr, "\r%s[%s] %d/%d %s%s\033[K",
                campaign->count > 1 ? lc_say("%d of %d ", campaign->index + 1, campaign->count).text : "", bar,
                progress->done, progress->total, progress->stage,
                progress->best_us > 0 ? lc_say(", best %s", lc_say_time(progress->best_us).text).text : "");
    }
    return !asked_to_stop;
}

static lacuna_status run_steps(lc_campaign *campaign, const lc_job *jobs, lc_campaign_step *step, lacuna_error *err) {
    int failures = 0;
    for (; campaign->index < campaign->count; campaign->index++) {
        const lc_job *job = &jobs[campaign->index];
        cJSON *result = lc_json_append_object(campaign->results);
        lc_json_add_problem(result, &job->problem);
        lacuna_status status = asked_to_stop ? LACUNA_INTERRUPTED : step(campaign, job, result, err);
        lc_clear_progress();
        fflush(stdout);
        if (!status)
            continue;
        if (asked_to_stop)
            status =
                lc_fail(err, LACUNA_INTERRUPTED, "stopped. What was finished is stored, and the same command resumes");
        cJSON_AddStringToObject(result, "error", err->message);
        if (campaign->count == 1 ||
            (status != LACUNA_INVALID && status != LACUNA_COMPILE && status != LACUNA_NO_MEMORY))
            return status;
        fprintf(stderr, "%s, %s, %s: %s\n", LC_PROBLEM_CELLS(&job->problem), err->message);
        failures++;
    }
    return failures ? lc_fail(err, LACUNA_COMPILE, "%d of %d problems failed", failures, campaign->count) : LACUNA_OK;
}

static lacuna_status run_list(const lc_options *options, const lc_job_list *list, lc_campaign_step *step,
                              lacuna_error *err) {
    catch_signals();
    lc_campaign campaign = {.options = options, .count = arrlen(list->jobs)};
    LC_TRY(lacuna_compiler_open(&(lacuna_compiler_options){.db_path = options->db}, &campaign.compiler, err));
    cJSON *report = cJSON_CreateObject();
    campaign.results = cJSON_AddArrayToObject(report, "results");
    lacuna_status status = run_steps(&campaign, list->jobs, step, err);
    lacuna_compiler_close(campaign.compiler);
    lc_print_either(options->json, report, &campaign.summary);
    return status;
}

lacuna_status lc_run_campaign(const lc_options *options, lc_campaign_step *step, lacuna_error *err) {
    lc_job_list list = {0};
    lacuna_status status = lc_list_jobs(options, &list, err);
    if (!status && options->dry_run)
        lc_job_list_print(&list, options->json);
    else if (!status)
        status = run_list(options, &list, step, err);
    lc_job_list_free(&list);
    return status;
}
