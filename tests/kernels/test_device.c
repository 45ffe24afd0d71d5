/* What needs the device's own memory: graphs, far offsets, and the simulator's count of the work done. */
#include <cJSON.h>
#include <dlfcn.h>

#include "tests/kernels/harness.h"
#include "tests/sim/sim.h"
#include "tuner/mirror.h"

#define DRIVER(symbol) ((__typeof__(&(symbol)))driver_symbol(#symbol))
#define CUDA_OK(call) cr_assert_eq(call, CUDA_SUCCESS, "%s", #call)

static void *driver_symbol(const char *name) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name); }

static void open_mirror(const kernel_case *c, lc_mirror *mirror) {
    const lacuna_plan_details *details = lacuna_plan_info(c->plan);
    lc_call_memory memory;
    lc_find_call_memory(&details->problem, details->input_count, details->inputs, c->call, &memory);
    LC_ASSERT_OK(lc_device_enter(&c->plan->device, &err));
    LC_ASSERT_OK(lc_mirror_open(&c->plan->device, &memory, mirror, &err));
    LC_ASSERT_OK(lc_mirror_reserve(mirror, c->plan, &err));
}

/* Copies what the kernels wrote back to the case, and holds it to the reference. */
static void check_mirror(const kernel_case *c, const lc_mirror *mirror) {
    const lc_driver *driver = &mirror->device->driver;
    for (int i = 0; i < mirror->memory.span_count; i++) {
        const lc_span *span = &mirror->memory.spans[i];
        if (span->written)
            CUDA_OK(driver->download(span->host, mirror->buffers[i].start, span->bytes));
    }
    LC_ASSERT_OK(lacuna_check(c->pattern, &c->work.problem, c->call, 0, NULL, &err));
}

static void close_both(kernel_case *c, lc_mirror *mirror) {
    lc_mirror_close(mirror);
    lc_device_leave(&c->plan->device);
    close_case(c);
}

TemplateTest(device, a_graph_replays_with_new_lengths_and_documents) {
    kernel_case c;
    open_case(&c, template_id, "documents", NULL,
              (lacuna_problem){.heads = 2, .kv_heads = 1, .q_len = 512, .k_len = 512});
    int32_t offsets[] = {0, 100, 512}, length = 512;
    c.call->inputs[0] = (lacuna_input){offsets, .rows = 1, .columns = 3};
    c.call->keys.lengths = &length;
    lc_mirror mirror;
    open_mirror(&c, &mirror);

    CUstream stream;
    CUgraph graph;
    CUgraphExec replay;
    CUDA_OK(DRIVER(cuStreamSynchronize)(NULL));
    CUDA_OK(DRIVER(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING));
    CUDA_OK(DRIVER(cuStreamBeginCapture_v2)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    LC_ASSERT_OK(
        lacuna_run(c.plan, &mirror.call, (void *)mirror.workspace.start, mirror.workspace.bytes, stream, &err));
    CUDA_OK(DRIVER(cuStreamEndCapture)(stream, &graph));
    CUDA_OK(DRIVER(cuGraphInstantiateWithFlags)(&replay, graph, 0));
    for (; offsets[1] <= 400; offsets[1] += 300, length -= 33) {
        CUDA_OK(mirror.device->driver.upload((CUdeviceptr)mirror.call.inputs[0].data, offsets, sizeof offsets));
        CUDA_OK(mirror.device->driver.upload((CUdeviceptr)mirror.call.keys.lengths, &length, sizeof length));
        CUDA_OK(DRIVER(cuStreamSynchronize)(NULL));
        CUDA_OK(DRIVER(cuGraphLaunch)(replay, stream));
        CUDA_OK(DRIVER(cuStreamSynchronize)(stream));
        check_mirror(&c, &mirror);
    }
    CUDA_OK(DRIVER(cuGraphExecDestroy)(replay));
    CUDA_OK(DRIVER(cuGraphDestroy)(graph));
    CUDA_OK(DRIVER(cuStreamDestroy_v2)(stream));
    close_both(&c, &mirror);
}

/* K and V interleaved in a pool of just over 4 GiB, with one short request on its last pages. */
TemplateTest(device, offsets_pass_32_bits) {
    enum { PAGE = 16, HEADS = 8, DIM = 128, PAGE_ELEMENTS = PAGE * HEADS * DIM, PAGES = 65537 };
    kernel_case c;
    open_case(&c, template_id, "causal", NULL,
              (lacuna_problem){.heads = HEADS, .dim = DIM, .page_size = PAGE, .q_len = 3, .k_len = 13});
    lc_mirror mirror;
    open_mirror(&c, &mirror);
    const lc_driver *driver = &mirror.device->driver;
    const size_t half_bytes = PAGE_ELEMENTS * 2;
    CUdeviceptr pool;
    CUDA_OK(driver->allocate(&pool, PAGES * 2 * half_bytes));
    mirror.call.k.data = (void *)pool, mirror.call.v.data = (void *)(pool + half_bytes);
    mirror.call.k.batch_stride = mirror.call.v.batch_stride = 2 * PAGE_ELEMENTS;
    mirror.call.pages.count = PAGES;
    for (int32_t page = PAGES - 2; page < PAGES; page++) {
        CUDA_OK(driver->upload(pool + page * 2 * half_bytes, c.call->k.data, half_bytes));
        CUDA_OK(driver->upload(pool + (page * 2 + 1) * half_bytes, c.call->v.data, half_bytes));
        CUDA_OK(driver->upload((CUdeviceptr)mirror.call.pages.table, &page, sizeof page));
        LC_ASSERT_OK(lc_mirror_poison(&mirror, &err));
        LC_ASSERT_OK(lc_mirror_launch(&mirror, c.plan, &err));
        check_mirror(&c, &mirror);
    }
    CUDA_OK(driver->free(pool));
    close_both(&c, &mirror);
}

static lacuna_sim_counts count_one_run(const kernel_case *c) {
    lacuna_sim_counters_function counters = driver_symbol("lacuna_sim_counters");
    if (!counters)
        cr_skip_test("only the simulator counts its work");
    lacuna_sim_counts counts;
    counters(NULL, 1);
    LC_ASSERT_OK(lacuna_run_from_host(c->plan, c->call, &err));
    counters(&counts, 1);
    return counts;
}

Test(device, explain_counts_the_products_that_run) {
    const char *const cases[][2] = {{"streaming", "window=300"},
                                    {"strided", "stride=16"},
                                    {"longformer", "window=128"},
                                    {"neighbourhood", "grid=50x60 window=9"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        kernel_case c;
        lacuna_device_info gpu;
        char *text;
        open_workload(&c, cases[i][0], cases[i][1], (lacuna_problem){.heads = 16, .q_len = 3000, .k_len = 3000});
        LC_ASSERT_OK(lacuna_device_describe(0, &gpu, &err));
        LC_ASSERT_OK(lacuna_explain(c.pattern, &c.work.problem, gpu.arch, NULL, &text, &err));
        cJSON *json = cJSON_Parse(text);
        c.plan = lc_test_plan(c.pattern, &c.work.problem, cJSON_GetStringValue(cJSON_GetObjectItem(json, "variant")));
        double explained = cJSON_GetNumberValue(cJSON_GetObjectItem(json, "computed_pairs"));
        double counted = (double)count_one_run(&c).multiply_adds / (2 * c.work.problem.dim);
        cr_expect_eq(counted, explained, "%s: %.0f pairs ran, not %.0f", cases[i][0], counted, explained);
        cJSON_Delete(json);
        lacuna_free(text);
        close_case(&c);
    }
}

TemplateTest(device, decoding_reads_only_the_visible_keys) {
    enum { VISIBLE_BYTES = 2 * 304 * 64 * 2 };
    kernel_case c;
    open_case(&c, template_id, "streaming", "sinks=4 window=300", (lacuna_problem){.q_len = 1, .k_len = 200000});
    cr_assert_lt(count_one_run(&c).global_bytes_read, VISIBLE_BYTES * 3 / 2);
    close_case(&c);
}
