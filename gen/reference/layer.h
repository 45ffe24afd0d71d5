/* The CPU reference of a linear layer: the recurrence in float64, token by token, asking the Lua interpreter itself.
 * The call's pointers are in host memory. */
#ifndef LC_REFERENCE_LAYER_H
#define LC_REFERENCE_LAYER_H

#include "gen/lua/layer.h"
#include "gen/reference/layout.h"

/* Writes every row of call->out and call->state_out. */
lacuna_status lc_layer_reference(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                 lacuna_error *err);

/* Holds what a kernel left in them to the error that rounding its operands to the dtype explains: on a sample of about
 * `rows` rows, or on all if that is 0. A failure is LACUNA_COMPILE. call->state_in must not have been overwritten. */
lacuna_status lc_layer_check(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                             int rows, double *relative_error, lacuna_error *err);

/* Turns the standard normal numbers in a dense call's gate and state_in into ones that the layer could meet. */
void lc_make_plausible(const lc_layer *layer, const lacuna_problem *problem, const lacuna_call *call);

/* What the reference's files share. */

/* Some value channels of one head of one sequence. Of its tokens, the last and about one in `token_step` are read. */
typedef struct {
    int batch, head, first_value, values, token_step;
} lc_band;

/* An element of `out` or of `state_out`. `row` is its token, or its row of the state. */
typedef struct {
    const lc_band *band;
    bool of_state;
    int row, column;
    void *address;
    int bytes;
    double value, tolerance;
} lc_expected;

typedef void lc_expected_visitor(const lc_expected *expected, void *context);

lacuna_status lc_follow_band(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                             const lc_band *band, lc_expected_visitor *visit, void *context, lacuna_error *err);

void *lc_element_at(const lacuna_tensor *tensor, int entry, int row, int head, int column, int bytes);

#endif
