/* Which tensors of a call each operation uses, and their shapes: one table for checks, tensor maps and copies. */
#ifndef LC_TENSORS_H
#define LC_TENSORS_H

#include "runtime/manifest.h"

enum { LC_MAX_TENSORS = 16 };

typedef struct {
    const char *name;
    size_t offset; /* in lacuna_call */
    lacuna_tensor tensor;
    int64_t batch, tokens, heads, columns; /* a packed tensor has one batch entry; a paged one has one for each page */
    int element_bytes;
    bool read, written, optional;
} lc_shaped_tensor;

/* Lists the operation's tensors, the optional ones that the call leaves out included, and returns their count. */
int lc_call_tensors(const lacuna_problem *problem, const lacuna_call *call, lc_shaped_tensor out[LC_MAX_TENSORS]);

/* Whether the call is of a linear layer that has a state. */
bool lc_is_recurrence(const lacuna_problem *problem, const lacuna_call *call);

int lc_input_element_bytes(lacuna_input_kind kind);
/* How many lists each row of the input has, in a call with these heads. 1 for any other kind. */
int lc_input_heads(const lacuna_input_declaration *input, int heads, int kv_heads);

#endif
