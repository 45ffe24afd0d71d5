/* The CPU reference: a plain float64 loop that asks the Lua interpreter itself.
 *
 * It takes the same call as a kernel, with every pointer in host memory, and honours every field of it. */
#ifndef LC_REFERENCE_H
#define LC_REFERENCE_H

#include "gen/lua/pattern.h"

typedef struct {
    int batch, head, row; /* the row counts from the sequence's first query in this call */
} lc_row_index;

typedef struct {
    double out[256], lse;
    /* The same computation with its weights and result rounded through the dtype: the measure of a fair error. */
    double rounded_out[256];
    /* What that rounding can come to. Its error in one row may be small by luck, which a kernel's need not share. */
    double likely_error[256];
} lc_reference_row;

lacuna_status lc_reference_rows(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                int count, const lc_row_index *rows, lc_reference_row *results, lacuna_error *err);

/* Writes every row of call->out and call->lse. */
lacuna_status lc_reference(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                           lacuna_error *err);

/* Holds call->out and call->lse, as a kernel left them, to the kernel contract's bound on the given rows, or on all if
 * `rows` is NULL. A failure is LACUNA_COMPILE, and names the worst element. Fills in the relative error. */
lacuna_status lc_reference_check(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                 int count, const lc_row_index *rows, double *relative_error, lacuna_error *err);

/* The same two for LACUNA_BACKWARD: grad_q, grad_k, grad_v and any grad_sinks, from the call's own out and lse. With
 * each given row, a key's gradients are checked too. */
lacuna_status lc_reference_backward(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                    lacuna_error *err);
lacuna_status lc_reference_backward_check(const lc_pattern *pattern, const lacuna_problem *problem,
                                          const lacuna_call *call, int count, const lc_row_index *rows,
                                          double *relative_error, lacuna_error *err);

/* Does LACUNA_MERGE or LACUNA_APPEND, for a complete problem. */
void lc_reference_in_place(const lacuna_problem *problem, const lacuna_call *call);

#endif
