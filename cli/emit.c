/* lacuna emit: the CUDA source of a variant. */
#include "cli/command.h"
#include "cli/files.h"
#include "cli/problems.h"
#include "common/error.h"

static lacuna_status emit(const lc_options *options, const lc_job *job, lacuna_error *err) {
    char *source;
    LC_TRY(lacuna_emit(job->pattern, &job->problem, lc_job_arch(job), options->variant, &source, err));
    lacuna_status status = lc_write_text(options->output, source, err);
    lacuna_free(source);
    return status;
}

static lacuna_status run(const lc_options *options, lacuna_error *err) { return lc_with_one_job(options, emit, err); }

const lc_command lc_emit_command = {
    .name = "emit",
    .summary = "Print the CUDA source of a pattern's kernels.",
    .details = "The kernels are the cost model's choice, unless --variant names others.\n\n"
               "Examples:\n"
               "  lacuna emit sliding_window --heads 32 --kv-heads 8\n"
               "  lacuna emit my_mask.lua --arch sm_80 --output kernels.cu",
    .usage = "PATTERN",
    .most_arguments = 1,
    .options = LC_TAKES_PROBLEM | LC_TAKES(ARCH) | LC_TAKES(VARIANT) | LC_TAKES(OUTPUT),
    .run = run,
};
