/* Expressions as CUDA: temporaries, conditions and data. Arithmetic is in integers.c and reals.c. */
#include "gen/emit/emitter.h"

#include <stb_ds.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_INLINE = 72, TABLE_LINE = 16 };

lc_emitter *lc_emitter_new(FILE *out, const lc_graph *graph, const char *const *names, int indent, const char *prefix,
                           int count, const lc_expr *roots) {
    int64_t last_id = 0;
    for (int i = 0; i < count; i++)
        last_id = lc_most(last_id, roots[i]->id);
    lc_emitter *emitter = malloc(sizeof *emitter);
    *emitter =
        (lc_emitter){out, graph, names, indent, .prefix = prefix, .nodes = calloc(last_id + 1, sizeof *emitter->nodes)};
    lc_expr *nodes = lc_nodes(count, roots);
    for (int i = 0; i < count; i++)
        emitter->nodes[roots[i]->id].uses++;
    for (int i = 0; i < arrlen(nodes); i++)
        for (int arg = 0; arg < nodes[i]->count; arg++)
            emitter->nodes[nodes[i]->args[arg]->id].uses++;
    arrfree(nodes);
    return emitter;
}

void lc_emitter_free(lc_emitter *emitter) {
    for (int i = 0; i < arrlen(emitter->strings); i++)
        free(emitter->strings[i]);
    arrfree(emitter->strings);
    free(emitter->nodes);
    free(emitter);
}

lc_code lc_code_of(lc_emitter *emitter, lc_binding binding, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text;
    if (vasprintf(&text, format, args) < 0)
        abort();
    va_end(args);
    arrput(emitter->strings, text);
    return (lc_code){text, binding};
}

static const char *type_name(lc_expr expr, bool precise) {
    if (expr->type == LC_FLOAT)
        return lc_uses(expr, LC_SCORE) ? "Real" : precise ? "double" : "float";
    return expr->type == LC_BOOL ? "bool" : lc_needs_64_bits(expr) ? "i64" : "int";
}

static const char *declare(lc_emitter *e, const char *type, const char *text) {
    const char *name = lc_code_of(e, LC_PRIMARY, "%s%d", e->prefix, e->temporaries++).text;
    fprintf(e->out, "%*sconst %s %s = %s;\n", e->indent, "", type, name, text);
    return name;
}

static const char *arguments(lc_emitter *e, lc_expr expr) {
    const char *text = "";
    for (int i = 0; i < expr->count; i++)
        text = lc_code_of(e, LC_LOOSE, "%s%s%s", text, i ? ", " : "", lc_emit(e, expr->args[i])).text;
    return text;
}

static lc_code junction(lc_emitter *e, lc_expr expr) {
    lc_code code = {lc_operand(e, expr->args[0], LC_RELATION, false)};
    for (int i = 1; i < expr->count; i++) {
        if (strlen(code.text) > LONGEST_INLINE)
            code.text = declare(e, "bool", code.text);
        code = lc_code_of(e, expr->op == LC_AND ? LC_CONJUNCTION : LC_DISJUNCTION, "%s %s %s", code.text,
                          expr->op == LC_AND ? "&&" : "||", lc_operand(e, expr->args[i], LC_RELATION, false));
    }
    return code;
}

/* An operand of a comparison or of a floor. Whatever is compared with a score is a float32. */
static const char *compared(lc_emitter *e, lc_expr expr, int arg) {
    const char *text = lc_operand(e, expr->args[arg], LC_TERMS, !lc_uses(expr, LC_SCORE));
    return expr->args[arg]->type == LC_FLOAT && lc_uses(expr->args[arg], LC_SCORE)
               ? lc_code_of(e, LC_PRIMARY, "lc_plain(%s)", text).text
               : text;
}

static lc_code condition(lc_emitter *e, lc_expr expr) {
    switch (expr->op) {
    case LC_NOT_NEGATIVE:
    case LC_IS_ZERO:
        return lc_comparison_code(e, expr->args[0], expr->op == LC_IS_ZERO ? "==" : ">=");
    case LC_NOT:
        if (expr->args[0]->op == LC_IS_ZERO)
            return lc_comparison_code(e, expr->args[0]->args[0], "!=");
        return lc_code_of(e, LC_PRIMARY, "!%s", lc_operand(e, expr->args[0], LC_PRIMARY, false));
    case LC_AND:
    case LC_OR:
        return junction(e, expr);
    default: {
        const char *left = compared(e, expr, 0), *right = compared(e, expr, 1);
        return lc_code_of(e, LC_RELATION, "%s %s %s", left,
                          expr->op == LC_LESS    ? "<"
                          : expr->op == LC_EQUAL ? "=="
                                                 : "<=",
                          right);
    }
    }
}

static lc_code call(lc_emitter *e, lc_expr expr) {
    const char *args = arguments(e, expr), *text = "";
    for (const char *c = expr->function->code; *c; c++)
        text = *c == '#'   ? lc_code_of(e, LC_LOOSE, "%s%d", text, expr->index).text
               : *c == '@' ? lc_code_of(e, LC_LOOSE, "%s%s", text, args).text
                           : lc_code_of(e, LC_LOOSE, "%s%c", text, *c).text;
    return (lc_code){text, LC_PRIMARY};
}

static lc_code input(lc_emitter *e, lc_expr expr, bool precise) {
    lacuna_input_kind kind = lc_graph_inputs(e->graph, NULL)[expr->index].kind;
    if (kind == LACUNA_INPUT_MASK)
        return lc_code_of(e, LC_PRIMARY, "mask_at(c, %d, %s)", expr->index, arguments(e, expr));
    const char *stored = expr->type == LC_FLOAT ? "float" : expr->type == LC_BOOL ? "uint8_t" : "int";
    lc_code code = lc_code_of(e, LC_PRIMARY, "input_at<%s>(c, %d, %s)", stored, expr->index, lc_emit(e, expr->args[1]));
    return strcmp(stored, type_name(expr, precise))
               ? lc_code_of(e, LC_PRIMARY, "%s(%s)", type_name(expr, precise), code.text)
               : code;
}

lc_table_name lc_name_table(int index, bool narrow) {
    lc_table_name name;
    snprintf(name.text, sizeof name.text, "table%d%s", index + 1, narrow ? "_float" : "");
    return name;
}

static lc_code data(lc_emitter *e, lc_expr expr, bool precise) {
    switch (expr->op) {
    case LC_TABLE: {
        lc_table_name name = lc_name_table(expr->index, expr->type == LC_FLOAT && !precise);
        return lc_code_of(e, LC_PRIMARY, "%s(lc_look_up(%s, %s))",
                          expr->type == LC_FLOAT ? lc_real_from_bits(precise) : type_name(expr, precise), name.text,
                          arguments(e, expr));
    }
    case LC_INPUT:
        return input(e, expr, precise);
    case LC_INPUT_COLUMNS:
        return lc_code_of(e, LC_PRIMARY, "input_columns(c, %d)", expr->index);
    case LC_LIST_HAS:
        return lc_code_of(e, LC_PRIMARY, "list_has(c, %d, %s)", expr->index, arguments(e, expr));
    case LC_CALL:
        return call(e, expr);
    default:
        break;
    }
    /* The start and the end share the search for the segment. */
    const char **segment = &e->nodes[expr->args[0]->id].segments[expr->index];
    if (!*segment)
        *segment =
            declare(e, "int", lc_code_of(e, LC_PRIMARY, "segment_of(c, %d, %s)", expr->index, arguments(e, expr)).text);
    if (expr->op == LC_SEGMENT)
        return (lc_code){*segment, LC_PRIMARY};
    return lc_code_of(e, LC_PRIMARY, "segment_offset(c, %d, %s%s)", expr->index, *segment,
                      expr->op == LC_SEGMENT_END ? " + 1" : "");
}

static lc_code choice(lc_emitter *e, lc_expr expr, bool precise) {
    const char *test = lc_operand(e, expr->args[0], LC_DISJUNCTION, false), *branches[2];
    for (int i = 0; i < 2; i++) {
        branches[i] = lc_operand(e, expr->args[1 + i], LC_DISJUNCTION, precise);
        if (strcmp(type_name(expr, precise), type_name(expr->args[1 + i], precise)) != 0)
            branches[i] = lc_code_of(e, LC_PRIMARY, "%s(%s)", type_name(expr, precise), branches[i]).text;
    }
    return lc_code_of(e, LC_LOOSE, "%s ? %s : %s", test, branches[0], branches[1]);
}

static lc_code spell(lc_emitter *e, lc_expr expr, bool precise) {
    if (expr->op == LC_VARIABLE)
        return (lc_code){e->names[expr->index], LC_PRIMARY};
    if (expr->op >= LC_TABLE)
        return data(e, expr, precise);
    if (expr->op == LC_IF)
        return choice(e, expr, precise);
    if (expr->op == LC_FLOOR)
        return lc_code_of(e, LC_PRIMARY, "lc_floor_to_int(%s)", compared(e, expr, 0));
    if (expr->type == LC_BOOL)
        return expr->op == LC_CONSTANT ? (lc_code){expr->value.integer ? "true" : "false", LC_PRIMARY}
                                       : condition(e, expr);
    return expr->type == LC_INT ? lc_integer_code(e, expr) : lc_real_code(e, expr, precise);
}

const char *lc_operand(lc_emitter *e, lc_expr expr, lc_binding least, bool precise) {
    precise &= expr->type == LC_FLOAT;
    lc_code *code = &e->nodes[expr->id].code[precise];
    if (!code->text) {
        *code = spell(e, expr, precise);
        bool shared = e->nodes[expr->id].uses > 1 && expr->count > 0 && expr->op != LC_SEGMENT;
        if (shared || strlen(code->text) > LONGEST_INLINE)
            *code = (lc_code){declare(e, type_name(expr, precise), code->text), LC_PRIMARY};
    }
    return code->binding >= least ? code->text : lc_code_of(e, LC_PRIMARY, "(%s)", code->text).text;
}

const char *lc_emit(lc_emitter *emitter, lc_expr expr) { return lc_operand(emitter, expr, LC_LOOSE, false); }

static void emit_table(FILE *out, const lc_table *table, int index, bool precise) {
    int64_t count = 1, widest = 0;
    for (int d = 0; d < table->dimensions; d++)
        count *= table->extents[d];
    for (int64_t i = 0; i < count; i++)
        widest |= table->values[i].integer < 0 ? ~table->values[i].integer : table->values[i].integer;
    const char *type = table->type == LC_FLOAT ? (precise ? "u64" : "u32")
                       : widest <= INT8_MAX    ? "int8_t"
                       : widest <= INT32_MAX   ? "int"
                                               : "i64";
    fprintf(out, "static __device__ const %s %s", type, lc_name_table(index, !precise).text);
    for (int d = 0; d < table->dimensions; d++)
        fprintf(out, "[%d]", table->extents[d]);
    fputs(" = {", out);
    for (int64_t i = 0; i < count; i++) {
        fputs(i % TABLE_LINE ? ", " : i ? ",\n    " : "\n    ", out);
        if (table->type == LC_FLOAT)
            lc_write_real_bits(out, table->values[i].real, precise);
        else
            lc_write_integer(out, table->values[i].integer);
    }
    fputs("};\n", out);
}

void lc_emit_tables(FILE *out, const lc_graph *graph, int count, const lc_expr *roots) {
    lc_expr *nodes = lc_nodes(count, roots);
    int *written = NULL;
    for (int i = 0; i < arrlen(nodes); i++) {
        bool is_new = nodes[i]->op == LC_TABLE;
        for (int j = 0; is_new && j < arrlen(written); j++)
            is_new = written[j] != nodes[i]->index;
        if (!is_new)
            continue;
        arrput(written, nodes[i]->index);
        emit_table(out, lc_graph_table(graph, nodes[i]->index), nodes[i]->index, true);
        if (nodes[i]->type == LC_FLOAT)
            emit_table(out, lc_graph_table(graph, nodes[i]->index), nodes[i]->index, false);
    }
    arrfree(written);
    arrfree(nodes);
}

lc_code lc_literal(lc_emitter *emitter, lc_type type, lc_value value, bool precise) {
    char *text;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    if (type == LC_FLOAT)
        lc_write_real(out, value.real, precise);
    else
        lc_write_integer(out, value.integer);
    fclose(out);
    arrput(emitter->strings, text);
    return (lc_code){text, text[0] == '-' ? LC_TERMS : LC_PRIMARY};
}
