/* A pass as the CUDA that templates/pattern/pattern.cuh specifies. */
#include "gen/emit/pattern.h"

#include <stb_ds.h>

#include "gen/program/operation.h"

static const char *const variable_names[LC_PASS_VARIABLES] = {
    [LC_Q] = "row",
    [LC_K] = "column",
    [LC_HEAD] = "c.head",
    [LC_KV_HEAD] = "c.kv_head",
    [LC_BATCH] = "c.batch",
    [LC_HEADS] = "c.params.call.heads",
    [LC_Q_LEN] = "c.q_len",
    [LC_K_LEN] = "c.k_len",
    [LC_SCORE] = "s",
    [LC_ROW_BEGIN] = "c.row_begin",
    [LC_ROW_END] = "c.row_end",
    [LC_COLUMN_BEGIN] = "c.column_begin",
    [LC_COLUMN_END] = "c.column_end",
    [LC_RESIDUE] = "c.residue",
    [LC_FIRST_ROW] = "c.first",
    [LC_TILE] = "tile",
    [LC_INDEX] = "index",
    [LC_LIST_ROW] = "list_row",
    [LC_POSITION] = "position.at[0]",
    "position.at[1]",
    "position.at[2]",
    [LC_FIRST] = "first.at[0]",
    "first.at[1]",
    "first.at[2]",
    [LC_LAST] = "last.at[0]",
    "last.at[1]",
    "last.at[2]",
};

lc_emitter *lc_pattern_emitter(FILE *out, const lc_lowering *lowering, int indent, const char *prefix, int count,
                               const lc_expr *roots) {
    return lc_emitter_new(out, lowering->graph, variable_names, indent, prefix, count, roots);
}

void lc_emit_body(FILE *out, const lc_lowering *lowering, int indent, lc_expr result) {
    fputs(" {\n", out);
    lc_emitter *e = lc_pattern_emitter(out, lowering, indent + 4, "t", 1, &result);
    const char *text = lc_emit(e, result);
    fprintf(out, "%*sreturn %s;\n%*s}\n", indent + 4, "", text, indent, "");
    lc_emitter_free(e);
}

static void emit_rows(FILE *out, const lc_pass *pass, const int box[LC_AXES]) {
    lc_graph *graph = pass->lowering->graph;
    lc_expr from[LC_AXES], to[LC_AXES];
    for (int a = 0; a < LC_AXES; a++) {
        from[a] = lc_own_var(graph, LC_QUERY_BOX + a, 1, LC_MAX_TILE_TOKENS);
        to[a] = lc_int(graph, box[a]);
    }
    fputs("\nDEVICE int query_tiles(const Context &c)", out);
    lc_emit_body(out, pass->lowering, 0, lc_substitute(graph, pass->tiles, LC_AXES, from, to));
    fputs("\nDEVICE int query_token(const Context &c, int tile, int index)", out);
    lc_emit_body(out, pass->lowering, 0, lc_substitute(graph, pass->token, LC_AXES, from, to));

    fputs("\nDEVICE void row_values(const Context &c, int row, int (&values)[VALUES]) {\n", out);
    lc_emitter *e = lc_pattern_emitter(out, pass->lowering, 4, "t", arrlen(pass->values), pass->values);
    for (int i = 0; i < arrlen(pass->values); i++) {
        const char *text = lc_emit(e, pass->values[i]);
        fprintf(out, "    values[%d] = %s;\n", i, text);
    }
    lc_emitter_free(e);
    fputs("}\n", out);
}

static void emit_classify(FILE *out, const lc_lowering *lowering, const lc_part *part) {
    fputs("\n    template <class Hull>\n"
          "    static DEVICE Class classify(const Context &c, const Hull &hull, const Position &first, const Position "
          "&last) {\n",
          out);
    lc_emitter *e = lc_pattern_emitter(out, lowering, 8, "t", 2, (lc_expr[]){part->may, part->must});
    const char *may = lc_emit(e, part->may);
    if (!lc_is(part->may, true))
        fprintf(out, "        if (!(%s))\n            return EMPTY;\n", may);
    const char *must = lc_emit(e, part->must);
    if (part->must->op == LC_CONSTANT)
        fprintf(out, "        return %s;\n    }\n", lc_is(part->must, true) ? "FULL" : "MASKED");
    else
        fprintf(out, "        return %s ? FULL : MASKED;\n    }\n", must);
    lc_emitter_free(e);
}

static void emit_part(FILE *out, const lc_pass *pass, int index, const lc_boxes_of_pass *boxes) {
    const lc_part *part = &pass->parts[index];
    const int *box = boxes->keys[index];
    fputs("\n// It walks ", out);
    lc_describe_part(out, pass, index);
    fprintf(out, ".\nstruct Part%d {\n", index);
    fprintf(out, "    static constexpr int AXES = %d, BOX0 = %d, BOX1 = %d, BOX2 = %d;\n", part->view.axes, box[0],
            box[1], box[2]);
    fprintf(out, "    static constexpr int RANGE = %d, ALIGN = %d, RUN = %d, STRIDE = %d;\n", part->range,
            boxes->align[index], boxes->facts.parts[index].run, boxes->facts.parts[index].stride);
    fprintf(out, "    static constexpr bool HAS_REST = %s;\n", lc_is(part->rest, true) ? "false" : "true");
    fputs("\n    static DEVICE int token(const Context &c, const Position &position)", out);
    lc_emit_body(out, pass->lowering, 4, part->token);
    emit_classify(out, pass->lowering, part);
    fputs("\n    static DEVICE Bits word(const Context &c, int row, const int (&values)[VALUES], const Position "
          "&origin, Bits w0) {\n",
          out);
    lc_emit_word(out, pass, index, box);
    fputs("    }\n\n    template <class Real> static DEVICE Real score(const Context &c, Real s, int row, int column)",
          out);
    lc_emit_body(out, pass->lowering, 4, part->score);
    fputs("};\n", out);
}

static void emit_dispatch(FILE *out, int parts) {
    fputs("\ntemplate <class F> DEVICE void with_part(int part, F f) {\n", out);
    for (int i = 0; i < parts; i++) {
        if (i + 1 < parts)
            fprintf(out, "    %sif (part == %d)\n    ", i ? "else " : "", i);
        else if (i > 0)
            fputs("    else\n    ", out);
        fprintf(out, "    f(Part%d{});\n", i);
    }
    fputs("}\n", out);
}

void lc_emit_pass(FILE *out, const lc_pass *pass, lc_tile_shape shape) {
    const lc_lowering *lowering = pass->lowering;
    lc_boxes_of_pass boxes;
    lc_choose_boxes(pass, shape, &boxes);
    bool has_score = false;
    for (int i = 0; i < pass->part_count; i++)
        has_score |= pass->parts[i].score->op != LC_VARIABLE;
    fputs("\n#include \"templates/pattern/arithmetic.cuh\"\n#include \"templates/pattern/inputs.cuh\"\n#include "
          "\"templates/pattern/pattern.cuh\"\n",
          out);
    lc_emit_prepared_types(out, lowering);
    fprintf(out, "\n// The pattern. This pass of the lowering \"%s\" takes ", lc_lowering_name(lowering));
    lc_describe_pass(out, pass);
    fputs(".\n", out);
    lc_emit_constant(out, "RESIDUES", pass->view.residues);
    lc_emit_constant(out, "QUERY_STRIDE", boxes.facts.query_stride);
    lc_emit_constant(out, "PARTS", pass->part_count);
    lc_emit_constant(out, "VALUES", boxes.facts.row_values);
    fprintf(out, "constexpr bool SEES_SELF = %s, HAS_SCORE = %s;\n", lowering->sees_self ? "true" : "false",
            has_score ? "true" : "false");
    lc_expr *roots = lc_pass_expressions(pass);
    lc_emit_tables(out, lowering->graph, arrlen(roots), roots);
    arrfree(roots);
    emit_rows(out, pass, boxes.query);
    for (int i = 0; i < pass->part_count; i++)
        emit_part(out, pass, i, &boxes);
    emit_dispatch(out, pass->part_count);
}
