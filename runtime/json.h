/* Structs to JSON and back, from one table of fields for each struct. */
#ifndef LC_JSON_H
#define LC_JSON_H

#include <cJSON.h>

#include "include/lacuna.h"

typedef enum {
    LC_JSON_INTEGER, /* of 4 or 8 bytes, from least to most */
    LC_JSON_REAL,    /* a double, from least to most */
    LC_JSON_BOOLEAN,
    LC_JSON_NAME,   /* an enum, written as one of `names` */
    LC_JSON_CHARS,  /* text in an array */
    LC_JSON_TEXT,   /* a pointer to text; once read, it points into the JSON tree */
    LC_JSON_OBJECT, /* a struct of `fields` */
    LC_JSON_LIST,   /* an array of up to `most` such structs */
} lc_json_type;

/* A table ends with a row of zeros. */
typedef struct lc_json_field {
    const char *key;
    size_t offset, bytes;
    lc_json_type type;
    bool counted; /* a list has an int32 count at count_offset; else it runs to its last element that is not zeros */
    int64_t least, most;
    const char *const *names; /* ends with NULL */
    const struct lc_json_field *fields;
    size_t count_offset;
} lc_json_field;

#define LC_MEMBER(Struct, member) #member, offsetof(Struct, member), sizeof(((Struct *)0)->member)
#define LC_RANGE(low, high) .least = (low), .most = (high)
#define LC_COUNTED_BY(Struct, member) .counted = true, .count_offset = offsetof(Struct, member)

/* NULL if memory ran out. */
cJSON *lc_json_write(const lc_json_field *fields, const void *object);
/* Fills a zeroed struct. Returns NULL, or the key of the first field that is missing or wrong. */
const char *lc_json_read(const lc_json_field *fields, const cJSON *json, void *object);

#endif
