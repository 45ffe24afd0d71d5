/* Filling in a lacuna_error. */
#ifndef LC_ERROR_H
#define LC_ERROR_H

#include "include/lacuna.h"

/* Records the failure in `err`, which may be NULL, and returns `status`. An argument may be err->message itself. */
lacuna_status lc_fail(lacuna_error *err, lacuna_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fails with LACUNA_NO_MEMORY. */
static inline lacuna_status lc_no_memory(lacuna_error *err) {
    lc_fail(err, LACUNA_NO_MEMORY, "out of host memory");
    return LACUNA_NO_MEMORY;
}

/* Returns the status of a call that failed. Only for functions that own nothing at that point. */
#define LC_TRY(call)                                                                                                   \
    do {                                                                                                               \
        lacuna_status tried = (call);                                                                                  \
        if (tried != LACUNA_OK)                                                                                        \
            return tried;                                                                                              \
    } while (0)

#define LC_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#endif
