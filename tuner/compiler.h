/* A compiler, and a task: one problem of one pattern on one kind of GPU. */
#ifndef LC_COMPILER_H
#define LC_COMPILER_H

#include "gen/generate.h"
#include "include/lacuna_compiler.h"
#include "tuner/nvrtc.h"
#include "tuner/store.h"

struct lacuna_compiler {
    lacuna_db *db;
    lacuna_db *shipped; /* the results of tuned-db/, or NULL if that file was not installed */
    char *nvrtc_path;
    lc_nvrtc *nvrtc; /* NULL until lc_need_nvrtc */
    int compile_count;
};

lacuna_status lc_need_nvrtc(lacuna_compiler *compiler, lacuna_error *err);

/* Fails with LACUNA_INTERRUPTED. */
lacuna_status lc_interrupted(lacuna_error *err);

typedef struct {
    lacuna_compiler *compiler; /* NULL for a task that only generates text */
    const lc_pattern *pattern;
    lacuna_problem problem; /* complete */
    lc_hash pattern_hash;
    lacuna_device_info gpu; /* with no name, it is a typical GPU of the architecture */
} lc_task;

lacuna_status lc_task_for_arch(lacuna_compiler *compiler, const lc_pattern *pattern, const lacuna_problem *problem,
                               int arch, lc_task *out, lacuna_error *err);
lacuna_status lc_task_for_device(lacuna_compiler *compiler, const lc_pattern *pattern, const lacuna_problem *problem,
                                 int device, lc_task *out, lacuna_error *err);

/* The task's lowerings, ranked for its GPU. */
lacuna_status lc_task_choices(const lc_task *task, lc_choices **out, lacuna_error *err);

/* The entry that a choice for the task's pattern makes, and storing that in its own transaction. */
lc_entry lc_task_entry(const lc_task *task, const lc_choice *choice);
lacuna_status lc_task_store(const lc_task *task, const lc_choice *choice, lacuna_error *err);

#endif
