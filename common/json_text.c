/* Parsing JSON, with errors that name the place. */
#include "common/json_text.h"

#include <ctype.h>
#include <string.h>

#include "common/error.h"

lacuna_status lc_parse_json_text(const char *text, size_t bytes, cJSON **out, lacuna_error *err) {
    *out = NULL;
    if (memchr(text, '\0', bytes))
        return lc_fail(err, LACUNA_INVALID, "this is not UTF-8 text; if it is UTF-16, save it as UTF-8");
    const char *end = text;
    *out = cJSON_ParseWithLengthOpts(text, bytes, &end, false);
    while (*out && end < text + bytes && isspace((unsigned char)*end))
        end++;
    if (*out && end == text + bytes)
        return LACUNA_OK;
    cJSON_Delete(*out);
    *out = NULL;
    int line = 1;
    for (const char *c = text; c < end; c++)
        line += *c == '\n';
    return lc_fail(err, LACUNA_INVALID, "not valid JSON at line %d (JSON has no comments and no trailing commas)",
                   line);
}
