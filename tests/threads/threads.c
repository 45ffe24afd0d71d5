/* Many threads on one database handle, one shared plan and plans of their own, on two devices. It is built with
 * ThreadSanitizer, which fails it on a data race; run.sh makes the database. */
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "include/lacuna.h"

enum { THREADS = 8, DEVICES = 2, ROUNDS = 6, SHARED_RUNS = 8, KEYS = 48, DIM = 32, ROW_BYTES = DIM * 2 };

#define REQUIRE(condition)                                                                                             \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "line %d: %s does not hold\n", __LINE__, #condition);                                      \
            abort();                                                                                                   \
        }                                                                                                              \
    } while (0)

static const lacuna_problem problem = {.pattern = "causal", .heads = 1, .dim = DIM, .q_len = 1, .k_len = KEYS};

typedef struct {
    lacuna_db *db;
    lacuna_plan *shared_plan;
    pthread_barrier_t *start;
    int device;
    uint16_t value; /* of every element of v, and so of out */
} thread_job;

static void *allocate(size_t bytes) {
    CUdeviceptr memory;
    REQUIRE(cuMemAlloc(&memory, bytes + 1) == CUDA_SUCCESS);
    return (void *)memory;
}

static lacuna_tensor filled_tensor(int tokens, uint16_t value) {
    uint16_t values[KEYS * DIM];
    for (int i = 0; i < tokens * DIM; i++)
        values[i] = value;
    lacuna_tensor tensor = {allocate(tokens * ROW_BYTES), tokens * DIM, DIM, DIM};
    REQUIRE(cuMemcpyHtoD((CUdeviceptr)tensor.data, values, tokens * ROW_BYTES) == CUDA_SUCCESS);
    return tensor;
}

static void run_and_check(const thread_job *job, const lacuna_plan *plan, int runs) {
    lacuna_call call = {1,
                        1,
                        1,
                        {1},
                        {KEYS},
                        filled_tensor(1, 0),
                        filled_tensor(KEYS, 0),
                        filled_tensor(KEYS, job->value),
                        filled_tensor(1, 0)};
    size_t bytes = lacuna_workspace_bytes(plan, &call);
    void *workspace = allocate(bytes);
    for (int i = 0; i < runs; i++)
        REQUIRE(lacuna_run(plan, &call, workspace, bytes, NULL, NULL) == LACUNA_OK);
    uint16_t out[DIM];
    REQUIRE(cuMemcpyDtoH(out, (CUdeviceptr)call.out.data, sizeof out) == CUDA_SUCCESS);
    REQUIRE(out[0] == job->value && out[DIM - 1] == job->value);
    void *const blocks[] = {call.q.data, call.k.data, call.v.data, call.out.data, workspace};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        cuMemFree((CUdeviceptr)blocks[i]);
}

/* Each thread must get the message about its own pattern. */
static void miss(const thread_job *job) {
    char name[16];
    snprintf(name, sizeof name, "absent_%d", job->value);
    lacuna_problem absent = problem;
    absent.pattern = name;
    lacuna_plan *plan;
    lacuna_error err;
    REQUIRE(lacuna_prepare(job->db, &absent, job->device, &plan, &err) == LACUNA_NOT_FOUND &&
            strstr(err.message, name));
}

static void *work(void *argument) {
    const thread_job *job = argument;
    CUcontext context;
    REQUIRE(cuDevicePrimaryCtxRetain(&context, job->device) == CUDA_SUCCESS &&
            cuCtxSetCurrent(context) == CUDA_SUCCESS);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(job->start);
        run_and_check(job, job->shared_plan, SHARED_RUNS);
        lacuna_plan *own;
        REQUIRE(lacuna_prepare(job->db, &problem, job->device, &own, NULL) == LACUNA_OK);
        run_and_check(job, own, 1);
        lacuna_plan_close(own);
        miss(job);
    }
    cuDevicePrimaryCtxRelease(job->device);
    return NULL;
}

int main(int count, char **arguments) {
    lacuna_db *db;
    REQUIRE(count == 2 && lacuna_db_open(arguments[1], &db, NULL) == LACUNA_OK);
    lacuna_plan *plans[DEVICES];
    for (int device = 0; device < DEVICES; device++)
        REQUIRE(lacuna_prepare(db, &problem, device, &plans[device], NULL) == LACUNA_OK);
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREADS);
    pthread_t threads[THREADS];
    thread_job jobs[THREADS];
    for (int i = 0; i < THREADS; i++) {
        enum { BF16_ONE = 0x3f80 };
        jobs[i] = (thread_job){db, plans[i % DEVICES], &start, i % DEVICES, BF16_ONE + 16 * i};
        REQUIRE(pthread_create(&threads[i], NULL, work, &jobs[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int device = 0; device < DEVICES; device++)
        lacuna_plan_close(plans[device]);
    lacuna_db_close(db);
    return 0;
}
