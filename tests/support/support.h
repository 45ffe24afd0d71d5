/* What the tests share. Each function fails the current test if it cannot do its job. */
#ifndef LC_TEST_SUPPORT_H
#define LC_TEST_SUPPORT_H

#include <criterion/criterion.h>
#include <string.h>

#include "include/lacuna_compiler.h"
#include "tuner/workload.h"

/* Each runs a call that names `&err`, and shows the message if the outcome is another. */
#define LC_ASSERT_OK(call)                                                                                             \
    do {                                                                                                               \
        lacuna_error err = {0};                                                                                        \
        lacuna_status outcome = (call);                                                                                \
        cr_assert(outcome == LACUNA_OK, "%s: %s", #call, err.message);                                                 \
    } while (0)

#define LC_ASSERT_FAILS(call, status, phrase)                                                                          \
    do {                                                                                                               \
        lacuna_error err = {0};                                                                                        \
        lacuna_status outcome = (call);                                                                                \
        cr_assert(outcome == (status) && strstr(err.message, phrase), "%s gave %d: %s", #call, outcome, err.message);  \
    } while (0)

/* A suite's .init and .fini, to run each test in an empty folder of its own. */
void lc_test_enter_scratch(void);
void lc_test_leave_scratch(void);

/* Runs SQL on a file as another program would, and returns the first value of its last row as a number. */
long long lc_test_sql(const char *path, const char *sql);

/* A whole file, with a NUL after it. The caller frees it; `bytes` may be NULL. */
char *lc_test_read(const char *path, size_t *bytes);
void lc_test_write(const char *path, const void *data, size_t bytes);

/* A shipped name, or a script's text if it has the word "return". */
lacuna_pattern *lc_test_pattern(const char *source, const char *parameters);

/* Prepares a variant, or the cost model's choice if that is NULL, on device 0. All tests share one cache of cubins in
 * the build folder, so a kernel is compiled once. */
lacuna_plan *lc_test_plan(const lacuna_pattern *pattern, const lacuna_problem *problem, const char *variant);

/* The variant that an untuned problem gets on an architecture, which must not spill. The caller frees it. */
char *lc_test_default_variant(const lacuna_pattern *pattern, const lacuna_problem *problem, int arch);

/* Runs the workload's call, changed as the test likes, and checks every row against the reference. */
void lc_test_run(const lacuna_plan *plan, const lc_workload *workload);

/* All of that for the problem's usual workload. */
void lc_test_variant(const lacuna_pattern *pattern, const lacuna_problem *problem, const char *variant, uint64_t seed);

/* The cubin of a source, which may include templates, from the same cache. The caller frees it. */
void *lc_test_cubin(const char *source, const char *arch);

#endif
