/* Workloads: a realistic call in host memory for a problem, and the check of its results. */
#ifndef LC_WORKLOAD_H
#define LC_WORKLOAD_H

#include "gen/lua/pattern.h"

typedef struct {
    const lc_pattern *pattern;
    lacuna_problem problem; /* complete */
    lacuna_call call;       /* dense [batch][token][head][column] tensors; what it only writes starts as NaN */
    uint64_t seed;
    lacuna_input samples[LACUNA_MAX_INPUTS];
    void **allocations; /* an stb_ds array */
} lc_workload;

/* Normal random tensors at the problem's sizes, in its cache layout, with the pattern's sample inputs. Free the
 * workload on failure too. */
lacuna_status lc_workload_make(const lc_pattern *pattern, const lacuna_problem *problem, uint64_t seed,
                               lc_workload *out, lacuna_error *err);
void lc_workload_free(lc_workload *workload);

/* Memory that lives as long as the workload, or NULL. */
void *lc_workload_allocate(lc_workload *workload, size_t bytes);

/* Gives the call new tensors, for its counts as they are now: for after a change to its tokens or pages. */
lacuna_status lc_workload_fill_tensors(lc_workload *workload, lacuna_error *err);

/* Part of that for LACUNA_BACKWARD: gives out and lse the values of the forward pass, or stand-ins if it is large. */
lacuna_status lc_workload_prepare_backward(lc_workload *workload, lacuna_error *err);

/* For the tuner: no result may be NaN, and as many rows as is affordable must match the reference. A merge or an append
 * must have run exactly once. */
lacuna_status lc_workload_check(const lc_workload *workload, double *relative_error, lacuna_error *err);

/* Holds a host call's results to the reference on about `rows` sampled rows, or on all if that is 0. */
lacuna_status lc_check_results(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                               int rows, double *relative_error, lacuna_error *err);

/* A seeded stream of random bits that can be read in any order. */
uint64_t lc_draw(uint64_t seed, uint64_t index);

#endif
