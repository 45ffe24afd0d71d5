/* Compiling and running kernels for tests. */
#include "tests/support/support.h"

#include <stdlib.h>

#include "gen/embedded/embedded.h"
#include "tuner/build.h"

/* LACUNA_TEST_DB serves tests that run away from their build folder. */
static lacuna_compiler *open_cache(void) {
    const char *chosen = getenv("LACUNA_TEST_DB");
    const lacuna_compiler_options options = {chosen && *chosen ? chosen : LC_BUILD_FOLDER "/test-cubins.db"};
    lacuna_compiler *compiler;
    LC_ASSERT_OK(lacuna_compiler_open(&options, &compiler, &err));
    return compiler;
}

lacuna_pattern *lc_test_pattern(const char *source, const char *parameters) {
    lacuna_pattern *pattern;
    if (strstr(source, "return"))
        LC_ASSERT_OK(lacuna_pattern_load_text("test", source, strlen(source), parameters, &pattern, &err));
    else
        LC_ASSERT_OK(lacuna_pattern_load(source, parameters, &pattern, &err));
    return pattern;
}

/* Asks the cost model every time: a choice that another test stored would make this one depend on their order. */
static char *first_choice(const lacuna_pattern *pattern, const lacuna_problem *problem) {
    lc_task task;
    lc_choices *choices;
    LC_ASSERT_OK(lc_task_for_device(NULL, pattern, problem, 0, &task, &err));
    LC_ASSERT_OK(lc_task_choices(&task, &choices, &err));
    lc_variant variant = lc_first_choice(&choices[0]);
    lc_choices_free(choices);
    return lc_variant_text(&variant);
}

lacuna_plan *lc_test_plan(const lacuna_pattern *pattern, const lacuna_problem *problem, const char *variant) {
    char *chosen = variant ? NULL : first_choice(pattern, problem);
    lacuna_compiler *compiler = open_cache();
    lacuna_plan *plan;
    LC_ASSERT_OK(lacuna_compiler_prepare(compiler, pattern, problem, 0, variant ? variant : chosen, &plan, &err));
    lacuna_compiler_close(compiler);
    free(chosen);
    return plan;
}

char *lc_test_default_variant(const lacuna_pattern *pattern, const lacuna_problem *problem, int arch) {
    lacuna_compiler *compiler = open_cache();
    lc_task task;
    lc_choices *choices;
    lc_build build;
    LC_ASSERT_OK(lc_task_for_arch(compiler, pattern, problem, arch, &task, &err));
    LC_ASSERT_OK(lc_task_choices(&task, &choices, &err));
    LC_ASSERT_OK(lc_build_default(&task, &choices[0], &build, &err));
    for (int pass = 0; pass < build.variant.pass_count; pass++)
        cr_expect_eq(build.flaws[pass], 0, "on sm_%d, pass %d of '%s' spills", arch, pass, build.text);
    char *variant = strdup(build.text);
    lc_build_free(&build);
    lc_choices_free(choices);
    lacuna_compiler_close(compiler);
    return variant;
}

void lc_test_run(const lacuna_plan *plan, const lc_workload *workload) {
    lacuna_error err;
    lacuna_status status = lacuna_run_from_host(plan, &workload->call, &err);
    if (status == LACUNA_OK)
        status = lacuna_check(workload->pattern, &workload->problem, &workload->call, 0, NULL, &err);
    const lacuna_call *call = &workload->call;
    cr_assert(status == LACUNA_OK, "%s %s, '%s', batch %d, heads %d/%d, %d x %d: %s", workload->problem.pattern,
              workload->problem.parameters, lacuna_plan_info(plan)->variant, call->batch, call->heads, call->kv_heads,
              call->queries.capacity, call->keys.capacity, err.message);
}

void lc_test_variant(const lacuna_pattern *pattern, const lacuna_problem *problem, const char *variant, uint64_t seed) {
    lacuna_plan *plan = lc_test_plan(pattern, problem, variant);
    lc_workload workload;
    LC_ASSERT_OK(lc_workload_make(pattern, problem, seed, &workload, &err));
    lc_test_run(plan, &workload);
    lc_workload_free(&workload);
    lacuna_plan_close(plan);
}

void *lc_test_cubin(const char *source, const char *arch) {
    lacuna_compiler *compiler = open_cache();
    char *whole = lc_expand_includes(source);
    LC_ASSERT_OK(lc_need_nvrtc(compiler, &err));
    lc_hash key = lc_cubin_key(compiler->nvrtc, whole, arch);
    lc_cubin cubin;
    if (lc_read_cubin(compiler->db, key, &cubin, NULL) != LACUNA_OK) {
        LC_ASSERT_OK(lc_nvrtc_compile(compiler->nvrtc, whole, arch, &cubin, &err));
        LC_ASSERT_OK(lc_store_cubin(compiler->db, key, &cubin, &err));
    }
    free(whole);
    lacuna_compiler_close(compiler);
    return cubin.data;
}
