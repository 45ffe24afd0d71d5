/* Finding a stored pattern by its name and parameters. */
#ifndef LC_NAMES_H
#define LC_NAMES_H

#include "runtime/db.h"
#include "runtime/hash.h"

/* Gives the pattern's hash, and all of its parameters with their values, which the caller frees. Parameters that
 * `given` leaves out have the script's defaults. A miss is LACUNA_NOT_FOUND, and says what is stored instead. */
lacuna_status lc_find_pattern(lacuna_db *db, const char *name, const char *given, lc_hash *hash, char **parameters,
                              lacuna_error *err);

/* Takes the next word of a text of "name=value" settings, and returns its length, which is 0 at the end. */
size_t lc_next_setting(const char **rest, const char **setting);

#endif
