/* Filling in a lacuna_error. */
#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>

lacuna_status lc_fail(lacuna_error *err, lacuna_status status, const char *format, ...) {
    if (!err)
        return status;
    lacuna_error failure = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.message, sizeof failure.message, format, arguments);
    va_end(arguments);
    *err = failure;
    return status;
}
