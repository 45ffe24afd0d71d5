/* The kernels that run before a lowering's passes, and the workspace that they fill. */
#include "gen/emit/pattern.h"

#include <inttypes.h>
#include <stb_ds.h>

#include "gen/operation.h"

enum { COMPACTION_THREADS = 512, SUMMARY_THREADS = 256, MOST_SORT_THREADS = 512, SUMMARY_CHUNK = 4096 };

static const char *const kernel_names[] = {
    [LC_COMPACTION] = "compact", [LC_SUMMARY] = "summarise", [LC_SORTED_LIST] = "sort_lists"};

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
    fputs("    static DEVICE int of(const Context &c, int row)", out);
    lc_emit_body(out, lowering, 4, lc_list_row(lowering->graph, list, lc_var(lowering->graph, LC_Q)));
    fputs("};\n", out);
}

void lc_emit_prepared_types(FILE *out, const lc_lowering *lowering) {
    static const char *const types[] = {
        [LC_COMPACTION] = "Compaction", [LC_SUMMARY] = "Summary", [LC_SORTED_LIST] = "SortedList"};
    for (int i = 0; i < lowering->prepared_count; i++) {
        const lc_prepared *prepared = &lowering->prepared[i];
        if (!lc_reads_prepared(lowering, i))
            continue;
        fputs("#include \"templates/prepared.cuh\"\n\n", out);
        if (prepared->kind == LC_SORTED_LIST)
            emit_list_rows(out, lowering, i);
        fprintf(out, "typedef %s<%d, Side<%d, %d>", types[prepared->kind], lowering->regions[i], prepared->of_rows,
                of_queries(lowering, prepared));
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

/* The sizes follow the layouts in templates/prepared.cuh. */
static lc_formula bytes_of(const lc_lowering *lowering, const lc_prepared *prepared) {
    lc_size tokens = of_queries(lowering, prepared) ? LC_SIZE_Q_ROWS : LC_SIZE_K_ROWS;
    if (prepared->kind == LC_COMPACTION)
        return (lc_formula){{{8, {{tokens}}}, {16, {{LC_SIZE_BATCH}}}}};
    if (prepared->kind == LC_SUMMARY)
        return (lc_formula){{{8, {{tokens, 8}}}, {32, {{LC_SIZE_BATCH}}}}};
    int64_t row_bytes = 4 * (prepared->entries + 1);
    return (lc_formula){{{row_bytes, {{tokens, prepared->query_block}, {heads_of(prepared)}}},
                         {2 * row_bytes, {{LC_SIZE_BATCH}, {heads_of(prepared)}}}}};
}

static lc_launch launch_of(const lc_lowering *lowering, const lc_prepared *prepared) {
    lc_size tokens = of_queries(lowering, prepared) ? LC_SIZE_Q_ROWS : LC_SIZE_K_ROWS;
    if (prepared->kind == LC_COMPACTION)
        return (lc_launch){.threads = COMPACTION_THREADS, .blocks_per_sm = 2, .blocks = {{{1, {{LC_SIZE_BATCH}}}}}};
    if (prepared->kind == LC_SUMMARY)
        return (lc_launch){.threads = SUMMARY_THREADS,
                           .blocks_per_sm = 4,
                           .blocks = {{{1, {{tokens, SUMMARY_CHUNK}}}, {1, {{LC_SIZE_BATCH}}}}}};
    int threads = (int)lc_least(lc_ceil_div(prepared->entries, 64) * 32, MOST_SORT_THREADS);
    lc_launch launch = {
        .threads = threads, .blocks_per_sm = (int)lc_least(2048 / threads, 32), .blocks = bytes_of(lowering, prepared)};
    launch.blocks.terms[0].coefficient = 1, launch.blocks.terms[1].coefficient = 2;
    return launch;
}

char *lc_emit_preparation(const lc_lowering *lowering, int unit, lc_manifest *manifest) {
    lc_expr *sources = NULL;
    for (int i = 0; i < lowering->prepared_count; i++)
        if (lc_reads_prepared(lowering, i)) {
            lowering->regions[i] = manifest->region_count;
            manifest->regions[manifest->region_count++] = (lc_region){bytes_of(lowering, &lowering->prepared[i])};
            arrput(sources, lowering->prepared[i].expr);
        }
    if (!sources)
        return NULL;
    char *text;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    lc_emit_constant(out, "TRANSPOSED", lowering->transposed);
    fputs("\n#include \"templates/arithmetic.cuh\"\n#include \"templates/prepare.cuh\"\n", out);
    lc_emit_prepared_types(out, lowering);
    lc_emit_tables(out, lowering->graph, arrlen(sources), sources);
    arrfree(sources);
    for (int i = 0; i < lowering->prepared_count; i++) {
        if (!lc_reads_prepared(lowering, i))
            continue;
        const char *name = kernel_names[lowering->prepared[i].kind];
        lc_launch *launch = &manifest->launches[manifest->launch_count++];
        *launch = launch_of(lowering, &lowering->prepared[i]);
        launch->unit = unit;
        snprintf(launch->entry, sizeof launch->entry, "%s_%d", name, i);
        emit_source(out, lowering, i);
        fprintf(out,
                "\nKERNEL(%d, 1) %s(const __grid_constant__ lc_params params) {\n    %s<Prepared%d, Source%d, "
                "%d>(params);\n}\n",
                launch->threads, launch->entry, name, i, i, launch->threads);
    }
    fclose(out);
    return text;
}
