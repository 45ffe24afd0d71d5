/* The option table, and the parsing of each kind of value. */
#include "cli/options.h"

#include <ctype.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"

typedef enum { FLAG, BIT, TEXT, TEXTS, SETTING, INDEX, SIZE, SIZES, ARCHS, REAL, WORD } value_kind;

typedef struct {
    const char *name, *value_name;
    value_kind kind;
    uint32_t place; /* the offset of its field, or its bit of lacuna_problem.options */
    const char *help;
    const char *const *words;
} option_row;

#define AT(field) offsetof(lc_options, field)

static const option_row rows[LC_OPTION_COUNT] = {
    [LC_OPTION_SET] = {"set", "NAME=VALUE", SETTING, AT(settings), "Set a parameter of the pattern; may be repeated"},
    [LC_OPTION_TOKENS] = {"tokens", "N", SIZES, AT(tokens), "Keys in a sequence, such as 4096, 32k or 1m (default 8k)"},
    [LC_OPTION_QUERIES] = {"queries", "N", SIZES, AT(queries),
                           "Queries in a sequence; 1 is decoding (default: tokens)"},
    [LC_OPTION_BATCH] = {"batch", "N", SIZES, AT(batch), "Sequences (default 1)"},
    [LC_OPTION_HEADS] = {"heads", "N", SIZE, AT(heads), "Query heads (default 32)"},
    [LC_OPTION_KV_HEADS] = {"kv-heads", "N", SIZE, AT(kv_heads), "Key and value heads (default: heads)"},
    [LC_OPTION_DIM] = {"dim", "N", SIZE, AT(dim), "Size of a head (default 128)"},
    [LC_OPTION_VALUE_DIM] = {"value-dim", "N", SIZE, AT(value_dim), "Size of a head's values (default: dim)"},
    [LC_OPTION_DTYPE] = {"dtype", "TYPE", WORD, AT(dtype), "bf16 (default) or fp16", .words = lc_dtype_names},
    [LC_OPTION_OPERATION] = {"operation", "NAME", WORD, AT(operation),
                             "attention (default), backward, linear, or merge or append, which take no pattern",
                             .words = lc_operation_names},
    [LC_OPTION_BACKWARD] = {"backward", NULL, FLAG, AT(backward), "Short for --operation backward"},
    [LC_OPTION_PAGE_SIZE] = {"page-size", "N", INDEX, AT(page_size),
                             "Tokens in a page of the cache (default 0: no pages)"},
    [LC_OPTION_FP8] = {"fp8", NULL, BIT, LACUNA_FP8_CACHE, "The cache holds e4m3 numbers"},
    [LC_OPTION_ROLLING] = {"rolling", NULL, BIT, LACUNA_ROLLING_CACHE, "Positions wrap around the cache"},
    [LC_OPTION_FLOAT32_OUT] = {"float32-out", NULL, BIT, LACUNA_FLOAT32_OUT, "Results are float32"},
    [LC_OPTION_FLOAT32_GATE] = {"float32-gate", NULL, BIT, LACUNA_FLOAT32_GATE, "A linear layer's gate is float32"},
    [LC_OPTION_DROPOUT] = {"dropout", NULL, BIT, LACUNA_DROPOUT, "The kernels can drop weights"},
    [LC_OPTION_DETERMINISTIC] = {"deterministic", NULL, BIT, LACUNA_DETERMINISTIC,
                                 "Gradients have the same bits on every run"},
    [LC_OPTION_MIXED_BATCH] = {"mixed-batch", NULL, BIT, LACUNA_MIXED_BATCH, "Batches mix prefill with decoding"},
    [LC_OPTION_PINNED] = {"pinned", NULL, BIT, LACUNA_PINNED, "A sequence's result does not change with its batch"},
    [LC_OPTION_ARCH] = {"arch", "ARCH", ARCHS, AT(arch), "Such as sm_80 (default: this machine's GPU, or sm_90)"},
    [LC_OPTION_VARIANT] = {"variant", "TEXT", TEXT, AT(variant),
                           "Use this lowering and these knobs, as tune prints them"},
    [LC_OPTION_RANKS] = {"ranks", "P", SIZE, AT(ranks),
                         "Compare the ways to share the sequence among a ring of P GPUs"},
    [LC_OPTION_MODEL] = {"model", "CONFIG", TEXT, AT(model), "Cover each distinct layer of a Hugging Face config.json"},
    [LC_OPTION_TENSOR_PARALLEL] = {"tensor-parallel", "N", SIZE, AT(tensor_parallel),
                                   "Divide the model's heads among N GPUs"},
    [LC_OPTION_JOBS] = {"jobs", "FILE", TEXT, AT(jobs), "Take the problems from a JSON list of objects of options"},
    [LC_OPTION_DRY_RUN] = {"dry-run", NULL, FLAG, AT(dry_run), "Only list the problems"},
    [LC_OPTION_HEAD] = {"head", "N", INDEX, AT(head), "The query head to show (default 0)"},
    [LC_OPTION_PNG] = {"png", "FILE", TEXT, AT(png), "Also write the picture to a PNG file"},
    [LC_OPTION_SIZE] = {"size", "PIXELS", SIZE, AT(size), "The PNG's longer side (default 512)"},
    [LC_OPTION_SVG] = {"svg", "FILE", TEXT, AT(svg), "Also plot the figures in an SVG file"},
    [LC_OPTION_INPUT] = {"input", "FILE", TEXT, AT(input), "The safetensors file to read"},
    [LC_OPTION_RANDOM] = {"random", NULL, FLAG, AT(random), "Use seeded random tensors in place of --input"},
    [LC_OPTION_OUTPUT] = {"output", "FILE", TEXT, AT(output), "The file to write"},
    [LC_OPTION_SCALE] = {"scale", "X", REAL, AT(scale), "Multiplies q . k (default 1 / sqrt(dim))"},
    [LC_OPTION_REFERENCE] = {"reference", NULL, FLAG, AT(reference), "Compute on the CPU in float64; needs no GPU"},
    [LC_OPTION_CHECK] = {"check", NULL, FLAG, AT(check), "Compare sampled rows of the result with the CPU reference"},
    [LC_OPTION_CANDIDATES] = {"candidates", "N", SIZE, AT(candidates), "Settings to try for each pass (default 24)"},
    [LC_OPTION_DEADLINE] = {"deadline", "SECONDS", REAL, AT(deadline_s),
                            "Give up a variant after this long (default 30)"},
    [LC_OPTION_AGAIN] = {"again", NULL, FLAG, AT(again), "Also time variants that already have a record"},
    [LC_OPTION_ALL] = {"all", NULL, FLAG, AT(all), "Print every variant, not just the leaders"},
    [LC_OPTION_GPU] = {"gpu", "NAME", TEXTS, AT(gpus), "Only this GPU, such as H100 or sm_90; may be repeated"},
    [LC_OPTION_PATTERN] = {"pattern", "NAME", TEXTS, AT(patterns), "Only this pattern; may be repeated"},
    [LC_OPTION_SCRIPT] = {"script", "FILE", TEXTS, AT(scripts), "The script of a pattern of your own; may be repeated"},
    [LC_OPTION_NO_RUN] = {"no-run", NULL, FLAG, AT(no_run), "Run no kernel, even if there is a GPU"},
    [LC_OPTION_DEVICE] = {"device", "N", INDEX, AT(device), "The GPU's ordinal (default 0)"},
    [LC_OPTION_DB] = {"db", "FILE", TEXT, AT(db),
                      "The database (default $LACUNA_DB, or $XDG_CACHE_HOME/lacuna/kernels.db)"},
    [LC_OPTION_JSON] = {"json", NULL, FLAG, AT(json), "Print JSON"},
};

void lc_argp_options(uint64_t set, struct argp_option table[2 * LC_OPTION_COUNT]) {
    int count = 0;
    const char *heading = NULL;
    for (int id = 0; id < LC_OPTION_COUNT; id++) {
        if (!(set >> id & 1))
            continue;
        const char *wanted = LC_TAKES_PROBLEM >> id & 1 ? "The problem:" : "Options:";
        if (!heading || strcmp(heading, wanted) != 0)
            table[count++] = (struct argp_option){.doc = heading = wanted};
        table[count++] =
            (struct argp_option){rows[id].name, LC_FIRST_KEY + id, rows[id].value_name, .doc = rows[id].help};
    }
    table[count] = (struct argp_option){0};
}

bool lc_option_has_value(lc_option_id id) { return rows[id].value_name != NULL; }
const char *lc_option_name(lc_option_id id) { return rows[id].name; }

void lc_visit_problem_options(uint32_t bits, void (*visit)(const char *name, void *context), void *context) {
    for (const option_row *row = rows; row < rows + LC_OPTION_COUNT; row++)
        if (row->kind == BIT && row->place & bits)
            visit(row->name, context);
}

lacuna_status lc_refuse_options(const lc_options *options, uint64_t set, const char *why, lacuna_error *err) {
    const uint64_t refused = options->given & set;
    return refused ? lc_fail(err, LACUNA_INVALID, "--%s %s", rows[__builtin_ctzll(refused)].name, why) : LACUNA_OK;
}

bool lc_parse_size(const char *text, size_t length, int64_t *size) {
    enum { MAX_DIGITS = 12 };
    const int suffix = length ? tolower((unsigned char)text[length - 1]) : 0;
    const int shift = suffix == 'k' ? 10 : suffix == 'm' ? 20 : 0;
    const size_t digits = length - (shift != 0);
    if (digits == 0 || digits > MAX_DIGITS || strspn(text, "0123456789") != digits)
        return false;
    *size = strtoll(text, NULL, 10) << shift;
    return true;
}

static lacuna_status read_number(const option_row *row, const char *text, size_t length, int32_t *out,
                                 lacuna_error *err) {
    int64_t number;
    if (row->kind == ARCHS) {
        const size_t prefix = strncmp(text, "sm_", 3) == 0 ? 3 : 0, suffix = length > prefix && text[length - 1] == 'a';
        if (!lc_parse_size(text + prefix, length - prefix - suffix, &number) || number < 10 || number > 999)
            return lc_fail(err, LACUNA_INVALID, "--arch takes a name such as sm_90, not '%.*s'", (int)length, text);
    } else {
        const int least = row->kind != INDEX;
        if (!lc_parse_size(text, length, &number) || number < least || number > LACUNA_MAX_LENGTH)
            return lc_fail(err, LACUNA_INVALID, "--%s takes a whole number from %d to %dm, not '%.*s'", row->name,
                           least, LACUNA_MAX_LENGTH >> 20, (int)length, text);
    }
    *out = (int32_t)number;
    return LACUNA_OK;
}

static lacuna_status too_many(const option_row *row, lacuna_error *err) {
    return lc_fail(err, LACUNA_INVALID, "--%s takes at most %d values", row->name, LC_MAX_LIST);
}

/* Reads a number, or a range such as 1k..1m, which doubles from its first number and ends with its last. */
static lacuna_status add_numbers(const option_row *row, const char *text, size_t length, lc_numbers *list,
                                 lacuna_error *err) {
    const char *dots = row->kind == SIZES ? memmem(text, length, "..", 2) : NULL, *second = dots ? dots + 2 : text;
    int32_t first = 0, last = 0;
    LC_TRY(read_number(row, text, dots ? (size_t)(dots - text) : length, &first, err));
    LC_TRY(read_number(row, second, text + length - second, &last, err));
    if (first > last)
        return lc_fail(err, LACUNA_INVALID, "--%s takes a range that rises, not '%.*s'", row->name, (int)length, text);
    for (int64_t number = first;; number *= 2) {
        if (list->count == LC_MAX_LIST)
            return too_many(row, err);
        list->values[list->count++] = number < last ? (int32_t)number : last;
        if (number >= last)
            return LACUNA_OK;
    }
}

static lacuna_status read_numbers(const option_row *row, const char *text, lc_numbers *list, lacuna_error *err) {
    for (list->count = 0;; text++) {
        const size_t length = strcspn(text, ",");
        const lacuna_status status = add_numbers(row, text, length, list, err);
        text += length;
        if (status || !*text)
            return status;
    }
}

static lacuna_status add_string(const option_row *row, const char *text, lc_strings *list, lacuna_error *err) {
    if (list->count == LC_MAX_LIST)
        return too_many(row, err);
    list->values[list->count++] = text;
    return LACUNA_OK;
}

/* A later setting of a name replaces the earlier one. */
static lacuna_status add_setting(const option_row *row, const char *text, lc_strings *list, lacuna_error *err) {
    const size_t name_length = strcspn(text, "=");
    if (name_length == 0 || !text[name_length] || !text[name_length + 1] || strpbrk(text, " \t\r\n"))
        return lc_fail(err, LACUNA_INVALID, "--set takes NAME=VALUE with no spaces, such as window=4096, not '%s'",
                       text);
    for (int i = 0; i < list->count; i++) {
        if (strncmp(list->values[i], text, name_length + 1) == 0) {
            list->values[i] = text;
            return LACUNA_OK;
        }
    }
    return add_string(row, text, list, err);
}

static lacuna_status read_real(const option_row *row, const char *text, double *out, lacuna_error *err) {
    char *end;
    *out = strtod(text, &end);
    if (*end || !(*out >= FLT_MIN && *out <= FLT_MAX))
        return lc_fail(err, LACUNA_INVALID, "--%s takes a number above 0, not '%s'", row->name, text);
    return LACUNA_OK;
}

static lacuna_status read_word(const option_row *row, const char *text, int32_t *out, lacuna_error *err) {
    for (*out = 0; row->words[*out]; ++*out)
        if (strcasecmp(text, row->words[*out]) == 0)
            return LACUNA_OK;
    return lc_fail(err, LACUNA_INVALID, "--%s cannot be '%s': it is %s", row->name, text, row->help);
}

lacuna_status lc_set_option(lc_options *options, lc_option_id id, const char *value, lacuna_error *err) {
    const option_row *row = &rows[id];
    options->given |= UINT64_C(1) << id;
    if (row->kind == BIT) {
        options->problem_options |= row->place;
        return LACUNA_OK;
    }
    void *field = (char *)options + row->place;
    if (row->kind == FLAG) {
        *(bool *)field = true;
        return LACUNA_OK;
    }
    if (!*value)
        return lc_fail(err, LACUNA_INVALID, "--%s is empty", row->name);
    switch (row->kind) {
    case TEXT:
        *(const char **)field = value;
        return LACUNA_OK;
    case TEXTS:
        return add_string(row, value, field, err);
    case SETTING:
        return add_setting(row, value, field, err);
    case SIZES:
    case ARCHS:
        return read_numbers(row, value, field, err);
    case REAL:
        return read_real(row, value, field, err);
    case WORD:
        return read_word(row, value, field, err);
    default:
        return read_number(row, value, strlen(value), field, err);
    }
}
