/* The launch manifest as JSON, and the arithmetic that it describes. */
#include "runtime/manifest.h"

#include <inttypes.h>
#include <string.h>

#include "common/error.h"
#include "runtime/json.h"

#define WIDE ((int64_t)1 << 48) /* prints exactly as a JSON number */
#define LIST(Struct, member, table)                                                                                    \
    LC_MEMBER(Struct, member), LC_JSON_LIST, .most = LC_COUNT(((Struct *)0)->member), .fields = (table)

static const char *const size_names[] = {"none",  "batch",  "heads",  "kv_heads", "q_len",
                                         "k_len", "q_rows", "k_rows", "sms",      NULL};
static const char *const tensor_names[] = {"q", "k", "v", "grad_out", NULL};
static const char *const input_names[] = {"scalar", "flags", "integers", "segments", "list", "mask", "floats", NULL};
static const char *const sharing_names[] = {"shared", "kv_head", "head", NULL};
_Static_assert(LC_COUNT(size_names) == LC_SIZE_COUNT + 1, "every size needs a name");

static const lc_json_field factor_fields[] = {
    {LC_MEMBER(lc_formula_factor, size), LC_JSON_NAME, .names = size_names},
    {LC_MEMBER(lc_formula_factor, divisor), LC_JSON_INTEGER, LC_RANGE(0, INT32_MAX)},
    {0},
};
static const lc_json_field term_fields[] = {
    {LC_MEMBER(lc_formula_term, coefficient), LC_JSON_INTEGER, LC_RANGE(0, WIDE)},
    {LIST(lc_formula_term, factors, factor_fields)},
    {0},
};
static const lc_json_field formula_fields[] = {{LIST(lc_formula, terms, term_fields)}, {0}};
static const lc_json_field region_fields[] = {
    {LC_MEMBER(lc_region, bytes), LC_JSON_OBJECT, .fields = formula_fields},
    {LC_MEMBER(lc_region, cleared), LC_JSON_BOOLEAN},
    {0},
};
static const lc_json_field map_fields[] = {
    {LC_MEMBER(lc_map_recipe, tensor), LC_JSON_NAME, .names = tensor_names},
    {LC_MEMBER(lc_map_recipe, stride), LC_JSON_INTEGER, LC_RANGE(1, LACUNA_MAX_LENGTH)},
    {LC_MEMBER(lc_map_recipe, swizzle_bytes), LC_JSON_INTEGER, LC_RANGE(16, 128)},
    {LC_MEMBER(lc_map_recipe, box_heads), LC_JSON_INTEGER, LC_RANGE(1, 256)},
    {LC_MEMBER(lc_map_recipe, box_rows), LC_JSON_INTEGER, LC_RANGE(1, 256)},
    {0},
};
static const lc_json_field launch_fields[] = {
    {LC_MEMBER(lc_launch, unit), LC_JSON_INTEGER, LC_RANGE(0, LC_MAX_UNITS - 1)},
    {LC_MEMBER(lc_launch, entry), LC_JSON_CHARS},
    {LC_MEMBER(lc_launch, threads), LC_JSON_INTEGER, LC_RANGE(1, 1024)},
    {LC_MEMBER(lc_launch, shared_bytes), LC_JSON_INTEGER, LC_RANGE(0, INT32_MAX)},
    {LC_MEMBER(lc_launch, blocks_per_sm), LC_JSON_INTEGER, LC_RANGE(1, 1 << 20)},
    {LC_MEMBER(lc_launch, blocks), LC_JSON_OBJECT, .fields = formula_fields},
    {LIST(lc_launch, maps, map_fields), LC_COUNTED_BY(lc_launch, map_count)},
    {0},
};
static const lc_json_field precondition_fields[] = {
    {LC_MEMBER(lc_precondition, size), LC_JSON_NAME, .names = size_names},
    {LC_MEMBER(lc_precondition, least), LC_JSON_INTEGER, LC_RANGE(-WIDE, WIDE)},
    {LC_MEMBER(lc_precondition, most), LC_JSON_INTEGER, LC_RANGE(-WIDE, WIDE)},
    {LC_MEMBER(lc_precondition, reason), LC_JSON_CHARS},
    {0},
};
static const lc_json_field input_fields[] = {
    {LC_MEMBER(lacuna_input_declaration, name), LC_JSON_CHARS},
    {LC_MEMBER(lacuna_input_declaration, kind), LC_JSON_NAME, .names = input_names},
    {LC_MEMBER(lacuna_input_declaration, sharing), LC_JSON_NAME, .names = sharing_names},
    {LC_MEMBER(lacuna_input_declaration, query_block), LC_JSON_INTEGER, LC_RANGE(0, INT32_MAX)},
    {LC_MEMBER(lacuna_input_declaration, key_block), LC_JSON_INTEGER, LC_RANGE(0, INT32_MAX)},
    {LC_MEMBER(lacuna_input_declaration, entries), LC_JSON_INTEGER, LC_RANGE(0, INT32_MAX)},
    {LC_MEMBER(lacuna_input_declaration, weight_rows), LC_JSON_INTEGER, LC_RANGE(0, INT32_MAX)},
    {LC_MEMBER(lacuna_input_declaration, per_token), LC_JSON_INTEGER, LC_RANGE(0, 1)},
    {0},
};
static const lc_json_field retention_fields[] = {
    {LC_MEMBER(lacuna_retention, keep), LC_JSON_INTEGER, LC_RANGE(0, LACUNA_MAX_LENGTH)},
    {LC_MEMBER(lacuna_retention, back), LC_JSON_INTEGER, LC_RANGE(0, LACUNA_MAX_LENGTH)},
    {LC_MEMBER(lacuna_retention, chunk), LC_JSON_INTEGER, LC_RANGE(0, LACUNA_MAX_LENGTH)},
    {0},
};
static const lc_json_field layer_fields[] = {
    {LC_MEMBER(lacuna_layer_shape, state_rows), LC_JSON_INTEGER, LC_RANGE(0, 1024)},
    {LC_MEMBER(lacuna_layer_shape, state_columns), LC_JSON_INTEGER, LC_RANGE(0, 1024)},
    {LC_MEMBER(lacuna_layer_shape, gate_columns), LC_JSON_INTEGER, LC_RANGE(0, 1024)},
    {LC_MEMBER(lacuna_layer_shape, out_gate_columns), LC_JSON_INTEGER, LC_RANGE(0, 1024)},
    {0},
};
static const lc_json_field cubin_fields[] = {{"key", offsetof(lc_hash, text), sizeof(lc_hash), LC_JSON_CHARS}, {0}};
static const lc_json_field manifest_fields[] = {
    {LIST(lc_manifest, cubins, cubin_fields), LC_COUNTED_BY(lc_manifest, unit_count)},
    {LIST(lc_manifest, launches, launch_fields), LC_COUNTED_BY(lc_manifest, launch_count)},
    {LIST(lc_manifest, regions, region_fields), LC_COUNTED_BY(lc_manifest, region_count)},
    {LIST(lc_manifest, preconditions, precondition_fields), LC_COUNTED_BY(lc_manifest, precondition_count)},
    {LIST(lc_manifest, inputs, input_fields), LC_COUNTED_BY(lc_manifest, input_count)},
    {LC_MEMBER(lc_manifest, retention), LC_JSON_OBJECT, .fields = retention_fields},
    {LC_MEMBER(lc_manifest, layer), LC_JSON_OBJECT, .fields = layer_fields},
    {LC_MEMBER(lc_manifest, compressed_keys), LC_JSON_INTEGER, LC_RANGE(0, LACUNA_MAX_LENGTH)},
    {0},
};

char *lc_manifest_json(const lc_manifest *manifest) {
    cJSON *json = lc_json_write(manifest_fields, manifest);
    char *text = cJSON_AddStringToObject(json, "layout", LC_PARAMS_LAYOUT) ? cJSON_PrintUnformatted(json) : NULL;
    cJSON_Delete(json);
    return text;
}

lacuna_status lc_manifest_parse(const char *json, lc_manifest *out, lacuna_error *err) {
    memset(out, 0, sizeof *out);
    cJSON *tree = cJSON_Parse(json);
    const char *layout = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(tree, "layout"));
    bool other_layout = layout && strcmp(layout, LC_PARAMS_LAYOUT) != 0;
    const char *wrong = layout ? lc_json_read(manifest_fields, tree, out) : "layout";
    cJSON_Delete(tree);
    if (other_layout)
        return lc_fail(err, LACUNA_NOT_FOUND, "another version of Lacuna built it, with a different call struct");
    for (int i = 0; !wrong && i < out->launch_count; i++) {
        if (out->launches[i].unit >= out->unit_count)
            wrong = "unit";
    }
    if (!wrong && out->compressed_keys && out->region_count < 2)
        wrong = "regions";
    return wrong ? lc_fail(err, LACUNA_DATABASE, "a launch manifest has a missing or wrong '%s'", wrong) : LACUNA_OK;
}

static int64_t term_value(const lc_formula_term *term, const int64_t sizes[LC_SIZE_COUNT]) {
    int64_t product = term->coefficient;
    for (int i = 0; product && i < LC_COUNT(term->factors); i++) {
        lc_formula_factor factor = term->factors[i];
        if (factor.size == LC_SIZE_NONE)
            continue;
        int64_t size = sizes[factor.size];
        if (factor.divisor > 1)
            size = (size + factor.divisor - 1) / factor.divisor;
        if (__builtin_mul_overflow(product, size, &product) || product > LC_FORMULA_MOST)
            product = LC_FORMULA_MOST;
    }
    return product;
}

int64_t lc_formula_value(const lc_formula *formula, const int64_t sizes[LC_SIZE_COUNT]) {
    int64_t sum = 0;
    for (int i = 0; i < LC_COUNT(formula->terms); i++)
        sum += term_value(&formula->terms[i], sizes);
    return sum < LC_FORMULA_MOST ? sum : LC_FORMULA_MOST;
}

lacuna_status lc_check_preconditions(const lc_manifest *manifest, const int64_t sizes[LC_SIZE_COUNT],
                                     lacuna_error *err) {
    for (int i = 0; i < manifest->precondition_count; i++) {
        const lc_precondition *bound = &manifest->preconditions[i];
        int64_t size = sizes[bound->size];
        bool low = size < bound->least;
        if (low || size > bound->most)
            return lc_fail(err, LACUNA_INVALID, "%s is %" PRId64 ", but must be at %s %" PRId64 ": %s",
                           size_names[bound->size], size, low ? "least" : "most", low ? bound->least : bound->most,
                           bound->reason);
    }
    return LACUNA_OK;
}
