/* lacuna tune: races variants on a GPU, and stores the winners. */
#include <string.h>

#include "cli/campaign.h"
#include "cli/command.h"
#include "common/error.h"

enum { LEADERS = 8 };

static void add_trial(cJSON *object, const lacuna_trial *trial) {
    cJSON_AddStringToObject(object, "variant", trial->variant);
    lc_json_add_measured(object, "time_us", trial->time_us);
    lc_json_add_measured(object, "tflops", trial->tflops);
    if (trial->failure)
        cJSON_AddStringToObject(object, "failure", trial->failure);
    else
        cJSON_AddNumberToObject(object, "relative_error", trial->relative_error);
    cJSON_AddBoolToObject(object, "default", trial->is_default);
    cJSON_AddBoolToObject(object, "resumed", trial->resumed);
}

static void add_tuning(cJSON *result, const lacuna_tuning *tuning) {
    cJSON_AddStringToObject(result, "gpu", tuning->gpu.name);
    cJSON_AddStringToObject(result, "arch", lc_say("sm_%d", tuning->gpu.arch).text);
    cJSON_AddBoolToObject(result, "simulated", tuning->gpu.simulated);
    add_trial(result, &tuning->trials[0]);
    cJSON *trials = cJSON_AddArrayToObject(result, "trials");
    for (int i = 0; i < tuning->trial_count; i++)
        add_trial(lc_json_append_object(trials), &tuning->trials[i]);
}

#define FIGURE_HEADINGS ">time", ">TFLOP/s", ">GB/s", ">error"
#define FIGURE_CELLS(tuning, trial)                                                                                    \
    (trial)->time_us > 0 ? lc_say_time((trial)->time_us).text : "",                                                    \
        (trial)->time_us > 0 ? lc_say("%.1f", (trial)->tflops).text : "",                                              \
        (trial)->time_us > 0 ? lc_say("%.0f", (tuning)->bytes / (trial)->time_us / 1e3).text : "",                     \
        lc_say("%.1e", (trial)->relative_error).text

static void print_trials(const lacuna_problem *problem, const lacuna_tuning *tuning, bool all) {
    lc_print_problem(problem);
    lc_text_table table = {0};
    LC_TABLE_ROW(&table, FIGURE_HEADINGS, "", "variant");
    int passed = 0, resumed = 0;
    for (const lacuna_trial *trial = tuning->trials; trial < tuning->trials + tuning->trial_count; trial++) {
        resumed += trial->resumed;
        if (!trial->failure && (passed++ < LEADERS || all || trial->is_default))
            LC_TABLE_ROW(&table, FIGURE_CELLS(tuning, trial), trial->is_default ? "default" : "", trial->variant);
    }
    lc_table_print(&table);
    int rejected = 0;
    for (const lacuna_trial *trial = tuning->trials; trial < tuning->trials + tuning->trial_count; trial++)
        if (trial->failure && (all || rejected++ < LEADERS))
            printf("Rejected %s: %.*s\n", trial->variant, (int)strcspn(trial->failure, all ? "" : "\n"),
                   trial->failure);
    printf("%d of %s passed on %s%s. The first is stored.\n", passed,
           lc_say_counted(tuning->trial_count, "variant").text, tuning->gpu.name,
           resumed ? lc_say("; %d had a record already", resumed).text : "");
}

static lacuna_status tune(lc_campaign *campaign, const lc_job *job, cJSON *result, lacuna_error *err) {
    const lc_options *options = campaign->options;
    lacuna_device_info gpu;
    lacuna_status status = lacuna_device_describe(options->device, &gpu, err);
    if (status == LACUNA_NO_DRIVER)
        return lc_fail(err, status, "%s. Tuning needs a GPU; `lacuna build` does not", err->message);
    if (status)
        return status;
    if (job->arch && job->arch != gpu.arch) {
        if (campaign->count == 1)
            return lc_fail(err, LACUNA_INVALID, "cannot tune for sm_%d on a GPU that is sm_%d; use `lacuna build`",
                           job->arch, gpu.arch);
        cJSON_AddBoolToObject(result, "skipped", true);
        fprintf(stderr, "%s, %s, %s: skipped, as it is for sm_%d\n", LC_PROBLEM_CELLS(&job->problem), job->arch);
        return LACUNA_OK;
    }

    const lacuna_tune_options settings = {.device = options->device,
                                          .candidates = options->candidates,
                                          .deadline_s = options->deadline_s,
                                          .again = options->again,
                                          .progress = lc_show_progress,
                                          .context = campaign};
    lacuna_tuning *tuning;
    if ((status = lacuna_tune(campaign->compiler, job->pattern, &job->problem, &settings, &tuning, err)))
        return status;
    lc_clear_progress();
    add_tuning(result, tuning);
    if (!options->json) {
        print_trials(&job->problem, tuning, options->all);
        printf("%s%s",
               gpu.simulated ? "This GPU is simulated: the variants were checked, but nothing was timed.\n" : "",
               campaign->count > 1 ? "\n" : "");
    }
    if (campaign->count > 1) {
        if (!campaign->summary.columns)
            LC_TABLE_ROW(&campaign->summary, LC_PROBLEM_HEADINGS, FIGURE_HEADINGS, "winner");
        LC_TABLE_ROW(&campaign->summary, LC_PROBLEM_CELLS(&job->problem), FIGURE_CELLS(tuning, tuning->trials),
                     tuning->trials->variant);
    }
    lacuna_tuning_free(tuning);
    return LACUNA_OK;
}

static lacuna_status run(const lc_options *options, lacuna_error *err) { return lc_run_campaign(options, tune, err); }

const lc_command lc_tune_command = {
    .name = "tune",
    .summary = "Check and time variants on this GPU, and store the fastest.",
    .details =
        "--set, --tokens, --queries and --batch take lists with commas. Each combination is tuned as a problem of "
        "its own, and the winners are printed side by side. Ctrl-C loses nothing: the same command resumes.\n\n"
        "Examples:\n"
        "  lacuna tune sliding_window --tokens 32k --heads 32 --kv-heads 8\n"
        "  lacuna tune sliding_window --set window=256,1024,4096\n"
        "  lacuna tune causal --queries 1 --batch 1,64 --page-size 16\n"
        "  lacuna tune --model config.json --tensor-parallel 2",
    .usage = "PATTERN\n--model CONFIG\n--jobs FILE",
    .most_arguments = 1,
    .options = LC_TAKES_PROBLEM | LC_TAKES(ARCH) | LC_TAKES_JOBS | LC_TAKES_RANGE(CANDIDATES, ALL) |
               LC_TAKES_RANGE(DEVICE, JSON),
    .run = run,
};
