/* The driver API: devices, limits, memory, graphs, events and injected faults. */
#include "tests/sim/sim.h"
#include "tests/sim/tests/harness.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static const char source[] = "extern \"C\" __global__ void increment(float *p) { p[blockIdx.x] += 1; }";
static CUfunction increment;
static float *number;

static void set_up(void) {
    open_simulator("sm_86,sm_90");
    capture_stderr();
    increment = function_in(load(source, "sm_80"), "increment");
    number = device_memory(sizeof *number);
    cr_assert(isnan(*number));
    *number = 0;
}

TestSuite(driver, .init = set_up);

static CUresult launch(CUstream stream, unsigned grid_y, unsigned threads, unsigned shared_bytes) {
    return cuLaunchKernel(increment, 1, grid_y, 1, threads, 1, 1, shared_bytes, stream, (void *[]){&number}, NULL);
}

static void use_second_device(void) {
    CUcontext context;
    OK(cuDevicePrimaryCtxRetain(&context, 1));
    OK(cuCtxPushCurrent(context));
}

Test(driver, keeps_devices_apart) {
    char name[64];
    CUmodule module;
    OK(cuDeviceGetName(name, sizeof name, 1));
    cr_assert_str_eq(name, "Lacuna simulator (sm_90)");
    use_second_device();
    void *cubin = compile(source, "sm_80");
    EXPECT_RESULT(cuModuleLoadData(&module, cubin), CUDA_ERROR_NO_BINARY_FOR_GPU);
    free(cubin);
    EXPECT_RESULT(launch(NULL, 1, 1, 0), CUDA_ERROR_INVALID_HANDLE);
    EXPECT_RESULT(run(function_in(load(source, "sm_90a"), "increment"), 1, 1, number, NULL, NULL),
                  CUDA_ERROR_ILLEGAL_ADDRESS);
    expect_on_stderr("memory of device 0, not of device 1");
    OK(cuCtxPopCurrent(NULL));
    OK(run(increment, 1, 1, number, NULL, NULL));
}

Test(driver, enforces_limits) {
    const CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    EXPECT_RESULT(launch(NULL, 65536, 1, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_RESULT(launch(NULL, 0, 1, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_RESULT(launch(NULL, 1, 1025, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_RESULT(launch(NULL, 1, 1, 49153), CUDA_ERROR_INVALID_VALUE);
    EXPECT_RESULT(cuFuncSetAttribute(increment, limit, 101377), CUDA_ERROR_INVALID_VALUE);
    OK(cuFuncSetAttribute(increment, limit, 101376));
    OK(launch(NULL, 1, 1, 101376));
    int blocks;
    OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, increment, 128, 33 * 1024));
    cr_assert_eq(blocks, 2);
    EXPECT_RESULT(cuMemsetD8((CUdeviceptr)number, 0, 5), CUDA_ERROR_INVALID_VALUE);
}

static CUresult encode(size_t offset, cuuint64_t size, cuuint64_t stride, cuuint32_t box_columns, cuuint32_t box_rows) {
    CUtensorMap map;
    return cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, (char *)number + offset,
                                  (cuuint64_t[]){64, size}, &stride, (cuuint32_t[]){box_columns, box_rows},
                                  (cuuint32_t[]){1, 1}, 0, CU_TENSOR_MAP_SWIZZLE_128B, 0, 0);
}

Test(driver, enforces_the_limits_of_tensor_maps) {
    EXPECT_RESULT(encode(0, 9, 128, 64, 256), CUDA_ERROR_NOT_SUPPORTED);
    use_second_device();
    OK(encode(0, 9, 128, 64, 256));
    const CUresult refusals[] = {encode(8, 9, 128, 64, 8),        encode(0, 0, 128, 64, 8), encode(0, 9, 136, 64, 8),
                                 encode(0, 9, 1ull << 40, 64, 8), encode(0, 9, 128, 72, 8), encode(0, 9, 128, 4, 8),
                                 encode(0, 9, 128, 64, 257)};
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++)
        cr_expect_eq(refusals[i], CUDA_ERROR_INVALID_VALUE, "case %zu", i);
}

Test(driver, reaches_huge_and_registered_memory) {
    float *huge = device_memory((4ull << 30) + 4), host[2] = {1, 2};
    OK(run(increment, 1, 1, huge + (1 << 30), NULL, NULL));
    cr_assert_eq(huge[1 << 30], 1);
    OK(cuMemHostRegister(host + 1, 4, 0));
    OK(cuMemHostRegister(host, 8, 0));
    OK(run(increment, 2, 1, host, NULL, NULL));
    cr_assert(host[0] == 2 && host[1] == 3);
    OK(cuMemHostUnregister(host));
    EXPECT_RESULT(run(increment, 1, 1, host, NULL, NULL), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static CUstream begin_capture(void) {
    CUstream stream;
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    return stream;
}

Test(driver, replays_a_graph_with_the_captured_parameters) {
    CUgraph graph;
    CUgraphExec executable;
    CUstream stream = begin_capture();
    OK(launch(stream, 1, 1, 0));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    cr_assert_eq(*number, 0);
    OK(cuGraphLaunch(executable, stream));
    OK(cuGraphLaunch(executable, NULL));
    cr_assert_eq(*number, 2);
    OK(cuGraphExecDestroy(executable));
}

Test(driver, voids_a_capture_on_a_forbidden_call) {
    const CUresult expected[] = {CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                 CUDA_ERROR_STREAM_CAPTURE_IMPLICIT};
    for (int i = 0; i < 3; i++) {
        CUgraph graph;
        CUdeviceptr address;
        CUstream stream = begin_capture();
        EXPECT_RESULT(i == 0   ? cuMemAlloc(&address, 4)
                      : i == 1 ? cuStreamSynchronize(stream)
                               : launch(NULL, 1, 1, 0),
                      expected[i]);
        EXPECT_RESULT(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    }
}

static float time_ms(unsigned blocks) {
    CUevent start, end;
    float elapsed_ms;
    OK(cuEventCreate(&start, 0) | cuEventCreate(&end, 0));
    OK(cuEventRecord(start, NULL));
    OK(launch(NULL, blocks, 1, 0));
    OK(cuEventRecord(end, NULL));
    OK(cuEventElapsedTime(&elapsed_ms, start, end));
    OK(cuEventDestroy(start) | cuEventDestroy(end));
    return elapsed_ms;
}

Test(driver, times_and_counts_work) {
    float first_ms = time_ms(100);
    cr_assert(first_ms > 0 && time_ms(100) == first_ms && time_ms(200) > first_ms);
    lacuna_sim_counts counts;
    lacuna_sim_counters(&counts, 1);
    cr_assert_arr_eq(&counts, &((lacuna_sim_counts){0, 1600, 1600, 3, 1}), sizeof counts);
    lacuna_sim_counters(&counts, 0);
    cr_assert_eq(counts.launches, 0);
}

static void *launch_often(void *context) {
    bool right = launch(NULL, 1, 1, 0) == CUDA_ERROR_INVALID_CONTEXT && !cuCtxSetCurrent(context);
    for (int i = 0; right && i < 500; i++)
        right = !launch(NULL, 1, 1, 0);
    return NULL;
}

Test(driver, gives_each_thread_its_own_current_context) {
    CUcontext context;
    pthread_t threads[4];
    OK(cuCtxGetCurrent(&context));
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, launch_often, context);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    cr_assert_eq(*number, 2000);
}

Test(driver, finds_functions_by_version) {
    void *found;
    OK(cuGetProcAddress("cuMemAlloc", &found, 12000, 0, NULL));
    cr_assert_eq(found, (void *)cuMemAlloc);
    OK(cuGetProcAddress("cuCtxSynchronize", &found, 12000, 0, NULL));
    cr_assert_eq(found, (void *)cuCtxSynchronize);
    OK(cuGetProcAddress("cuCtxSynchronize", &found, 13000, 0, NULL));
    cr_assert_eq(found, (void *)cuCtxSynchronize_v2);
    OK(cuGetProcAddress("cuNothing", &found, 12000, 0, NULL));
    cr_assert_null(found);
}

Test(driver, injects_faults_into_the_chosen_launches) {
    setenv("LACUNA_SIM_FAULT", "wrong:launch=2;crash:module=2;abort:ptx=.entry absent", 1);
    OK(run(increment, 1, 1, number, NULL, NULL));
    cr_assert_eq(*number, 1);
    OK(run(increment, 1, 1, number, NULL, NULL));
    cr_assert_lt(*number, 0);
    EXPECT_RESULT(run(function_in(load(source, "sm_86"), "increment"), 1, 1, number, NULL, NULL),
                  CUDA_ERROR_ILLEGAL_ADDRESS);
}

Test(driver, injects_an_abort, .signal = SIGABRT) {
    setenv("LACUNA_SIM_FAULT", "abort:ptx=.entry increment", 1);
    launch(NULL, 1, 1, 0);
}

Test(driver, injects_a_hang, .signal = SIGALRM) {
    setenv("LACUNA_SIM_FAULT", "hang", 1);
    ualarm(100000, 0);
    launch(NULL, 1, 1, 0);
}

Test(settings, can_skip_the_work_of_launches) {
    setenv("LACUNA_SIM_SKIP_WORK", "1", 1);
    open_simulator("sm_89");
    OK(run(function_in(load(source, "sm_80"), "increment"), 1, 1, NULL, NULL, NULL));
}

Test(settings, refuse_an_unknown_architecture, .init = capture_stderr) {
    setenv("LACUNA_SIM_ARCH", "sm_90,hopper", 1);
    EXPECT_RESULT(cuInit(0), CUDA_ERROR_NO_DEVICE);
    expect_on_stderr("LACUNA_SIM_ARCH has 'hopper'");
}

Test(settings, can_open_host_memory_to_kernels, .init = capture_stderr) {
    setenv("LACUNA_SIM_HOST_MEMORY", "1", 1);
    open_simulator("sm_80");
    float host = 1;
    increment = function_in(load(source, "sm_80"), "increment");
    OK(run(increment, 1, 1, &host, NULL, NULL));
    cr_assert_eq(host, 2);
    EXPECT_RESULT(cuMemsetD8((CUdeviceptr)device_memory(4), 0, 5), CUDA_ERROR_INVALID_VALUE);
    EXPECT_RESULT(run(increment, 1, 1, NULL, NULL, NULL), CUDA_ERROR_ILLEGAL_ADDRESS);
}
