/* Running: what a kernel receives, which calls are refused, and threads, devices and graphs. */
#include <cuda.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "tests/runtime/echo.h"
#include "tests/sim/sim.h"

TestSuite(run, .init = lc_test_enter_scratch, .fini = lc_test_leave_scratch);

enum { TOKENS = 40, TENSOR_BYTES = 2 * TOKENS * 8 * 64 * 2, WORKSPACE_BYTES = 4096 };

#define CUDA(call) cr_assert_eq((call), CUDA_SUCCESS)

typedef struct {
    lacuna_plan *plan;
    lacuna_call call;
    CUcontext context;
    void *workspace;
} bench;

static void *allocate(const bench *self, size_t bytes) {
    CUdeviceptr memory;
    CUDA(cuCtxPushCurrent(self->context));
    CUDA(cuMemAlloc(&memory, bytes));
    CUDA(cuCtxPopCurrent(NULL));
    return (void *)memory;
}

static bench set_up(lc_entry entry, const lc_manifest *manifest, int device) {
    store_echo(entry, manifest);
    bench self = {.call = {1, 8, 2, {TOKENS}, {TOKENS}}};
    LC_ASSERT_OK(prepare_echo(&entry.choice.problem, device, &self.plan, &err));
    CUDA(cuDevicePrimaryCtxRetain(&self.context, device));
    self.call.q = self.call.k = self.call.v = self.call.out =
        (lacuna_tensor){allocate(&self, TENSOR_BYTES), TOKENS * 512, 512, 64};
    self.call.out.data = allocate(&self, TENSOR_BYTES);
    self.workspace = allocate(&self, WORKSPACE_BYTES);
    return self;
}

static echo heard(const bench *self) {
    echo result;
    CUDA(cuCtxPushCurrent(self->context));
    CUDA(cuMemcpyDtoH(&result, (CUdeviceptr)self->call.out.data, sizeof result));
    CUDA(cuCtxPopCurrent(NULL));
    return result;
}

static echo run_once(const bench *self) {
    LC_ASSERT_OK(lacuna_run(self->plan, &self->call, self->workspace, WORKSPACE_BYTES, NULL, &err));
    return heard(self);
}

static uint64_t launch_count(void) {
    lacuna_sim_counts counts;
    lacuna_sim_counters(&counts, 0);
    return counts.launches;
}

Test(run, kernels_get_defaults_regions_and_a_grid) {
    bench self = set_up(echo_entry(), NULL, 0);
    cr_assert_eq(lacuna_workspace_bytes(self.plan, &self.call), 256 + 1280);
    for (int repeat = 0; repeat < 2; repeat++) {
        echo result = run_once(&self);
        cr_assert(result.blocks == 3 && result.arrivals == 4 && result.cleared_offset == -256);
        cr_assert(result.scale == 0.125f && result.k_scale == 1 && result.maps_usable);
    }
    self.call.batch = 2;
    self.call.scale = 3;
    echo result = run_once(&self);
    cr_assert(result.blocks == 5 && result.scale == 3);
    lacuna_plan_close(self.plan);
}

Test(run, the_grid_is_at_most_what_is_resident) {
    setenv("LACUNA_SIM_SMS", "1", 1);
    bench self = set_up(echo_entry(), NULL, 0);
    cr_assert_eq(run_once(&self).blocks, 2);
    lacuna_plan_close(self.plan);
}

Test(run, maps_are_given_up_only_where_they_must_be) {
    bench self = set_up(echo_entry(), NULL, 0);
    self.call.k.batch_stride = 3; /* of an axis with one entry */
    self.call.keys.capacity = 1;  /* fewer than the map's stride */
    cr_assert(run_once(&self).maps_usable);
    self.call.k.head_stride = 0;
    cr_assert(!run_once(&self).maps_usable);
    self.call.keys.capacity = 0;
    self.call.k = self.call.v = (lacuna_tensor){0};
    cr_assert(!run_once(&self).maps_usable);
    lacuna_plan_close(self.plan);
}

Test(run, empty_calls_succeed_and_launch_nothing) {
    bench self = set_up(echo_entry(), NULL, 0);
    LC_ASSERT_OK(lacuna_run(self.plan, &(lacuna_call){0, 8, 2, {5}, {5}}, NULL, 0, NULL, &err));
    LC_ASSERT_OK(lacuna_run(self.plan, &(lacuna_call){3, 8, 2, {0}, {5}}, NULL, 0, NULL, &err));
    cr_assert_eq(launch_count(), 0);
    lacuna_plan_close(self.plan);
}

#define REFUSED(change, phrase)                                                                                        \
    do {                                                                                                               \
        lacuna_call call = self.call;                                                                                  \
        change;                                                                                                        \
        LC_ASSERT_FAILS(lacuna_run(self.plan, &call, self.workspace, WORKSPACE_BYTES, NULL, &err), LACUNA_INVALID,     \
                        phrase);                                                                                       \
    } while (0)

Test(run, wrong_calls_are_refused_before_any_launch) {
    bench self = set_up(echo_entry(), NULL, 0);
    REFUSED(call.batch = -1, "call.batch");
    REFUSED(call.heads = 6, "4 heads to each");
    REFUSED(call.keys.capacity = LACUNA_MAX_LENGTH + 1, "2^30");
    REFUSED(call.keys.capacity = 100001, "k_len is 100001, but must be at most 100000: the table ends there");
    REFUSED(call.keys.first = 8, "keys.total");
    REFUSED(call.v.data = NULL, "call.v.data is NULL");
    REFUSED(call.q.data = (char *)call.q.data + 2, "aligned to 16");
    REFUSED(call.k.token_stride = 516, "k.token_stride");
    REFUSED(call.out.head_stride = 0, "overlap");
    REFUSED(call.scale = NAN, "finite");
    REFUSED(call.scale = -1, "negative");
    REFUSED(call.queries.capacity = 4000, "workspace of 128256 bytes");
    LC_ASSERT_FAILS(lacuna_run(self.plan, &self.call, NULL, WORKSPACE_BYTES, NULL, &err), LACUNA_INVALID, "has 0");
    LC_ASSERT_FAILS(lacuna_run(self.plan, &self.call, (char *)self.workspace + 8, 2048, NULL, &err), LACUNA_INVALID,
                    "256");
    cr_assert_eq(launch_count(), 0);
    lacuna_plan_close(self.plan);
}

Test(run, no_option_is_accepted_and_ignored) {
    bench self = set_up(echo_entry(), NULL, 0);
    REFUSED(call.dropout = 0.1f, "LACUNA_DROPOUT");
    REFUSED(call.k_scale = 2, "LACUNA_FP8_CACHE");
    REFUSED(call.rolling_keep = 4, "LACUNA_ROLLING_CACHE");
    REFUSED(call.pages.table = self.workspace, "page_size");
    REFUSED(call.inputs[0].data = self.workspace, "declares 0");
    lacuna_plan_close(self.plan);
}

Test(run, options_need_their_arguments) {
    lc_entry entry = echo_entry();
    entry.choice.problem.page_size = 16;
    entry.choice.problem.options = LACUNA_DROPOUT | LACUNA_ROLLING_CACHE;
    bench self = set_up(entry, NULL, 0);
    self.call.pages = (lacuna_pages){self.workspace, .stride = 3, .count = 2};
    run_once(&self);
    REFUSED(call.pages.table = NULL, "pages.table");
    REFUSED(call.pages.stride = 2, "takes 3 pages");
    REFUSED(call.pages.count = 0, "pages.count");
    REFUSED(call.pages.last_lengths = self.workspace, "pages.starts");
    REFUSED(call.dropout = 0.5f, "dropout_seed");
    REFUSED(call.dropout = 1, "below 1");
    REFUSED(call.rolling_keep = TOKENS, "slots");
    lacuna_plan_close(self.plan);
}

Test(run, inputs_made_for_another_shape_are_refused) {
    lc_manifest manifest = echo_manifest();
    manifest.input_count = 3;
    manifest.inputs[0] = (lacuna_input_declaration){"global", LACUNA_INPUT_FLAGS, .per_token = true};
    manifest.inputs[1] = (lacuna_input_declaration){"blocks", LACUNA_INPUT_LIST, LACUNA_PER_HEAD, 16, 16, 4};
    manifest.inputs[2] = (lacuna_input_declaration){"sinks", LACUNA_INPUT_FLOATS};
    bench self = set_up(echo_entry(), &manifest, 0);
    cr_assert(lacuna_plan_input(self.plan, "blocks") == 1 && lacuna_plan_input(self.plan, "block") == -1);
    self.call.inputs[0] = (lacuna_input){self.workspace, .rows = 1, .columns = TOKENS};
    self.call.inputs[1] = (lacuna_input){self.workspace, .rows = 3, .columns = 4};
    self.call.inputs[2] = (lacuna_input){self.workspace, .rows = 1, .columns = 8};
    run_once(&self);
    REFUSED(call.inputs[0] = (lacuna_input){0}, "lacks the pattern's input 'global'");
    REFUSED(call.inputs[0].columns--, "1 x 40");
    REFUSED(call.inputs[0].rows = 0, "1 x 40");
    REFUSED(call.inputs[1].rows = 2, "at least 3");
    REFUSED(call.inputs[1].columns = 5, "at most 4");
    REFUSED(call.inputs[2].columns = 2, "1 x 8");
    lacuna_plan_close(self.plan);
}

static void *run_on_new_thread(void *argument) {
    bench *self = argument;
    CUcontext current = NULL;
    bool sound = true;
    for (int i = 0; i < 20; i++)
        sound &= lacuna_run(self->plan, &self->call, self->workspace, WORKSPACE_BYTES, NULL, NULL) == LACUNA_OK;
    return sound && cuCtxGetCurrent(&current) == CUDA_SUCCESS && !current ? self : NULL;
}

Test(run, threads_share_a_plan_on_a_second_device) {
    setenv("LACUNA_SIM_ARCH", "sm_90,sm_90", 1);
    bench first = set_up(echo_entry(), NULL, 0), second = set_up(echo_entry(), NULL, 1), copies[4];
    CUDA(cuCtxSetCurrent(first.context));
    cr_assert_eq(run_once(&second).arrivals, 4);
    CUcontext current;
    CUDA(cuCtxGetCurrent(&current));
    cr_assert_eq(current, first.context);

    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
        copies[i] = second;
        copies[i].call.scale = (float)i + 1;
        copies[i].call.out.data = allocate(&second, TENSOR_BYTES);
        copies[i].workspace = allocate(&second, WORKSPACE_BYTES);
        pthread_create(&threads[i], NULL, run_on_new_thread, &copies[i]);
    }
    for (int i = 0; i < 4; i++) {
        void *outcome;
        pthread_join(threads[i], &outcome);
        cr_assert(outcome && heard(&copies[i]).scale == (float)i + 1);
    }
    lacuna_plan_close(first.plan);
    lacuna_plan_close(second.plan);
}

Test(run, a_graph_replays_with_new_lengths_and_survives_a_prepare) {
    bench self = set_up(echo_entry(), NULL, 0);
    self.call.keys.lengths = allocate(&self, 4);
    CUstream stream;
    CUgraph graph;
    CUgraphExec replay;
    lacuna_plan *inside;
    CUDA(cuCtxSetCurrent(self.context));
    CUDA(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    LC_ASSERT_OK(prepare_echo(&echo_problem, 0, &inside, &err));
    LC_ASSERT_OK(lacuna_run(inside, &self.call, self.workspace, WORKSPACE_BYTES, stream, &err));
    CUDA(cuStreamEndCapture(stream, &graph));
    cr_assert_eq(launch_count(), 0);
    CUDA(cuGraphInstantiate(&replay, graph, 0));
    for (int32_t length = 7; length < TOKENS; length += 16) {
        CUDA(cuMemcpyHtoD((CUdeviceptr)self.call.keys.lengths, &length, sizeof length));
        CUDA(cuGraphLaunch(replay, stream));
        CUDA(cuStreamSynchronize(stream));
        cr_assert_eq(heard(&self).first_key_length, length);
    }
    CUDA(cuGraphExecDestroy(replay));
    CUDA(cuGraphDestroy(graph));
    CUDA(cuStreamDestroy(stream));
    lacuna_plan_close(inside);
    lacuna_plan_close(self.plan);
}
