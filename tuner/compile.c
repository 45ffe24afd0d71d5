/* Compiling the units of many builds at once, each distinct unit once, through the database's cubins. */
#include <omp.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "tuner/build.h"

typedef struct {
    lc_hash key;
    const char *source, *arch;
    bool stored;
    int flaw;
    char *log; /* if NVRTC refused it */
} unit_job;

static int flaw_of(const lc_cubin *cubin) { return cubin->spill_bytes + (cubin->serialised ? LC_SERIALISED : 0); }

static const unit_job *find_job(const unit_job *jobs, lc_hash key) {
    for (int i = 0; i < arrlen(jobs); i++) {
        if (!strcmp(jobs[i].key.text, key.text))
            return &jobs[i];
    }
    return NULL;
}

/* Also puts the keys in the manifest. A damaged cubin counts as missing, and so is replaced. */
static void add_jobs(lacuna_compiler *compiler, lc_program *program, unit_job **jobs) {
    for (int unit = 0; unit < program->manifest.unit_count; unit++) {
        lc_hash key = lc_cubin_key(compiler->nvrtc, program->sources[unit], program->arch[unit]);
        program->manifest.cubins[unit] = key;
        if (find_job(*jobs, key))
            continue;
        lc_cubin cubin;
        unit_job job = {key, program->sources[unit], program->arch[unit]};
        job.stored = lc_read_cubin(compiler->db, key, &cubin, NULL) == LACUNA_OK;
        job.flaw = flaw_of(&cubin);
        free(cubin.data);
        arrput(*jobs, job);
    }
}

static lacuna_status run_job(lacuna_compiler *compiler, unit_job *job, lacuna_error *err) {
    lc_cubin cubin;
    lacuna_status status = lc_nvrtc_compile(compiler->nvrtc, job->source, job->arch, &cubin, err);
    if (status == LACUNA_COMPILE) {
        job->flaw = LC_UNCOMPILABLE;
        return (job->log = strdup(err->message)) ? LACUNA_OK : lc_no_memory(err);
    }
    if (status != LACUNA_OK)
        return status;
    job->flaw = flaw_of(&cubin);
    sqlite3_mutex_enter(sqlite3_db_mutex(compiler->db->sqlite));
    compiler->compile_count++;
    status = lc_store_cubin(compiler->db, job->key, &cubin, err);
    sqlite3_mutex_leave(sqlite3_db_mutex(compiler->db->sqlite));
    free(cubin.data);
    return status;
}

static lacuna_status run_jobs(lacuna_compiler *compiler, unit_job *jobs, const lc_compile_watcher *watcher,
                              lacuna_error *err) {
    int count = (int)arrlen(jobs), missing = 0;
    for (int i = 0; i < count; i++)
        missing += !jobs[i].stored;
    _Atomic int done = 0;
    _Atomic lacuna_status status = LACUNA_OK;
#pragma omp parallel for schedule(dynamic) if (missing > 1)
    for (int i = 0; i < count; i++) {
        if (jobs[i].stored || status != LACUNA_OK)
            continue;
        lacuna_error own;
        lacuna_status result = run_job(compiler, &jobs[i], &own);
        done++;
        if (result == LACUNA_OK && watcher && omp_get_thread_num() == 0 &&
            !watcher->report(done, missing, watcher->context))
            result = lc_interrupted(&own);
#pragma omp critical(lc_compile_failure)
        if (result != LACUNA_OK && status == LACUNA_OK)
            status = lc_fail(err, result, "%s", own.message);
    }
    return status;
}

static lacuna_status finish_build(lacuna_db *db, lc_build *build, const unit_job *jobs, lacuna_error *err) {
    const lc_program *program = build->program;
    for (int unit = 0; unit < program->manifest.unit_count; unit++) {
        const unit_job *job = find_job(jobs, program->manifest.cubins[unit]);
        int pass = program->pass[unit];
        if (pass >= 0 && job->flaw > build->flaws[pass])
            build->flaws[pass] = job->flaw;
        if (job->log && !build->failure && !(build->failure = strdup(job->log)))
            return lc_no_memory(err);
    }
    return build->failure ? LACUNA_OK : lc_store_manifest(db, build->id, &program->manifest, err);
}

lacuna_status lc_compile_builds(lacuna_compiler *compiler, lc_build *builds, int count,
                                const lc_compile_watcher *watcher, lacuna_error *err) {
    LC_TRY(lc_need_nvrtc(compiler, err));
    unit_job *jobs = NULL;
    for (int i = 0; i < count; i++)
        add_jobs(compiler, builds[i].program, &jobs);
    lacuna_status status = run_jobs(compiler, jobs, watcher, err);
    for (int i = 0; status == LACUNA_OK && i < count; i++)
        status = finish_build(compiler->db, &builds[i], jobs, err);
    for (int i = 0; i < arrlen(jobs); i++)
        free(jobs[i].log);
    arrfree(jobs);
    return status;
}
