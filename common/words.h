/* The names that operations and dtypes have in messages, on the command line and in exported text. */
#ifndef LC_WORDS_H
#define LC_WORDS_H

#include "include/lacuna.h"

enum { LC_OPERATIONS = LACUNA_LINEAR + 1, LC_DTYPES = LACUNA_FP16 + 1 };

/* By the enum's value; each ends with NULL. */
extern const char *const lc_operation_names[LC_OPERATIONS + 1], *const lc_dtype_names[LC_DTYPES + 1];

#endif
