/* What the backward tests share, on top of the kernel tests' harness. */
#ifndef LC_BACKWARD_CASES_H
#define LC_BACKWARD_CASES_H

#include "tests/kernels/harness.h"

/* Which passes a variant has. With one side it is fused. */
typedef enum { BY_QUERIES = 1, BY_KEYS = 2, BOTH_SIDES = 3 } sides;

/* The cost model's choice for long sequences, among the variants with those sides and on that template. A GPU that
 * lacks the template gets the portable one. */
void open_backward(kernel_case *c, int template_id, sides which, const char *source, const char *parameters,
                   lacuna_problem problem);

/* Runs the forward pass again on the CPU, after a change to the call's data, and then checks the gradients. */
void check_again(kernel_case *c);

/* Whether every head of a token is exactly zero in a dense gradient. */
bool is_zero(const kernel_case *c, const lacuna_tensor *gradient, int entry, int row);

#endif
