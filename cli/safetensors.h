/* Safetensors files: an 8-byte length, a JSON header of that length, then the tensors' bytes. */
#ifndef LC_SAFETENSORS_H
#define LC_SAFETENSORS_H

#include "include/lacuna.h"

typedef enum {
    LC_ELEMENT_BOOL,
    LC_ELEMENT_U8,
    LC_ELEMENT_I8,
    LC_ELEMENT_I16,
    LC_ELEMENT_I32,
    LC_ELEMENT_I64,
    LC_ELEMENT_BF16,
    LC_ELEMENT_F16,
    LC_ELEMENT_F32,
    LC_ELEMENT_F64,
    LC_ELEMENT_OTHER /* a type that a file may hold, but that nothing here reads */
} lc_element_type;

enum { LC_MAX_RANK = 8 };

/* Row-major and little-endian. */
typedef struct {
    const char *name;
    lc_element_type type;
    int rank;
    int64_t shape[LC_MAX_RANK];
    const void *data; /* may have any alignment */
} lc_array;

typedef struct lc_tensor_file lc_tensor_file;

/* Checks every tensor against the bounds of `bytes`, which must outlive the result. */
lacuna_status lc_tensor_file_parse(const void *bytes, size_t size, lc_tensor_file **out, lacuna_error *err);
lacuna_status lc_tensor_file_read(const char *path, lc_tensor_file **out, lacuna_error *err);
void lc_tensor_file_free(lc_tensor_file *file); /* Accepts NULL. */

/* The tensor of that name, or NULL. */
const lc_array *lc_tensor_file_find(const lc_tensor_file *file, const char *name);

/* Writes the whole file, or leaves `path` as it was. */
lacuna_status lc_tensor_file_write(const char *path, const lc_array *arrays, int count, lacuna_error *err);

const char *lc_element_name(lc_element_type type);
size_t lc_element_bytes(lc_element_type type);
int64_t lc_array_elements(const lc_array *array);
size_t lc_array_bytes(const lc_array *array);

/* Such as "BF16 [2, 1024, 8, 64]", for messages. */
typedef struct {
    char text[LC_MAX_RANK * 22 + 32];
} lc_array_label;
lc_array_label lc_label_array(const lc_array *array);

#endif
