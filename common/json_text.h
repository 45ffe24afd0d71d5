/* JSON that people write by hand. */
#ifndef LC_JSON_TEXT_H
#define LC_JSON_TEXT_H

#include <cJSON.h>

#include "include/lacuna.h"

/* Parses the whole text, or says on which line it stops being JSON. On failure *out is NULL. */
lacuna_status lc_parse_json_text(const char *text, size_t bytes, cJSON **out, lacuna_error *err);

#endif
