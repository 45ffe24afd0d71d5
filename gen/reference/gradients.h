/* The reference's gradients, in float64. Like the kernels they take out and lse from the call, so that a shard's
 * gradients are its share of the whole, and so that one key's gradient needs only that key's column of scores. */
#ifndef LC_REFERENCE_GRADIENTS_H
#define LC_REFERENCE_GRADIENTS_H

#include "gen/reference/layout.h"
#include "gen/reference/reference.h"

typedef enum { LC_GRAD_Q, LC_GRAD_K, LC_GRAD_V, LC_GRAD_SINKS } lc_gradient_name;

/* One row of a gradient. That of a sink has one column, and only a head. */
typedef struct {
    lc_gradient_name name;
    int entry, row, head, columns;
    const double *values;
    const double *variances; /* bounds on the squared error that a kernel's rounding brings */
} lc_gradient_row;

typedef void lc_gradient_visitor(const lc_gradient_row *row, void *data);

/* Visits the gradients of the sinks, if the call asks for them, and of every token that it holds. If `rows` is not
 * NULL, it visits only those queries, and for each a key that lies as far along its sequence. */
lacuna_status lc_take_gradients(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                int count, const lc_row_index *rows, lc_gradient_visitor *visit, void *data,
                                lacuna_error *err);

#endif
