/* lacuna build: compiles and stores kernels, with no GPU. */
#include "cli/campaign.h"
#include "cli/command.h"
#include "common/error.h"

static lacuna_status build(lc_campaign *campaign, const lc_job *job, cJSON *result, lacuna_error *err) {
    const int arch = lc_job_arch(job);
    lc_show_progress(&(lacuna_progress){"compiling", campaign->index, campaign->count}, &(lc_campaign){0});
    char *variant;
    LC_TRY(
        lacuna_build(campaign->compiler, job->pattern, &job->problem, arch, campaign->options->variant, &variant, err));
    const lc_phrase arch_name = lc_say("sm_%d", arch);
    cJSON_AddStringToObject(result, "arch", arch_name.text);
    cJSON_AddStringToObject(result, "variant", variant);
    if (!campaign->summary.columns)
        LC_TABLE_ROW(&campaign->summary, LC_PROBLEM_HEADINGS, "arch", "stored variant");
    LC_TABLE_ROW(&campaign->summary, LC_PROBLEM_CELLS(&job->problem), arch_name.text, variant);
    lacuna_free(variant);
    return LACUNA_OK;
}

static lacuna_status run(const lc_options *options, lacuna_error *err) { return lc_run_campaign(options, build, err); }

const lc_command lc_build_command = {
    .name = "build",
    .summary = "Compile and store kernels without timing them. Needs no GPU.",
    .details =
        "The variant is a measured winner if one is known, and otherwise the cost model's choice. --set, --tokens, "
        "--queries, --batch and --arch take lists with commas, and each combination is a problem.\n\n"
        "Examples:\n"
        "  lacuna build sliding_window --kv-heads 8 --arch sm_90 --db ship.db\n"
        "  lacuna build --model config.json --page-size 16 --arch sm_80,sm_90\n"
        "  lacuna build --jobs fleet.json --dry-run",
    .usage = "PATTERN\n--model CONFIG\n--jobs FILE",
    .most_arguments = 1,
    .options = LC_TAKES_PROBLEM | LC_TAKES(ARCH) | LC_TAKES(VARIANT) | LC_TAKES_JOBS | LC_TAKES(DB) | LC_TAKES(JSON),
    .run = run,
};
