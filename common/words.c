/* The names of operations and dtypes. */
#include "common/words.h"

#include <stddef.h>

const char *const lc_operation_names[] = {"attention", "backward", "merge", "append", "linear", NULL};
const char *const lc_dtype_names[] = {"bf16", "fp16", NULL};
