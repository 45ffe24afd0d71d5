/* Reading and writing safetensors files. Nothing in a header is believed until it is checked. */
#include "cli/safetensors.h"

#include <cJSON.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/files.h"
#include "common/error.h"

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100 << 20 };

/* JSON's numbers are doubles, which count exactly up to here. */
#define MAX_COUNT (INT64_C(1) << 53)

static const struct {
    const char *name;
    size_t bytes;
} element_types[] = {
    [LC_ELEMENT_BOOL] = {"BOOL", 1},
    [LC_ELEMENT_U8] = {"U8", 1},
    [LC_ELEMENT_I8] = {"I8", 1},
    [LC_ELEMENT_I16] = {"I16", 2},
    [LC_ELEMENT_I32] = {"I32", 4},
    [LC_ELEMENT_I64] = {"I64", 8},
    [LC_ELEMENT_BF16] = {"BF16", 2},
    [LC_ELEMENT_F16] = {"F16", 2},
    [LC_ELEMENT_F32] = {"F32", 4},
    [LC_ELEMENT_F64] = {"F64", 8},
    [LC_ELEMENT_OTHER] = {"an unsupported type", 0},
};

struct lc_tensor_file {
    char *owned_bytes;
    cJSON *header;    /* holds the names */
    lc_array *arrays; /* sorted by name */
    size_t count;
};

const char *lc_element_name(lc_element_type type) { return element_types[type].name; }
size_t lc_element_bytes(lc_element_type type) { return element_types[type].bytes; }

int64_t lc_array_elements(const lc_array *array) {
    int64_t elements = 1;
    for (int axis = 0; axis < array->rank; axis++)
        elements *= array->shape[axis];
    return elements;
}

size_t lc_array_bytes(const lc_array *array) { return lc_array_elements(array) * lc_element_bytes(array->type); }

lc_array_label lc_label_array(const lc_array *array) {
    lc_array_label label;
    char *end = label.text + sprintf(label.text, "%s [", lc_element_name(array->type));
    for (int axis = 0; axis < array->rank; axis++)
        end += sprintf(end, "%s%" PRId64, axis ? ", " : "", array->shape[axis]);
    sprintf(end, "]");
    return label;
}

static bool read_count(const cJSON *item, int64_t *count) {
    const double value = cJSON_GetNumberValue(item);
    if (!(value >= 0 && value <= (double)MAX_COUNT) || value != floor(value))
        return false;
    *count = (int64_t)value;
    return true;
}

/* Also bounds the product of the extents other than 0, so that no stride of an empty tensor overflows. */
static bool read_shape(const cJSON *shape, lc_array *array) {
    if (!cJSON_IsArray(shape))
        return false;
    int64_t product = 1;
    for (const cJSON *item = shape->child; item; item = item->next) {
        int64_t extent;
        if (array->rank == LC_MAX_RANK || !read_count(item, &extent) || extent > MAX_COUNT / product)
            return false;
        array->shape[array->rank++] = extent;
        product *= extent ? extent : 1;
    }
    return true;
}

static lacuna_status read_entry(const cJSON *entry, const char *data, size_t data_bytes, lc_array *array,
                                lacuna_error *err) {
    const char *name = array->name = entry->string;
    const char *type = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry, "dtype"));
    if (!type)
        return lc_fail(err, LACUNA_INVALID, "tensor '%s' has no dtype", name);
    while (array->type < LC_ELEMENT_OTHER && strcmp(type, lc_element_name(array->type)) != 0)
        array->type++;
    if (!read_shape(cJSON_GetObjectItemCaseSensitive(entry, "shape"), array))
        return lc_fail(err, LACUNA_INVALID, "tensor '%s' needs a shape of at most %d sizes that memory can hold", name,
                       LC_MAX_RANK);

    const cJSON *offsets = cJSON_GetObjectItemCaseSensitive(entry, "data_offsets");
    int64_t begin, end;
    if (!cJSON_IsArray(offsets) || cJSON_GetArraySize(offsets) != 2 || !read_count(offsets->child, &begin) ||
        !read_count(offsets->child->next, &end) || begin > end)
        return lc_fail(err, LACUNA_INVALID, "tensor '%s' needs two data_offsets, in order", name);
    if ((uint64_t)end > data_bytes)
        return lc_fail(err, LACUNA_INVALID,
                       "the file is truncated: tensor '%s' ends at byte %" PRId64 " of the data, which has %zu", name,
                       end, data_bytes);
    if (array->type != LC_ELEMENT_OTHER && lc_array_bytes(array) != (size_t)(end - begin))
        return lc_fail(err, LACUNA_INVALID, "tensor '%s' is %s, which is %zu bytes, but its offsets span %" PRId64,
                       name, lc_label_array(array).text, lc_array_bytes(array), end - begin);
    array->data = data + begin;
    return LACUNA_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const lc_array *)a)->name, ((const lc_array *)b)->name);
}

static lacuna_status parse(lc_tensor_file *file, const char *bytes, size_t size, lacuna_error *err) {
    if (size <= LENGTH_BYTES)
        return lc_fail(err, LACUNA_INVALID, "the file is truncated, or no safetensors file: it has %zu bytes", size);
    uint64_t header_bytes;
    memcpy(&header_bytes, bytes, LENGTH_BYTES);
    const char *header = bytes + LENGTH_BYTES;
    if (*header != '{' || header_bytes > MAX_HEADER_BYTES)
        return lc_fail(err, LACUNA_INVALID, "not a safetensors file; write one with safetensors.torch.save_file");
    if (header_bytes > size - LENGTH_BYTES)
        return lc_fail(err, LACUNA_INVALID, "the file is truncated: its header has %" PRIu64 " bytes, but %zu follow",
                       header_bytes, size - LENGTH_BYTES);
    file->header = cJSON_ParseWithLength(header, header_bytes);
    if (!file->header)
        return lc_fail(err, LACUNA_INVALID, "the safetensors header is not valid JSON");
    file->arrays = calloc(cJSON_GetArraySize(file->header) + 1, sizeof *file->arrays);
    if (!file->arrays)
        return lc_no_memory(err);

    for (const cJSON *entry = file->header->child; entry; entry = entry->next) {
        if (strcmp(entry->string, "__metadata__") == 0)
            continue;
        const lacuna_status status = read_entry(entry, header + header_bytes, size - LENGTH_BYTES - header_bytes,
                                                &file->arrays[file->count++], err);
        if (status)
            return status;
    }
    qsort(file->arrays, file->count, sizeof *file->arrays, compare_names);
    for (size_t i = 1; i < file->count; i++)
        if (compare_names(&file->arrays[i - 1], &file->arrays[i]) == 0)
            return lc_fail(err, LACUNA_INVALID, "two tensors are named '%s'", file->arrays[i].name);
    return LACUNA_OK;
}

lacuna_status lc_tensor_file_parse(const void *bytes, size_t size, lc_tensor_file **out, lacuna_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return lc_no_memory(err);
    const lacuna_status status = parse(*out, bytes, size, err);
    if (status) {
        lc_tensor_file_free(*out);
        *out = NULL;
    }
    return status;
}

lacuna_status lc_tensor_file_read(const char *path, lc_tensor_file **out, lacuna_error *err) {
    *out = NULL;
    char *bytes;
    size_t size;
    LC_TRY(lc_read_whole_file(path, SIZE_MAX, &bytes, &size, err));
    lacuna_status status = lc_tensor_file_parse(bytes, size, out, err);
    if (status) {
        free(bytes);
        return lc_fail(err, status, "%s: %s", path, err->message);
    }
    (*out)->owned_bytes = bytes;
    return LACUNA_OK;
}

void lc_tensor_file_free(lc_tensor_file *file) {
    if (!file)
        return;
    cJSON_Delete(file->header);
    free(file->arrays);
    free(file->owned_bytes);
    free(file);
}

const lc_array *lc_tensor_file_find(const lc_tensor_file *file, const char *name) {
    return bsearch(&(lc_array){.name = name}, file->arrays, file->count, sizeof *file->arrays, compare_names);
}

static char *header_text(const lc_array *arrays, int count) {
    cJSON *header = cJSON_CreateObject();
    size_t offset = 0;
    for (const lc_array *array = arrays; array < arrays + count; array++) {
        cJSON *entry = cJSON_AddObjectToObject(header, array->name);
        cJSON_AddStringToObject(entry, "dtype", lc_element_name(array->type));
        cJSON *shape = cJSON_AddArrayToObject(entry, "shape");
        for (int axis = 0; axis < array->rank; axis++)
            cJSON_AddItemToArray(shape, cJSON_CreateNumber(array->shape[axis]));
        const double offsets[] = {offset, offset + lc_array_bytes(array)};
        cJSON_AddItemToObject(entry, "data_offsets", cJSON_CreateDoubleArray(offsets, 2));
        offset += lc_array_bytes(array);
    }
    char *text = cJSON_PrintUnformatted(header);
    cJSON_Delete(header);
    return text;
}

lacuna_status lc_tensor_file_write(const char *path, const lc_array *arrays, int count, lacuna_error *err) {
    char *header = header_text(arrays, count);
    if (!header)
        return lc_no_memory(err);
    lc_new_file file;
    const lacuna_status status = lc_new_file_open(&file, path, err);
    if (!status) {
        /* Spaces pad the header, so that the data starts on a multiple of 8. */
        const uint64_t header_bytes = (strlen(header) + 7) / 8 * 8;
        fwrite(&header_bytes, LENGTH_BYTES, 1, file.stream);
        fprintf(file.stream, "%-*s", (int)header_bytes, header);
        for (int i = 0; i < count; i++)
            fwrite(arrays[i].data, 1, lc_array_bytes(&arrays[i]), file.stream);
    }
    free(header);
    return status ? status : lc_new_file_commit(&file, err);
}
