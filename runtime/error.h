/* Filling in a lacuna_error. */
#ifndef LC_ERROR_H
#define LC_ERROR_H

#include "runtime/lacuna.h"

/* Records the failure in `err`, which may be NULL, and returns `status`. An argument may be err->message itself. */
lacuna_status lc_fail(lacuna_error *err, lacuna_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define LC_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#endif
