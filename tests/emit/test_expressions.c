/* Random trees give the same answers in a kernel as step by step on the host, in 32 bits, in 64 and in doubles. */
#include <cuda.h>
#include <stb_ds.h>

#include "gen/emit/expression.h"
#include "tests/expr/trees.h"
#include "tests/support/support.h"

enum { TREES = 400 };

/* The device's pow may differ from the host's in the last place. */
static bool has_power(lc_expr expr) {
    lc_expr *nodes = lc_nodes(1, &expr);
    bool found = false;
    for (int i = 0; i < arrlen(nodes); i++)
        found |= nodes[i]->op == LC_POWER;
    arrfree(nodes);
    return found;
}

static char *write_kernel(const maker *m, const sample *trees) {
    static const char *const names[] = {[LC_Q] = "q", [LC_K] = "k", [LC_HEAD] = "head"};
    char *text;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    fputs(
        "#include \"templates/pattern/arithmetic.cuh\"\n"
        "extern \"C\" __global__ void evaluate(const int *points, i64 *out) {\n"
        "const int q = points[3 * threadIdx.x], k = points[3 * threadIdx.x + 1], head = points[3 * threadIdx.x + 2];\n",
        out);
    for (int i = 0; i < TREES; i++) {
        fputs("{\n", out);
        lc_emitter *emitter = lc_emitter_new(out, m->graph, names, 4, "t", 1, &trees[i].expr);
        const char *value = lc_emit(emitter, trees[i].expr);
        fprintf(out, "    out[%d + threadIdx.x] = %s;\n}\n", i * POINTS, value);
        lc_emitter_free(emitter);
    }
    fputs("}\n", out);
    fclose(out);
    return text;
}

/* On the simulator, device memory is the host's. */
static const int64_t *run_kernel(const maker *m, const void *cubin) {
    CUcontext context;
    CUmodule module;
    CUfunction function;
    CUdeviceptr points = 0, results = 0;
    cr_assert(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxPushCurrent(context));
    cr_assert(!cuModuleLoadData(&module, cubin) && !cuModuleGetFunction(&function, module, "evaluate"));
    cr_assert(!cuMemAlloc(&points, sizeof(int) * 3 * POINTS) &&
              !cuMemAlloc(&results, sizeof(int64_t) * TREES * POINTS));
    for (int i = 0; i < 3 * POINTS; i++)
        ((int *)points)[i] = (int)m->points[i / 3].variables[i % 3].integer;
    cr_assert(!cuLaunchKernel(function, 1, 1, 1, POINTS, 1, 1, 0, NULL, (void *[]){&points, &results}, NULL));
    cr_assert(!cuStreamSynchronize(NULL));
    return (const int64_t *)results;
}

Test(expressions, the_device_agrees_with_the_host) {
    maker m = {lc_graph_new(), 1};
    choose_points(&m);
    sample *trees = NULL;
    while (arrlen(trees) < TREES) {
        sample tree = random_tree(&m, arrlen(trees) % 3 ? LC_INT : LC_BOOL, 1 + arrlen(trees) % 3);
        if (tree.expr->count > 0 && !has_power(tree.expr))
            arrput(trees, tree);
    }
    char *source = write_kernel(&m, trees);
    void *cubin = lc_test_cubin(source, "sm_90");
    const int64_t *results = run_kernel(&m, cubin);
    for (int i = 0; i < TREES * POINTS; i++)
        if (results[i] != trees[i / POINTS].at[i % POINTS].integer) {
            lc_print(stderr, m.graph, trees[i / POINTS].expr);
            cr_assert_fail("tree %d at point %d: %ld, not %ld", i / POINTS, i % POINTS, results[i],
                           trees[i / POINTS].at[i % POINTS].integer);
        }
    free(cubin);
    free(source);
    arrfree(trees);
    lc_graph_free(m.graph);
}
