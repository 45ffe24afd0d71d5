/* Structs to JSON and back. */
#include "runtime/json.h"

#include <math.h>
#include <string.h>

static size_t element_bytes(const lc_json_field *list) { return list->bytes / list->most; }

static bool is_zeros(const char *bytes, size_t count) { return !bytes[0] && !memcmp(bytes, bytes + 1, count - 1); }

static cJSON *write_list(const lc_json_field *field, const char *object) {
    const char *elements = object + field->offset;
    size_t step = element_bytes(field);
    int64_t count = field->counted ? *(const int32_t *)(object + field->count_offset) : field->most;
    while (!field->counted && count > 0 && is_zeros(elements + (count - 1) * step, step))
        count--;
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; list && i < count; i++) {
        if (!cJSON_AddItemToArray(list, lc_json_write(field->fields, elements + i * step))) {
            cJSON_Delete(list);
            return NULL;
        }
    }
    return list;
}

static cJSON *write_field(const lc_json_field *field, const char *object) {
    const void *value = object + field->offset;
    switch (field->type) {
    case LC_JSON_INTEGER: {
        /* A bound such as INT64_MAX has no exact double; the field's own limit means the same. */
        double number = field->bytes == 8 ? (double)*(const int64_t *)value : *(const int32_t *)value;
        return cJSON_CreateNumber(field->bytes == 8 ? fmin(fmax(number, field->least), field->most) : number);
    }
    case LC_JSON_REAL:
        return cJSON_CreateNumber(*(const double *)value);
    case LC_JSON_BOOLEAN:
        return cJSON_CreateBool(*(const bool *)value);
    case LC_JSON_NAME:
        return cJSON_CreateString(field->names[*(const int32_t *)value]);
    case LC_JSON_CHARS:
        return cJSON_CreateString(value);
    case LC_JSON_TEXT:
        return cJSON_CreateString(*(const char *const *)value);
    case LC_JSON_OBJECT:
        return lc_json_write(field->fields, value);
    case LC_JSON_LIST:
        return write_list(field, object);
    }
    return NULL;
}

cJSON *lc_json_write(const lc_json_field *fields, const void *object) {
    cJSON *json = cJSON_CreateObject();
    for (const lc_json_field *field = fields; json && field->key; field++) {
        if (!cJSON_AddItemToObjectCS(json, field->key, write_field(field, object))) {
            cJSON_Delete(json);
            return NULL;
        }
    }
    return json;
}

static bool read_number(const lc_json_field *field, const cJSON *json, void *value) {
    double number = cJSON_GetNumberValue(json);
    if (!(number >= (double)field->least && number <= (double)field->most))
        return false;
    if (field->type == LC_JSON_REAL)
        *(double *)value = number;
    else if (field->bytes == 8)
        *(int64_t *)value = (int64_t)number;
    else
        *(int32_t *)value = (int32_t)number;
    return field->type == LC_JSON_REAL || number == floor(number);
}

static bool read_text(const lc_json_field *field, const char *text, void *value) {
    if (field->type == LC_JSON_TEXT) {
        *(const char **)value = text;
        return true;
    }
    if (field->type == LC_JSON_CHARS)
        return memccpy(value, text, '\0', field->bytes) != NULL;
    for (int32_t i = 0; field->names[i]; i++) {
        if (!strcmp(field->names[i], text)) {
            *(int32_t *)value = i;
            return true;
        }
    }
    return false;
}

static const char *read_list(const lc_json_field *field, const cJSON *json, char *object) {
    if (!cJSON_IsArray(json) || cJSON_GetArraySize(json) > field->most)
        return field->key;
    int32_t count = 0;
    for (const cJSON *item = json->child; item; item = item->next) {
        const char *wrong = lc_json_read(field->fields, item, object + field->offset + count++ * element_bytes(field));
        if (wrong)
            return wrong;
    }
    if (field->counted)
        *(int32_t *)(object + field->count_offset) = count;
    return NULL;
}

static const char *read_field(const lc_json_field *field, const cJSON *json, char *object) {
    void *value = object + field->offset;
    switch (field->type) {
    case LC_JSON_INTEGER:
    case LC_JSON_REAL:
        return read_number(field, json, value) ? NULL : field->key;
    case LC_JSON_BOOLEAN:
        *(bool *)value = cJSON_IsTrue(json);
        return cJSON_IsBool(json) ? NULL : field->key;
    case LC_JSON_OBJECT:
        return cJSON_IsObject(json) ? lc_json_read(field->fields, json, value) : field->key;
    case LC_JSON_LIST:
        return read_list(field, json, object);
    default:
        return cJSON_IsString(json) && read_text(field, json->valuestring, value) ? NULL : field->key;
    }
}

const char *lc_json_read(const lc_json_field *fields, const cJSON *json, void *object) {
    const char *wrong = NULL;
    for (const lc_json_field *field = fields; !wrong && field->key; field++)
        wrong = read_field(field, cJSON_GetObjectItemCaseSensitive(json, field->key), object);
    return wrong;
}
