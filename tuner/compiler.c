/* Opening a compiler, and setting up its tasks. */
#include "tuner/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "runtime/problem.h"
#include "tuner/installed.h"

void lacuna_free(void *memory) { free(memory); }

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

lacuna_status lacuna_default_db_path(char **path, lacuna_error *err) {
    const char *chosen = variable("LACUNA_DB"), *cache = variable("XDG_CACHE_HOME"), *home = variable("HOME");
    *path = NULL;
    if (!chosen && !cache && !home)
        return lc_fail(err, LACUNA_INVALID, "there is no default database: set LACUNA_DB, XDG_CACHE_HOME or HOME");
    int length = chosen  ? asprintf(path, "%s", chosen)
                 : cache ? asprintf(path, "%s/lacuna/kernels.db", cache)
                         : asprintf(path, "%s/.cache/lacuna/kernels.db", home);
    return length < 0 ? lc_no_memory(err) : LACUNA_OK;
}

static lacuna_status open_databases(lacuna_compiler *compiler, const char *path, lacuna_error *err) {
    char *usual = NULL;
    if (!path)
        LC_TRY(lacuna_default_db_path(&usual, err));
    lacuna_status status = lc_store_open(path ? path : usual, &compiler->db, err);
    free(usual);
    char shipped[PATH_MAX];
    if (status == LACUNA_OK && !variable("LACUNA_IGNORE_SHIPPED") && lc_find_installed(LC_TUNED_DB, shipped))
        status = lacuna_db_open(shipped, &compiler->shipped, err);
    return status;
}

lacuna_status lacuna_compiler_open(const lacuna_compiler_options *options, lacuna_compiler **out, lacuna_error *err) {
    *out = NULL;
    lacuna_compiler *compiler = calloc(1, sizeof *compiler);
    if (!compiler || (options && options->nvrtc_path && !(compiler->nvrtc_path = strdup(options->nvrtc_path)))) {
        free(compiler);
        return lc_no_memory(err);
    }
    lacuna_status status = open_databases(compiler, options ? options->db_path : NULL, err);
    if (status == LACUNA_OK)
        *out = compiler;
    else
        lacuna_compiler_close(compiler);
    return status;
}

void lacuna_compiler_close(lacuna_compiler *compiler) {
    if (!compiler)
        return;
    lacuna_db_close(compiler->db);
    lacuna_db_close(compiler->shipped);
    free(compiler->nvrtc_path);
    free(compiler->nvrtc);
    free(compiler);
}

int lacuna_compile_count(const lacuna_compiler *compiler) { return compiler->compile_count; }

lacuna_status lc_need_nvrtc(lacuna_compiler *compiler, lacuna_error *err) {
    return compiler->nvrtc ? LACUNA_OK : lc_nvrtc_load(compiler->nvrtc_path, &compiler->nvrtc, err);
}

lacuna_status lc_interrupted(lacuna_error *err) {
    return lc_fail(err, LACUNA_INTERRUPTED,
                   "stopped; what was finished is stored, and the next run resumes from there");
}

lacuna_status lc_task_for_arch(lacuna_compiler *compiler, const lc_pattern *pattern, const lacuna_problem *problem,
                               int arch, lc_task *out, lacuna_error *err) {
    *out = (lc_task){compiler};
    LC_TRY(lc_problem_of(pattern, problem, &out->problem, err));
    if (pattern && lc_takes_pattern(problem->operation)) {
        out->pattern = pattern;
        snprintf(out->pattern_hash.text, sizeof out->pattern_hash.text, "%s", pattern->hash);
    }
    lc_target target;
    LC_TRY(lc_target_for(arch, &target, err));
    out->gpu =
        (lacuna_device_info){"", arch, target.sm_count, target.shared_bytes_per_block, target.shared_bytes_per_sm};
    return LACUNA_OK;
}

lacuna_status lc_task_for_device(lacuna_compiler *compiler, const lc_pattern *pattern, const lacuna_problem *problem,
                                 int device, lc_task *out, lacuna_error *err) {
    lacuna_device_info gpu;
    LC_TRY(lacuna_device_describe(device, &gpu, err));
    LC_TRY(lc_task_for_arch(compiler, pattern, problem, gpu.arch, out, err));
    out->gpu = gpu;
    return LACUNA_OK;
}

lacuna_status lc_task_choices(const lc_task *task, lc_choices **out, lacuna_error *err) {
    *out = NULL;
    lc_target target;
    LC_TRY(lc_target_for(task->gpu.arch, &target, err));
    if (!task->gpu.simulated) /* It has only a few multiprocessors, and should exercise a real GPU's choices. */
        target.sm_count = task->gpu.sm_count;
    return lc_list_choices(task->pattern, &task->problem, &target, out, err);
}

lc_entry lc_task_entry(const lc_task *task, const lc_choice *choice) {
    return (lc_entry){*choice, task->pattern_hash, task->pattern ? task->pattern->defaults : ""};
}

lacuna_status lc_task_store(const lc_task *task, const lc_choice *choice, lacuna_error *err) {
    lacuna_db *db = task->compiler->db;
    lc_entry entry = lc_task_entry(task, choice);
    LC_TRY(lc_begin(db, err));
    return lc_end(db, lc_store_entry(db, &entry, err), err);
}
