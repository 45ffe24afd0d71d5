/* The call of `lacuna run`, in host memory, and how the tensors of a file become its arguments. */
#ifndef LC_HOST_CALL_H
#define LC_HOST_CALL_H

#include "cli/options.h"
#include "cli/safetensors.h"

enum { LC_MAX_RESULTS = 16 };

/* The first failure sticks, and later steps do nothing. */
typedef struct {
    const lc_options *options;
    const lacuna_pattern *pattern;
    const lc_tensor_file *file; /* NULL for random data */
    lacuna_problem problem;
    lacuna_call call;
    lc_array results[LC_MAX_RESULTS]; /* what --output will hold */
    int result_count;
    void **memory; /* an stb_ds array of what the call points into */
    lacuna_status status;
    lacuna_error *err;
} lc_host_call;

/* Fills the call with q, k, v, lengths and the pattern's inputs, adds `out` and `lse` to its results, and takes the
 * problem's sizes from the file. */
void lc_bind_attention(lc_host_call *host);
/* Follows that. If the file has grad_out, or the problem is LACUNA_BACKWARD, it adds grad_out and any grad_lse to the
 * call, and the gradients to its results. */
void lc_bind_gradients(lc_host_call *host);
/* Between the two passes: the backward one reads `out` in the problem's dtype, even if the forward one wrote floats. */
void lc_narrow_out(lc_host_call *host);
void lc_host_call_free(lc_host_call *host);

/* The file's tensor of that name, which must have this shape, in the problem's dtype. */
lacuna_tensor lc_bind_tensor(lc_host_call *host, const char *name, const int64_t shape[4]);
/* A zeroed [batch, token, head, dim] result, or [batch, token, head] if the last extent is 0. */
lacuna_tensor lc_bind_result(lc_host_call *host, const char *name, lc_element_type type, const int64_t shape[4]);

lc_element_type lc_element_of(lacuna_dtype dtype);
lc_array lc_array_of(const char *name, lc_element_type type, const int64_t shape[4]);
lacuna_tensor lc_dense_tensor(void *data, const int64_t shape[4]);

/* Whether the pattern is a recurrence, whose q and k have the key heads. */
bool lc_has_state(const lacuna_pattern *pattern);
/* For lc_bind_attention: a linear layer's gates, weights and states, in place of the inputs and `lse`. */
void lc_bind_layer(lc_host_call *host);

/* A copy of the array's elements as another type. Integers must fit, and floats do not become integers. */
void *lc_convert_array(lc_host_call *host, const lc_array *array, lc_element_type type);
void lc_bind_inputs(lc_host_call *host);

#define LC_HOST_FAIL(host, ...)                                                                                        \
    ((host)->status = (host)->status ? (host)->status : lc_fail((host)->err, LACUNA_INVALID, __VA_ARGS__))

#endif
