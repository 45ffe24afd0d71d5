/* The files that travel with the compiler library, found relative to it so that an installation can move. */
#ifndef LC_INSTALLED_H
#define LC_INSTALLED_H

#include <limits.h>
#include <stdbool.h>

typedef enum { LC_WORKER, LC_TUNED_DB } lc_installed_file;

/* False if it is missing; `path` is then where an installation would have it. */
bool lc_find_installed(lc_installed_file file, char path[PATH_MAX]);

#endif
