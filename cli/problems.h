/* From options to the problems that they name: one, a sweep, a model's layers, or a job file's list. */
#ifndef LC_PROBLEMS_H
#define LC_PROBLEMS_H

#include "cli/options.h"

/* The problem's strings belong to the pattern. */
typedef struct {
    lacuna_pattern *pattern; /* NULL for an operation that takes none */
    lacuna_problem problem;
    int arch; /* 0 unless --arch was given */
} lc_job;

/* Start from a zeroed struct. */
typedef struct {
    lc_job *jobs;              /* an stb_ds array, with no repeats */
    lacuna_pattern **patterns; /* an stb_ds array of what the jobs share */
} lc_job_list;

/* Adds the problems of PATTERN, --model or --jobs. Free the list also after a failure. */
lacuna_status lc_list_jobs(const lc_options *options, lc_job_list *list, lacuna_error *err);
void lc_job_list_free(lc_job_list *list);
void lc_job_list_print(const lc_job_list *list, bool json);

/* Fails if an option has a list of values. */
lacuna_status lc_refuse_sweeps(const lc_options *options, lacuna_error *err);

/* Calls `use` on the problem of a command that takes just one. */
typedef lacuna_status lc_job_user(const lc_options *options, const lc_job *job, lacuna_error *err);
lacuna_status lc_with_one_job(const lc_options *options, lc_job_user *use, lacuna_error *err);

/* The job's --arch, or that of this machine's GPU, or sm_90. */
int lc_job_arch(const lc_job *job);

/* Reads a config.json, or the one in a folder, with its heads divided for --tensor-parallel. */
lacuna_status lc_read_model(const char *path, const lc_options *options, lacuna_model **out, lacuna_error *err);

/* The problem of a model's layers, but for their pattern and sizes. */
lacuna_problem lc_model_problem(const lc_options *options, const lacuna_model *model);

/* The script of the shipped pattern of that name, or NULL. */
const char *lc_shipped_script(const char *name);

/* The job file's part of lc_list_jobs. */
lacuna_status lc_list_file_jobs(const lc_options *options, lc_job_list *list, lacuna_error *err);

#endif
