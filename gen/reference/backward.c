/* The reference's gradients: written into a call, or held against what the kernels wrote there. */
#include <math.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/half.h"
#include "gen/reference/gradients.h"

/* Rounding errors add like a random walk. Their bounds are about twice their usual size, so this is six deviations. */
static const double ALLOWED_DEVIATIONS = 3;

typedef struct {
    const lacuna_problem *problem;
    const lacuna_call *call;
    double error_squares, squares;
    double worst_excess; /* the error over what is allowed; a failure is above 1 */
    char worst[256];
} outcome;

static bool is_float32(const outcome *o, const lc_gradient_row *row) {
    return row->name == LC_GRAD_SINKS || o->problem->options & LACUNA_FLOAT32_OUT;
}

static void *place_of(const outcome *o, const lc_gradient_row *row) {
    const lacuna_tensor *tensors[] = {&o->call->grad_q, &o->call->grad_k, &o->call->grad_v};
    if (row->name == LC_GRAD_SINKS)
        return o->call->grad_sinks + row->head;
    return lc_tensor_row(tensors[row->name], is_float32(o, row) ? 4 : 2, row->entry, row->row, row->head);
}

static void write_row(const lc_gradient_row *row, void *data) {
    const outcome *o = data;
    lc_write_row(o->problem->dtype, is_float32(o, row), row->values, row->columns, place_of(o, row));
}

static void check_row(const lc_gradient_row *row, void *data) {
    static const char *const names[] = {"grad_q", "grad_k", "grad_v", "grad_sinks"};
    outcome *o = data;
    lacuna_dtype dtype = o->problem->dtype;
    const void *place = place_of(o, row);
    for (int c = 0; c < row->columns; c++) {
        double got = lc_load_element(dtype, is_float32(o, row) ? 4 : 2, place, c);
        double wanted = row->values[c], error = fabs(got - wanted);
        /* Kernels flush weights below float32's normal range to zero. */
        double allowed = ALLOWED_DEVIATIONS * sqrt(row->variances[c]) + lc_half_spacing(dtype, wanted) + 1e-30;
        double excess = isnan(error) ? INFINITY : error / allowed;
        o->error_squares += error * error, o->squares += wanted * wanted;
        if (excess <= fmax(o->worst_excess, 1))
            continue;
        o->worst_excess = excess;
        snprintf(o->worst, sizeof o->worst,
                 "%s[%d, %d, %d, %d] is %.7g, but the reference gives %.7g, and allows an error of %.3g",
                 names[row->name], row->entry, row->row, row->head, c, got, wanted, allowed);
    }
}

/* Visits a row of zeros for each slot of a gradient that belongs to no sequence. */
static lacuna_status visit_padding(outcome *o, lc_gradient_name name, lc_gradient_visitor *visit, lacuna_error *err) {
    static const double zeros[LC_REFERENCE_MOST_DIM];
    const lacuna_call *call = o->call;
    const lacuna_tokens *tokens = name == LC_GRAD_Q ? &call->queries : &call->keys;
    int columns = name == LC_GRAD_V ? lc_value_dim(o->problem) : o->problem->dim;
    int64_t slots;
    bool *held = lc_held_slots(o->problem, call, tokens, &slots);
    if (!held)
        return lc_no_memory(err);
    for (int64_t i = 0; i < slots; i++)
        for (int head = 0; !held[i] && head < (name == LC_GRAD_Q ? call->heads : call->kv_heads); head++)
            visit(&(lc_gradient_row){name, (int)(i / tokens->capacity), (int)(i % tokens->capacity), head, columns,
                                     zeros, zeros},
                  o);
    free(held);
    return LACUNA_OK;
}

static lacuna_status visit_rows(const lc_pattern *pattern, outcome *o, int count, const lc_row_index *rows,
                                lc_gradient_visitor *visit, lacuna_error *err) {
    LC_TRY(lc_take_gradients(pattern, o->problem, o->call, count, rows, visit, o, err));
    for (lc_gradient_name name = LC_GRAD_Q; !rows && name <= LC_GRAD_V; name++)
        LC_TRY(visit_padding(o, name, visit, err));
    return LACUNA_OK;
}

lacuna_status lc_reference_backward(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                    lacuna_error *err) {
    return visit_rows(pattern, &(outcome){problem, call}, 0, NULL, write_row, err);
}

lacuna_status lc_reference_backward_check(const lc_pattern *pattern, const lacuna_problem *problem,
                                          const lacuna_call *call, int count, const lc_row_index *rows,
                                          double *relative_error, lacuna_error *err) {
    outcome o = {problem, call};
    LC_TRY(visit_rows(pattern, &o, count, rows, check_row, err));
    if (relative_error)
        *relative_error = sqrt(o.error_squares / (o.squares > 0 ? o.squares : 1));
    return o.worst_excess > 1 ? lc_fail(err, LACUNA_COMPILE, "%s", o.worst) : LACUNA_OK;
}
