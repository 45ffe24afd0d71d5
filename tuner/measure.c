/* Timing the plan that a problem gets today, with no search. */
#include "common/error.h"
#include "tuner/build.h"
#include "tuner/worker.h"

enum { WORKLOAD_SEED = 1 };

/* Dense attention over a million tokens takes many seconds, and the first run also warms the GPU up. */
static const lc_effort EFFORT = {3, 101, 0.3e6};
static const double DEADLINE_S = 600;

static lacuna_status time_build(const lc_task *task, const lc_build *build, int device, double *time_us,
                                lacuna_error *err) {
    lc_workload workload;
    lc_worker worker = {&workload, task->compiler->db, device, DEADLINE_S};
    lacuna_status status = lc_workload_make(task->pattern, &task->problem, WORKLOAD_SEED, &workload, err);
    if (status == LACUNA_OK)
        status = lc_worker_time(&worker, 1, &build->id, task->gpu.simulated ? (lc_effort){1, 1} : EFFORT, time_us, err);
    lc_worker_stop(&worker);
    lc_workload_free(&workload);
    return status;
}

lacuna_status lacuna_measure(lacuna_compiler *compiler, const lacuna_pattern *pattern, const lacuna_problem *problem,
                             int device, double *time_us, lacuna_error *err) {
    *time_us = 0;
    lc_task task;
    lacuna_plan *plan;
    LC_TRY(lc_task_for_device(compiler, pattern, problem, device, &task, err));
    LC_TRY(lacuna_compiler_prepare(compiler, pattern, problem, device, NULL, &plan, err));
    lc_build build = {0};
    lacuna_status status = lc_build_parse(&task, lacuna_plan_info(plan)->variant, &build, err);
    lacuna_plan_close(plan);
    if (status == LACUNA_OK)
        status = lc_compile_build(compiler, &build, err);
    if (status == LACUNA_OK)
        status = time_build(&task, &build, device, time_us, err);
    lc_build_free(&build);
    if (task.gpu.simulated)
        *time_us = 0;
    return status;
}
