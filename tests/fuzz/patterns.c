/* Fuzz targets for what the generator reads: bytecode, scripts, parameters and variants. */
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "gen/emit/emit.h"
#include "gen/generate.h"
#include "gen/lower/lower.h"
#include "gen/lower/retention.h"
#include "gen/lua/bytecode.h"
#include "tests/fuzz/targets.h"

enum { ARCH = 90, BYTES_FOR_EACH_DUMPED = 64 };

static const lacuna_problem small = {.heads = 2, .kv_heads = 1, .dim = 64, .batch = 1, .q_len = 37, .k_len = 70};

typedef struct {
    void **blocks; /* an stb_ds array */
    size_t bytes;
} heap;

static void *allocate(void *owner, size_t bytes) {
    heap *self = owner;
    self->bytes += bytes;
    arrput(self->blocks, calloc(1, bytes));
    return arrlast(self->blocks);
}

bool lc_fuzz_bytecode(const char *data, size_t bytes) {
    heap memory = {0};
    lc_prototype chunk;
    bool accepted = !lc_parse_bytecode(data, bytes, (lc_allocator){allocate, &memory}, &chunk);
    lc_fuzz_require(memory.bytes <= BYTES_FOR_EACH_DUMPED * bytes, "memory is proportional to the dump");
    for (int i = 0; i < arrlen(memory.blocks); i++)
        free(memory.blocks[i]);
    arrfree(memory.blocks);
    return accepted;
}

static int64_t count_by_evaluation(const lc_pattern *pattern, const lacuna_input *inputs) {
    lc_point at = {{[LC_HEADS] = {small.heads}, [LC_Q_LEN] = {small.q_len}, [LC_K_LEN] = {small.k_len}}, inputs};
    lc_tape *tape = lc_tape_new(pattern->graph, 1, &pattern->mask);
    int64_t pairs = 0;
    for (int q = small.k_len - small.q_len; q < small.k_len; q++) {
        for (int k = 0; k < small.k_len; k++) {
            at.variables[LC_Q].integer = q, at.variables[LC_K].integer = k;
            pairs += lc_tape_run(tape, &at, k ? LC_BIT(LC_K) : LC_EVERYTHING)->integer > 0;
        }
    }
    lc_tape_free(tape);
    return pairs;
}

static void compare_counts(const lc_pattern *pattern) {
    lacuna_input inputs[LACUNA_MAX_INPUTS];
    lacuna_counts counts;
    if (lc_sample_inputs(pattern, &small, inputs, NULL) == LACUNA_OK &&
        lacuna_count_pairs(pattern, &small, &(lacuna_slice){.inputs = inputs}, &counts, NULL) == LACUNA_OK)
        lc_fuzz_require(counts.pairs == count_by_evaluation(pattern, inputs), "the lowering keeps the mask's pairs");
    lc_sample_inputs_free(inputs);
}

/* The cost model would take most of the time, so each lowering is written for one shape of tile. */
static void emit_lowerings(const lc_pattern *pattern, bool transposed) {
    const lc_tile_shape shape = {64, 64};
    lc_lowering **lowerings = NULL;
    FILE *out = fopen("/dev/null", "w");
    lc_lower(pattern, transposed, &lowerings, NULL);
    for (int i = 0; i < arrlen(lowerings); i++) {
        free(lc_emit_preparation(lowerings[i], 0, &(lc_manifest){0}));
        for (int index = 0; index < lc_pass_count(lowerings[i]); index++) {
            const lc_pass *pass = lc_pass_at(lowerings[i], index);
            lc_describe_pass(out, pass);
            if (lc_pass_fits(pass, shape, &(lc_pass_facts){0}))
                lc_emit_pass(out, pass, shape);
        }
    }
    fclose(out);
    lc_lowerings_free(lowerings);
}

/* Frees the pattern, which is NULL if it was refused. */
static bool use_pattern(lc_pattern *pattern) {
    if (!pattern)
        return false;
    if (pattern->layer) {
        lacuna_problem problem = small;
        problem.operation = LACUNA_LINEAR;
        char *source = NULL;
        lacuna_emit(pattern, &problem, ARCH, NULL, &source, NULL);
        free(source);
    } else {
        compare_counts(pattern);
        emit_lowerings(pattern, false);
        emit_lowerings(pattern, true);
        lc_retention_of(pattern);
    }
    lc_pattern_free(pattern);
    return true;
}

bool lc_fuzz_script(const char *data, size_t bytes) {
    lc_pattern *pattern;
    lacuna_error err;
    if (lc_pattern_load_text("fuzzed", data, bytes, NULL, &pattern, &err) != LACUNA_OK)
        lc_fuzz_require(!strstr(err.message, "fault in Lacuna"), err.message);
    return use_pattern(pattern);
}

/* The text is a shipped pattern's name, and then its parameters. */
bool lc_fuzz_parameters(const char *data, size_t bytes) {
    (void)bytes;
    char name[LACUNA_NAME_BYTES];
    size_t length = strcspn(data, " ");
    lc_pattern *pattern = NULL, *again = NULL;
    for (int i = 0; lacuna_shipped_pattern(i, name, NULL); i++)
        if (strlen(name) == length && memcmp(name, data, length) == 0)
            lc_pattern_load(name, data + length, &pattern, NULL);
    if (pattern) {
        lc_pattern_load(pattern->name, pattern->parameters, &again, NULL);
        lc_fuzz_require(again && !strcmp(again->hash, pattern->hash), "canonical parameters mean the same");
    }
    lc_pattern_free(again);
    return use_pattern(pattern);
}

/* A variant is accepted if one of these can use it. */
bool lc_fuzz_variant(const char *data, size_t bytes) {
    (void)bytes;
    static struct {
        const char *name;
        lacuna_operation operation;
        lc_pattern *pattern; /* loaded once */
    } users[] = {{"strided", LACUNA_ATTENTION}, {"causal", LACUNA_BACKWARD},  {"gla", LACUNA_LINEAR},
                 {"mamba1", LACUNA_LINEAR},     {"performer", LACUNA_LINEAR}, {"linformer", LACUNA_LINEAR}};
    lc_variant variant, again;
    if (lc_variant_parse(data, &variant, NULL) != LACUNA_OK)
        return false;
    char *text = lc_variant_text(&variant);
    lc_fuzz_require(lc_variant_parse(text, &again, NULL) == LACUNA_OK && !memcmp(&variant, &again, sizeof again),
                    "a variant survives its text");
    free(text);
    bool accepted = false;
    for (size_t i = 0; i < sizeof users / sizeof *users; i++) {
        if (!users[i].pattern)
            lc_pattern_load(users[i].name, NULL, &users[i].pattern, NULL);
        lacuna_problem problem = small;
        problem.operation = users[i].operation;
        char *source = NULL;
        accepted |= lacuna_emit(users[i].pattern, &problem, ARCH, data, &source, NULL) == LACUNA_OK;
        free(source);
    }
    return accepted;
}
