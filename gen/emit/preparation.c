/* The kernels that run before a lowering's passes, and the workspace that they fill. */
#include "gen/emit/pattern.h"

#include <inttypes.h>
#include <stb_ds.h>

#include "gen/program/operation.h"

enum {
    COMPACTION_THREADS = 512,
    SUMMARY_THREADS = 256,
    MOST_SORT_THREADS = 512,
    SUMMARY_CHUNK = 4096,
    INVERSE_THREADS = 128
};

static bool of_queries(const lc_lowering *lowering, const lc_prepared *prepared) {
    return prepared->of_rows != lowering->transposed;
}

static lc_size heads_of(const lc_prepared *list) {
    return lc_uses(list->head, LC_HEAD)      ? LC_SIZE_HEADS
           : lc_uses(list->head, LC_KV_HEAD) ? LC_SIZE_KV_HEADS
                                             : LC_SIZE_NONE;
}

static void emit_list_rows(FILE *out, const lc_lowering *lowering, int index) {
    const lc_prepared *list = &lowering->prepared[index];
    lc_size heads = heads_of(list);
    fprintf(out, "struct ListRows%d {\n    static constexpr int ROW_BLOCK = %d;\n", index, list->query_block);
    fprintf(out, "    static DEVICE int heads(const lacuna_call &call) { return %s; }\n",
            heads == LC_SIZE_HEADS      ? "call.heads"
            : heads == LC_SIZE_KV_HEADS ? "call.kv_heads"
                                        : "1");
    fputs("    static DEVICE int shift(const Context &c)", out);
    lc_emit_body(out, lowering, 4, list->shift);
    fputs(
        "    static DEVICE int of(const Context &c, int token) { return lc_floor_div(token + shift(c), ROW_BLOCK); }\n",
        out);
    fputs("};\n", out);
}

void lc_emit_prepared_types(FILE *out, const lc_lowering *lowering) {
    static const char *const types[] = {
        [LC_COMPACTION] = "Compaction", [LC_SUMMARY] = "Summary", [LC_SORTED_LIST] = "SortedList"};
    for (int i = 0; i < lowering->prepared_count; i++) {
        const lc_prepared *prepared = &lowering->prepared[i];
        if (!lc_reads_prepared(lowering, i))
            continue;
        fputs("#include \"templates/pattern/prepared.cuh\"\n\n", out);
        if (prepared->kind == LC_SORTED_LIST)
            emit_list_rows(out, lowering, i);
        fprintf(out, "typedef %s<%d, Side<%d, %d>", prepared->inverse ? "InverseList" : types[prepared->kind],
                lowering->regions[i], prepared->of_rows, of_queries(lowering, prepared));
        if (prepared->kind == LC_SUMMARY)
            fprintf(out, ", %" PRId64 ", %" PRId64, prepared->expr->least, prepared->expr->most);
        if (prepared->kind == LC_SORTED_LIST)
            fprintf(out, ", ListRows%d, %d, %d", i, prepared->entries, prepared->key_block);
        fprintf(out, "> Prepared%d;\n", i);
    }
}

static void emit_source(FILE *out, const lc_lowering *lowering, int index) {
    const lc_prepared *prepared = &lowering->prepared[index];
    fprintf(out, "\nstruct Source%d {\n", index);
    if (prepared->kind == LC_SORTED_LIST) {
        fputs("    static DEVICE int count(const Context &c)", out);
        lc_emit_body(out, lowering, 4, prepared->count);
        fputs("    static DEVICE i64 at(const Context &c, int list_row, int index)", out);
    } else {
        fprintf(out, "    static DEVICE int at(const Context &c, int %s)", prepared->of_rows ? "row" : "column");
    }
    lc_emit_body(out, lowering, 4, prepared->expr);
    fputs("};\n", out);
}

/* `size` times the slots of a list whose rows are blocks of those tokens. */
static lc_formula for_slots(int64_t size, lc_size tokens, int block, const lc_prepared *list) {
    return (lc_formula){{{size, {{tokens, block}, {heads_of(list)}}}, {2 * size, {{LC_SIZE_BATCH}, {heads_of(list)}}}}};
}

static lc_size tokens_of(const lc_lowering *lowering, const lc_prepared *prepared) {
    return of_queries(lowering, prepared) ? LC_SIZE_Q_ROWS : LC_SIZE_K_ROWS;
}

/* The sizes follow the layouts in templates/pattern/prepared.cuh. */
static void add_regions(const lc_lowering *lowering, const lc_prepared *prepared, lc_manifest *manifest) {
    lc_size tokens = tokens_of(lowering, prepared);
    lc_region *regions = &manifest->regions[manifest->region_count];
    manifest->region_count += lc_regions_of(prepared);
    if (prepared->kind == LC_COMPACTION)
        regions[0] = (lc_region){{{{8, {{tokens}}}, {16, {{LC_SIZE_BATCH}}}}}};
    else if (prepared->kind == LC_SUMMARY)
        regions[0] = (lc_region){{{{8, {{tokens, 8}}}, {32, {{LC_SIZE_BATCH}}}}}};
    else
        regions[0] = (lc_region){for_slots(4 * (prepared->entries + 1), tokens, prepared->query_block, prepared)};
    if (!prepared->inverse)
        return;
    regions[1] = (lc_region){for_slots(4, LC_SIZE_K_ROWS, prepared->key_block, prepared), .cleared = true};
    regions[2] = (lc_region){for_slots(4 * prepared->entries, tokens, prepared->query_block, prepared)};
    lc_precondition fits = {LC_SIZE_Q_LEN, 0, LACUNA_MAX_LENGTH / prepared->entries - 2 * prepared->query_block,
                            "the backward pass through a list needs its queries times its entries to stay below 2^30"};
    manifest->preconditions[manifest->precondition_count++] = fits;
}

typedef struct {
    FILE *out;
    lc_manifest *manifest;
    int unit, index;
} kernels;

/* `name` is a function of templates/pattern/prepare.cuh. */
static void add_kernel(const kernels *k, const char *name, int threads, lc_formula blocks) {
    char entry[LC_NAME_BYTES];
    snprintf(entry, sizeof entry, "%s_%d", name, k->index);
    int blocks_per_sm = (int)lc_least(1536 / threads, 16);
    lc_add_launch(k->manifest, entry,
                  (lc_launch){k->unit, .threads = threads, .blocks_per_sm = blocks_per_sm, .blocks = blocks});
    fprintf(k->out, "\nKERNEL(%s, %d, 1) {\n", entry, threads);
    fprintf(k->out, "    %s<Prepared%d, Source%d, %d>(params);\n}\n", name, k->index, k->index, threads);
}

static void add_kernels(const kernels *k, const lc_lowering *lowering) {
    const lc_prepared *prepared = &lowering->prepared[k->index];
    lc_size tokens = tokens_of(lowering, prepared);
    if (prepared->kind == LC_COMPACTION) {
        add_kernel(k, "compact", COMPACTION_THREADS, (lc_formula){{{1, {{LC_SIZE_BATCH}}}}});
        return;
    }
    if (prepared->kind == LC_SUMMARY) {
        add_kernel(k, "summarise", SUMMARY_THREADS,
                   (lc_formula){{{1, {{tokens, SUMMARY_CHUNK}}}, {1, {{LC_SIZE_BATCH}}}}});
        return;
    }
    int threads = (int)lc_least(lc_ceil_div(prepared->entries, 64) * 32, MOST_SORT_THREADS);
    lc_formula rows = for_slots(1, tokens, prepared->query_block, prepared);
    add_kernel(k, prepared->inverse ? "sort_forward" : "sort_lists", threads, rows);
    if (!prepared->inverse)
        return;
    add_kernel(k, "count_inverse", threads, rows);
    add_kernel(k, "place_inverse", MOST_SORT_THREADS, (lc_formula){{{1, {{LC_SIZE_BATCH}, {heads_of(prepared)}}}}});
    add_kernel(k, "fill_inverse", threads, rows);
    add_kernel(k, "sort_inverse", INVERSE_THREADS, for_slots(1, LC_SIZE_K_ROWS, prepared->key_block, prepared));
}

char *lc_emit_preparation(const lc_lowering *lowering, int unit, lc_manifest *manifest) {
    lc_expr *sources = NULL;
    for (int i = 0; i < lowering->prepared_count; i++)
        if (lc_reads_prepared(lowering, i)) {
            lowering->regions[i] = manifest->region_count;
            add_regions(lowering, &lowering->prepared[i], manifest);
            arrput(sources, lowering->prepared[i].expr);
        }
    if (!sources)
        return NULL;
    char *text;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    lc_emit_constant(out, "TRANSPOSED", lowering->transposed);
    fputs("\n#include \"templates/pattern/arithmetic.cuh\"\n#include \"templates/pattern/prepare.cuh\"\n", out);
    lc_emit_prepared_types(out, lowering);
    lc_emit_tables(out, lowering->graph, arrlen(sources), sources);
    arrfree(sources);
    for (int i = 0; i < lowering->prepared_count; i++)
        if (lc_reads_prepared(lowering, i)) {
            emit_source(out, lowering, i);
            add_kernels(&(kernels){out, manifest, unit, i}, lowering);
        }
    fclose(out);
    return text;
}
