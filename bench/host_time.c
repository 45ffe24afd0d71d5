/* The runtime's time on the host: opening a database and preparing a plan, and one lacuna_run with its driver calls.
 * Usage: bench_host_time DATABASE, where docs/performance.md has the command that fills the database. */
#include <stdio.h>
#include <stdlib.h>

#include "common/error.h"
#include "tuner/mirror.h"
#include "tuner/timing.h"

enum { PREPARES = 21, BURSTS = 201, RUNS_IN_BURST = 100, TOKENS = 128, HEADS = 32, KV_HEADS = 8, DIM = 128 };

static const lacuna_problem problem = {
    .pattern = "sliding_window", .heads = HEADS, .kv_heads = KV_HEADS, .dim = DIM, .q_len = 8192, .k_len = 8192};

static lacuna_status time_prepare(const char *path, lacuna_plan **plan, double *time_s, lacuna_error *err) {
    lacuna_plan_close(*plan);
    *plan = NULL;
    lacuna_db *db;
    double start_s = lc_now_s();
    LC_TRY(lacuna_db_open(path, &db, err));
    lacuna_status status = lacuna_prepare(db, &problem, 0, plan, err);
    *time_s = lc_now_s() - start_s;
    lacuna_db_close(db);
    return status;
}

/* A burst is short enough never to fill the driver's queue. */
static lacuna_status time_burst(const lc_mirror *mirror, const lacuna_plan *plan, double *time_s, lacuna_error *err) {
    double start_s = lc_now_s();
    for (int i = 0; i < RUNS_IN_BURST; i++)
        LC_TRY(lc_mirror_launch(mirror, plan, err));
    *time_s = (lc_now_s() - start_s) / RUNS_IN_BURST;
    return lc_cuda(&plan->device.driver, plan->device.driver.synchronize(NULL), "finish the kernels", err);
}

static lacuna_status time_runs(const lc_device *device, const lacuna_plan *plan, double *times_s, lacuna_error *err) {
    static uint16_t inputs[TOKENS][HEADS][DIM], outputs[TOKENS][HEADS][DIM];
    const lacuna_tensor in = {inputs, 0, HEADS * DIM, DIM}, out = {outputs, 0, HEADS * DIM, DIM};
    const lacuna_call call = {1, HEADS, KV_HEADS, {TOKENS}, {TOKENS}, in, in, in, out};
    lc_call_memory memory;
    lc_find_call_memory(&plan->details.problem, 0, NULL, &call, &memory);
    lc_mirror mirror;
    lacuna_status status = lc_mirror_open(device, &memory, &mirror, err);
    if (status == LACUNA_OK)
        status = lc_mirror_reserve(&mirror, plan, err);
    for (int i = 0; status == LACUNA_OK && i < BURSTS; i++)
        status = time_burst(&mirror, plan, &times_s[i], err);
    lc_mirror_close(&mirror);
    return status;
}

static lacuna_status measure(const char *path, lc_device *device, lacuna_plan **plan, lacuna_error *err) {
    LC_TRY(lc_device_open(0, device, err)); /* The application has paid for its context already. */
    LC_TRY(lc_device_enter(device, err));
    double prepares_s[PREPARES], runs_s[BURSTS];
    for (int i = 0; i < PREPARES; i++)
        LC_TRY(time_prepare(path, plan, &prepares_s[i], err));
    LC_TRY(time_runs(device, *plan, runs_s, err));
    double first_s = prepares_s[0];
    printf("driver: %s\nvariant: %s\n", device->info.name, (*plan)->details.variant);
    printf("open and prepare: %.2f ms the first time, median %.2f ms\n", first_s * 1e3,
           lc_median(prepares_s, PREPARES) * 1e3);
    printf("lacuna_run, with its %d launch(es): median %.2f us\n", (*plan)->details.launch_count,
           lc_median(runs_s, BURSTS) * 1e6);
    return LACUNA_OK;
}

int main(int argc, char **argv) {
    lacuna_error err = {.message = "usage: bench_host_time DATABASE"};
    lc_device device = {0};
    lacuna_plan *plan = NULL;
    bool measured = argc == 2 && measure(argv[1], &device, &plan, &err) == LACUNA_OK;
    if (!measured)
        fprintf(stderr, "%s\n", err.message);
    lacuna_plan_close(plan);
    lc_device_close(&device);
    return measured ? EXIT_SUCCESS : EXIT_FAILURE;
}
