/* Decodes one token with a sliding window, from a shipped database and with nothing but liblacuna and the driver.
 *
 *   lacuna build sliding_window --set window=256 --tokens 1000 --queries 1 --heads 8 --kv-heads 2 --dim 64 --db ship.db
 *   cc decode.c $(pkg-config --cflags --libs lacuna) -I/usr/local/cuda/include -lcuda -o decode
 *   ./decode ship.db
 */
#include <cuda.h>
#include <lacuna.h>
#include <stdio.h>
#include <stdlib.h>

enum { HEADS = 8, KV_HEADS = 2, DIM = 64, TOKENS = 1000, WINDOW = 256, BF16_ONE = 0x3f80, BF16_NAN = 0x7fc0 };

static void require(bool condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "decode: %s\n", message);
        exit(EXIT_FAILURE);
    }
}

/* One sequence of [tokens][heads][DIM], with every element the same. */
static lacuna_tensor filled_tensor(int tokens, int heads, unsigned short value) {
    CUdeviceptr data;
    size_t elements = (size_t)tokens * heads * DIM;
    require(!cuMemAlloc(&data, 2 * elements) && !cuMemsetD16(data, value, elements), "cannot make a tensor");
    return (lacuna_tensor){(void *)data, .token_stride = heads * DIM, .head_stride = DIM};
}

int main(int argc, char **argv) {
    require(argc == 2, "give the path of a database");
    lacuna_problem problem = {.pattern = "sliding_window",
                              .parameters = "window=256",
                              .dtype = LACUNA_BF16,
                              .heads = HEADS,
                              .kv_heads = KV_HEADS,
                              .dim = DIM,
                              .batch = 1,
                              .q_len = 1,
                              .k_len = TOKENS};
    lacuna_error err;
    lacuna_db *db;
    lacuna_plan *plan;
    require(lacuna_db_open(argv[1], &db, &err) == LACUNA_OK, err.message);
    require(lacuna_prepare(db, &problem, 0, &plan, &err) == LACUNA_OK, err.message);
    lacuna_db_close(db);
    printf("plan: %s (%s)\n", lacuna_plan_info(plan)->variant, lacuna_plan_info(plan)->origin_text);

    CUcontext context; /* A program on the CUDA runtime API has this context already. */
    require(!cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context), "cannot open the GPU");
    lacuna_call call = {
        .batch = 1, .heads = HEADS, .kv_heads = KV_HEADS, .queries.capacity = 1, .keys.capacity = TOKENS};
    call.q = filled_tensor(1, HEADS, BF16_ONE);
    call.k = filled_tensor(TOKENS, KV_HEADS, BF16_ONE);
    call.v = filled_tensor(TOKENS, KV_HEADS, BF16_ONE);
    call.out = filled_tensor(1, HEADS, 0);
    /* Values that have left the window have no effect, whatever they are. */
    require(!cuMemsetD16((CUdeviceptr)call.v.data, BF16_NAN, (TOKENS - WINDOW) * KV_HEADS * DIM), "cannot fill v");

    CUdeviceptr workspace = 0;
    size_t workspace_bytes = lacuna_workspace_bytes(plan, &call);
    require(workspace_bytes == 0 || !cuMemAlloc(&workspace, workspace_bytes), "cannot make the workspace");
    require(lacuna_run(plan, &call, (void *)workspace, workspace_bytes, NULL, &err) == LACUNA_OK, err.message);

    unsigned short out[HEADS * DIM];
    require(!cuMemcpyDtoH(out, (CUdeviceptr)call.out.data, sizeof out), "cannot read the result");
    for (int i = 0; i < HEADS * DIM; i++)
        require(out[i] == BF16_ONE, "the mean of the window's values should be 1");
    puts("every output is 1, the mean of the window's values");
    lacuna_plan_close(plan);
    return EXIT_SUCCESS;
}
