/* Verifying a database: its structure, every hash, and on a GPU what its kernels compute. */
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "runtime/problem.h"
#include "tuner/entries.h"
#include "tuner/worker.h"

enum { SEED = 2, SIMULATED_QUERIES = 160, SIMULATED_KEYS = 400 };

/* The scripts are run and the kernels launched after the entries are read, so that no writer waits for them. */
typedef struct {
    lacuna_problem problem; /* owns its texts */
    lc_hash pattern_hash, program;
} rerun;

typedef struct {
    int device;
    lacuna_device_info gpu;
    const char *const *scripts;
    lacuna_verification tally;
    rerun *reruns; /* an stb_ds array */
    lc_image image;
} verifier;

static lacuna_status check_structure(lacuna_db *db, lacuna_error *err) {
    lc_rows rows = lc_query(db, "PRAGMA integrity_check(1)", "");
    bool sound = !lc_next(&rows) || !strcmp(lc_column_text(&rows, 0), "ok");
    lacuna_status status = sound ? LACUNA_OK : lc_db_damaged(db, lc_column_text(&rows, 0), err);
    LC_TRY(lc_finish(&rows, err));
    return status;
}

static lacuna_status check_cubins(lacuna_db *db, int *count, lacuna_error *err) {
    lc_rows rows = lc_query(db, "SELECT key FROM cubins", "");
    lacuna_status status = LACUNA_OK;
    while (status == LACUNA_OK && lc_next(&rows)) {
        lc_cubin cubin;
        status = lc_read_cubin(db, lc_column_hash(&rows, 0), &cubin, err);
        *count += status == LACUNA_OK;
        free(cubin.data);
    }
    LC_TRY(lc_finish(&rows, err));
    return status;
}

/* The simulator would take hours at real sizes, and a kernel must be right at every size that it admits. */
static lacuna_problem sizes_to_run(const verifier *self, const lacuna_problem *stored) {
    lacuna_problem small = *stored;
    small.batch = stored->batch > 1 ? 2 : 1;
    small.heads /= small.kv_heads;
    small.kv_heads = 1;
    small.q_len = stored->q_len < SIMULATED_QUERIES ? stored->q_len : SIMULATED_QUERIES;
    small.k_len = stored->k_len < SIMULATED_KEYS ? stored->k_len : SIMULATED_KEYS;
    return self->gpu.simulated && lc_check_fit(&self->image.manifest, &small, &self->gpu, NULL) == LACUNA_OK ? small
                                                                                                             : *stored;
}

static lacuna_status check_entry(lacuna_db *db, const lc_entry *entry, void *context, lacuna_error *err) {
    verifier *self = context;
    const lc_choice *choice = &entry->choice;
    bool compiled = *choice->program.text != '\0';
    lacuna_error why;
    lacuna_status status = compiled ? lc_read_image(db, choice->program, &self->image, &why) : LACUNA_OK;
    lc_image_free(&self->image);
    if (status != LACUNA_OK)
        return lc_fail(err, status == LACUNA_NOT_FOUND ? LACUNA_DATABASE : status,
                       "the entry for '%s' (%s) on sm_%d is unusable: %s", choice->problem.pattern,
                       choice->problem.parameters, choice->arch, why.message);
    self->tally.entries++;
    if (self->device < 0 || !compiled || choice->arch != self->gpu.arch)
        return LACUNA_OK;
    rerun job = {sizes_to_run(self, &choice->problem), entry->pattern_hash, choice->program};
    job.problem.pattern = strdup(choice->problem.pattern);
    job.problem.parameters = strdup(choice->problem.parameters);
    arrput(self->reruns, job);
    return job.problem.pattern && job.problem.parameters ? LACUNA_OK : lc_no_memory(err);
}

static lc_pattern *load_if_same(const char *source, const rerun *job) {
    lc_pattern *pattern = NULL;
    if (lc_pattern_load(source, job->problem.parameters, &pattern, NULL) == LACUNA_OK &&
        !strcmp(pattern->hash, job->pattern_hash.text))
        return pattern;
    lc_pattern_free(pattern);
    return NULL;
}

/* A name in the database is never taken as a path: only shipped scripts and the caller's are run. */
static lc_pattern *find_script(const verifier *self, const rerun *job) {
    lc_pattern *pattern = NULL;
    for (const char *const *script = self->scripts; !pattern && script && *script; script++)
        pattern = load_if_same(*script, job);
    char name[LACUNA_NAME_BYTES];
    for (int i = 0; !pattern && lacuna_shipped_pattern(i, name, NULL); i++)
        pattern = strcmp(name, job->problem.pattern) == 0 ? load_if_same(name, job) : NULL;
    return pattern;
}

static lacuna_status run_again(verifier *self, lacuna_db *db, const rerun *job, lacuna_error *err) {
    bool takes_pattern = lc_takes_pattern(job->problem.operation);
    lc_pattern *pattern = takes_pattern ? find_script(self, job) : NULL;
    if (takes_pattern && !pattern)
        return LACUNA_OK;
    lc_workload workload;
    lc_worker worker = {&workload, db, self->device, lc_default_deadline_s(&self->gpu)};
    double relative_error;
    lacuna_error why;
    lacuna_status status = lc_workload_make(pattern, &job->problem, SEED, &workload, &why);
    if (status == LACUNA_OK)
        status = lc_worker_check(&worker, job->program, &relative_error, &why);
    lc_worker_stop(&worker);
    lc_workload_free(&workload);
    lc_pattern_free(pattern);
    if (status != LACUNA_OK)
        return lc_fail(err, status, "the kernel for '%s' (%s) at %d x %d tokens failed: %s",
                       takes_pattern ? job->problem.pattern : lc_operation_names[job->problem.operation],
                       job->problem.parameters, job->problem.q_len, job->problem.k_len, why.message);
    self->tally.rerun++;
    return LACUNA_OK;
}

static lacuna_status verify(verifier *self, lacuna_db *db, lacuna_error *err) {
    LC_TRY(check_structure(db, err));
    LC_TRY(check_cubins(db, &self->tally.cubins, err));
    if (self->device >= 0)
        LC_TRY(lacuna_device_describe(self->device, &self->gpu, err));
    LC_TRY(lc_each_selected(db->path, NULL, check_entry, self, err));
    for (int i = 0; i < arrlen(self->reruns); i++)
        LC_TRY(run_again(self, db, &self->reruns[i], err));
    self->tally.not_rerun = self->tally.entries - self->tally.rerun;
    return LACUNA_OK;
}

lacuna_status lacuna_db_verify(const char *path, int device, const char *const *scripts, lacuna_verification *out,
                               lacuna_error *err) {
    verifier *self = calloc(1, sizeof *self);
    if (!self)
        return lc_no_memory(err);
    self->device = device;
    self->scripts = scripts;
    lacuna_db *db;
    lacuna_status status = lacuna_db_open(path, &db, err);
    if (status == LACUNA_OK)
        status = verify(self, db, err);
    if (out)
        *out = self->tally;
    for (int i = 0; i < arrlen(self->reruns); i++) {
        free((char *)self->reruns[i].problem.pattern);
        free((char *)self->reruns[i].problem.parameters);
    }
    arrfree(self->reruns);
    lacuna_db_close(db);
    free(self);
    return status;
}
