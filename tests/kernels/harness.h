/* What the kernel tests share: choosing variants by template, and reading and writing a workload's tensors. */
#ifndef LC_KERNEL_HARNESS_H
#define LC_KERNEL_HARNESS_H

#include "gen/generate.h"
#include "tests/support/support.h"

/* Criterion runs the body once for each template, as `template_id`. A GPU that lacks one skips it. */
#define TemplateTest(suite, name)                                                                                      \
    static void suite##_##name##_body(int template_id);                                                                \
    Test(suite, name##_hopper) { suite##_##name##_body(require_template(LC_HOPPER)); }                                 \
    Test(suite, name##_portable) { suite##_##name##_body(require_template(LC_PORTABLE)); }                             \
    static void suite##_##name##_body(int template_id)

bool has_template(int template_id);
int require_template(int template_id);

/* The lowerings, with settings of that template only. They are ranked for a full-size GPU at the problem's sizes. */
lc_choices *choices_on(int template_id, const lacuna_pattern *pattern, const lacuna_problem *problem);

/* A plan and a workload for it. */
typedef struct {
    lacuna_pattern *pattern;
    lacuna_plan *plan;
    lc_workload work;
    lacuna_call *call; /* the workload's */
} kernel_case;

/* The cost model's choice on that template for a long prefill, or for the problem's own sizes if it has few queries, so
 * that cases which differ only in size share a kernel. The problem's zeros get defaults: one head of 64. */
void open_case(kernel_case *c, int template_id, const char *source, const char *parameters, lacuna_problem problem);
void open_variant(kernel_case *c, const char *variant, const char *source, const char *parameters,
                  lacuna_problem problem);
void open_workload(kernel_case *c, const char *source, const char *parameters, lacuna_problem problem); /* No plan. */
void close_case(kernel_case *c);

/* Gives the case new random tensors, for its call as it now stands. */
void refill(kernel_case *c);
void resize(kernel_case *c, int q_len, int k_len);
/* Runs the call, and holds every row to the reference. */
void check(kernel_case *c);
/* Copies numbers into memory that lives as long as the case. */
int32_t *integers(kernel_case *c, int count, const int32_t *values);
#define INTEGERS(c, ...) integers(c, (int)(sizeof((int32_t[]){__VA_ARGS__}) / 4), (int32_t[]){__VA_ARGS__})

/* Sets every element of a token of a 16-bit tensor, in all `heads`. */
void set_token(const kernel_case *c, const lacuna_tensor *tensor, int entry, int row, int heads, double value);
/* Zeroes q, and sets v at key j to j, so that a row's output is the mean of the keys that it sees. */
void number_the_keys(kernel_case *c);
double out_at(const kernel_case *c, int entry, int row);
double lse_at(const kernel_case *c, int entry, int row);
void expect_row(const kernel_case *c, int entry, int row, double out, int keys);

/* A seeded number from 0 to bound - 1. */
int draw(uint64_t *state, int bound);

#endif
