/* lacuna-worker: runs and times kernels for the tuner, in a process that a faulty or endless kernel may take down. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "common/error.h"
#include "tuner/channel.h"

enum { MAX_ROUNDS = 256, FLUSHED_L2_SIZES = 4, SIMULATED_FLUSH_BYTES = 4096 };

typedef struct {
    lc_channel channel;
    lc_opening opening;
    lc_device device;
    lc_mirror mirror;
    lc_image image;
    CUevent start, end;
    CUdeviceptr flush;
    size_t flush_bytes;
} worker;

static lacuna_status receive_workload(worker *self, lacuna_error *err) {
    lc_opening *opening = &self->opening;
    if (!lc_receive(&self->channel, opening, sizeof *opening) || opening->own_bytes != LC_OPENING_BYTES)
        return lc_fail(err, LACUNA_IO, "lacuna-worker and the compiler library are from different builds");
    opening->problem.pattern = opening->problem.parameters = "";
    return lc_map_spans(LC_WORKER_SPANS, &opening->memory) ? LACUNA_OK : lc_no_memory(err);
}

static lacuna_status set_up(worker *self, lacuna_error *err) {
    LC_TRY(receive_workload(self, err));
    LC_TRY(lc_device_open(self->opening.device, &self->device, err));
    LC_TRY(lc_device_enter(&self->device, err));
    LC_TRY(lc_mirror_open(&self->device, &self->opening.memory, &self->mirror, err));
    const lc_driver *driver = &self->device.driver;
    const lacuna_device_info *gpu = &self->device.info;
    self->flush_bytes = gpu->simulated ? SIMULATED_FLUSH_BYTES : (size_t)gpu->l2_bytes * FLUSHED_L2_SIZES;
    LC_TRY(lc_cuda(driver, driver->allocate(&self->flush, self->flush_bytes), "allocate device memory", err));
    LC_TRY(lc_cuda(driver, driver->event_create(&self->start, CU_EVENT_DEFAULT), "make an event", err));
    return lc_cuda(driver, driver->event_create(&self->end, CU_EVENT_DEFAULT), "make an event", err);
}

/* Overwriting the L2 cache also keeps the GPU busy while the launches are queued, so no host time is counted. */
static lacuna_status time_once(worker *self, const lacuna_plan *plan, double *time_us, lacuna_error *err) {
    const lc_driver *driver = &self->device.driver;
    LC_TRY(lc_cuda(driver, driver->fill(self->flush, 0, self->flush_bytes, NULL), "flush the L2 cache", err));
    LC_TRY(lc_cuda(driver, driver->event_record(self->start, NULL), "record an event", err));
    LC_TRY(lc_mirror_launch(&self->mirror, plan, err));
    LC_TRY(lc_cuda(driver, driver->event_record(self->end, NULL), "record an event", err));
    LC_TRY(lc_cuda(driver, driver->synchronize(NULL), "finish the kernels", err));
    float elapsed_ms = 0;
    LC_TRY(lc_cuda(driver, driver->event_elapsed(&elapsed_ms, self->start, self->end), "read a time", err));
    *time_us = elapsed_ms * 1e3;
    return LACUNA_OK;
}

/* Each round times every plan, starting from a different one, so that a drifting clock favours none. */
static lacuna_status time_plans(worker *self, lacuna_plan *const *plans, int count, lc_effort effort, lc_reply *reply) {
    for (int i = 0; i < count; i++)
        LC_TRY(lc_mirror_reserve(&self->mirror, plans[i], &reply->error));
    double times_us[LC_MAX_RIVALS][MAX_ROUNDS], spent_us = 0;
    int rounds = 0;
    for (; rounds < MAX_ROUNDS && rounds < effort.most_rounds &&
           (rounds < effort.least_rounds || spent_us < effort.budget_us);
         rounds++) {
        for (int turn = 0; turn < count; turn++) {
            int i = (turn + rounds) % count;
            LC_TRY(time_once(self, plans[i], &times_us[i][rounds], &reply->error));
            spent_us += times_us[i][rounds];
        }
    }
    for (int i = 0; i < count; i++)
        reply->median_us[i] = lc_median(times_us[i], rounds);
    return LACUNA_OK;
}

/* Reads every image, even after one fails to load, to stay in step with the tuner. */
static lacuna_status receive_plans(worker *self, int count, lacuna_plan **plans, lacuna_error *err) {
    const lc_choice choice = {self->opening.problem, .gpu = "", .variant = ""};
    lacuna_status status = LACUNA_OK;
    for (int i = 0; i < count; i++) {
        if (!lc_receive_image(&self->channel, &self->image))
            status = lc_no_memory(err);
        if (status == LACUNA_OK)
            status = lc_plan_load(&self->image, &choice, LACUNA_COST_MODEL, self->opening.device, &plans[i], err);
        lc_image_free(&self->image);
    }
    return status;
}

static lacuna_status run_plan(worker *self, const lacuna_plan *plan, lacuna_error *err) {
    LC_TRY(lc_mirror_poison(&self->mirror, err));
    return lc_mirror_run(&self->mirror, plan, err);
}

static void serve(worker *self, const lc_request *request) {
    lc_reply reply = {0};
    lacuna_plan *plans[LC_MAX_RIVALS] = {0};
    lacuna_status status = receive_plans(self, request->image_count, plans, &reply.error);
    if (status == LACUNA_OK && request->kind == LC_RUN)
        run_plan(self, plans[0], &reply.error);
    else if (status == LACUNA_OK)
        time_plans(self, plans, request->image_count, request->effort, &reply);
    lc_send(&self->channel, &reply, sizeof reply);
    for (int i = 0; i < request->image_count; i++)
        lacuna_plan_close(plans[i]);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "%s is started by Lacuna's tuner, and has no use on its own\n", argv[0]);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* A kernel that never ends must not outlive a killed tuner. */
    static worker self = {{LC_WORKER_SOCKET}};
    lc_reply ready = {0};
    lacuna_status status = set_up(&self, &ready.error);
    lc_send(&self.channel, &ready, sizeof ready);
    for (lc_request request; status == LACUNA_OK && lc_receive(&self.channel, &request, sizeof request);)
        serve(&self, &request);
    return status == LACUNA_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
