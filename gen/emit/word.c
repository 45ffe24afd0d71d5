/* A part's mask word. Bounds become shifts, `and` and `or` become one instruction each, and what is left is tested on
 * only those elements that the others leave open. */
#include "gen/emit/pattern.h"

#include <inttypes.h>
#include <stb_ds.h>

enum { INDENT = 8, MOST_PERIODS = 4, LARGEST_SPLIT = 2000 };

typedef struct {
    FILE *out;
    const lc_lowering *lowering;
    const lc_part *part;
    int index;
    const int *box;
    int words; /* w0 to w(words - 1) are declared */
} writer;

static bool as_shifts(const writer *w, lc_expr atom, lc_digit *digit, lc_range *range) {
    return lc_as_position_bound(w->lowering->graph, w->part, atom->op == LC_NOT ? atom->args[0] : atom, digit, range) &&
           (!digit->top || w->box[digit->variable->index - LC_POSITION] <= (MOST_PERIODS - 1) * digit->top);
}

/* Whether any of a condition can be had without testing elements. */
static bool has_shifts(const writer *w, lc_expr condition) {
    lc_digit digit;
    lc_range range;
    if (!lc_varies_along_row(condition))
        return true;
    if (condition->op != LC_AND && condition->op != LC_OR)
        return as_shifts(w, condition, &digit, &range);
    for (int i = 0; i < condition->count && condition->size <= LARGEST_SPLIT; i++)
        if (has_shifts(w, condition->args[i]))
            return true;
    return false;
}

static void write_below(const writer *w, lc_digit digit, const char *bound) {
    int axis = digit.variable->index - LC_POSITION;
    if (digit.top)
        fprintf(w->out, "bits_below_each<Part%d, %d, %" PRId64 ">(origin, %s)", w->index, axis, digit.top, bound);
    else
        fprintf(w->out, "bits_below<Part%d, %d>(origin, %s)", w->index, axis, bound);
}

/* Each of these declares a word that holds those bits of word `live` at which a condition holds, and returns its
 * number. */
static int write_shifts(writer *w, lc_expr atom, int live) {
    lc_digit digit;
    lc_range range = {0};
    bool is_flag = !as_shifts(w, atom, &digit, &range);
    char prefix[16];
    snprintf(prefix, sizeof prefix, "w%d_", w->words);
    lc_expr roots[] = {is_flag ? atom : range.low ? range.low : range.high, range.high};
    lc_emitter *e =
        lc_pattern_emitter(w->out, w->lowering, INDENT, prefix, !is_flag && range.low && range.high ? 2 : 1, roots);
    const char *first = lc_emit(e, roots[0]), *high = !is_flag && range.high ? lc_emit(e, range.high) : NULL;
    fprintf(w->out, "%*sconst Bits w%d = w%d & ", INDENT, "", w->words, live);
    if (is_flag) {
        fprintf(w->out, "(%s ? ~Bits(0) : 0)", first);
    } else {
        fputs(atom->op == LC_NOT ? "~(" : "", w->out);
        if (range.low) {
            fputc('~', w->out);
            write_below(w, digit, first);
        }
        if (high) {
            fputs(range.low ? " & " : "", w->out);
            write_below(w, digit, high);
        }
        fputs(atom->op == LC_NOT ? ")" : "", w->out);
    }
    fputs(";\n", w->out);
    lc_emitter_free(e);
    return w->words++;
}

static int write_test(writer *w, lc_expr condition, int live) {
    lc_graph *graph = w->lowering->graph;
    lc_expr k = lc_var(graph, LC_K);
    int64_t block = lc_tested_block(w->part, condition);
    fprintf(w->out, "%*sconst Bits w%d = ", INDENT, "", w->words);
    if (block)
        fprintf(w->out, "bits_where_blocks<Part%d, %" PRId64 ">", w->index, block);
    else
        fprintf(w->out, "bits_where<Part%d>", w->index);
    fprintf(w->out, "(origin, w%d, [&](const Position &position) {\n", live);
    if (lc_uses(condition, LC_K) && w->part->view.axes > 1)
        fprintf(w->out, "%*sconst int column = clamp(token(c, position), %" PRId64 ", %" PRId64 ");\n", INDENT + 4, "",
                k->least, k->most);
    else if (lc_uses(condition, LC_K))
        fprintf(w->out, "%*sconst int column = token(c, position);\n", INDENT + 4, "");
    lc_emitter *e = lc_pattern_emitter(w->out, w->lowering, INDENT + 4, "t", 1, &condition);
    const char *text = lc_emit(e, condition);
    fprintf(w->out, "%*sreturn %s;\n%*s});\n", INDENT + 4, "", text, INDENT, "");
    lc_emitter_free(e);
    return w->words++;
}

static int write_word(writer *w, lc_expr condition, int live);

/* For an AND, `open` is what all operands so far allow. For an OR it is what none of them allows. */
static int write_operand(writer *w, lc_op op, lc_expr operand, int open) {
    int found = write_word(w, operand, open);
    if (op == LC_AND)
        return found;
    fprintf(w->out, "%*sconst Bits w%d = w%d & ~w%d;\n", INDENT, "", w->words, open, found);
    return w->words++;
}

static int write_word(writer *w, lc_expr condition, int live) {
    if (!has_shifts(w, condition))
        return write_test(w, condition, live);
    if (!lc_varies_along_row(condition) || (condition->op != LC_AND && condition->op != LC_OR))
        return write_shifts(w, condition, live);
    lc_expr *tested = NULL;
    int open = live;
    for (int i = 0; i < condition->count; i++)
        if (has_shifts(w, condition->args[i]))
            open = write_operand(w, condition->op, condition->args[i], open);
        else
            arrput(tested, condition->args[i]);
    if (tested)
        open = write_operand(w, condition->op, lc_make(w->lowering->graph, condition->op, 0, arrlen(tested), tested),
                             open);
    arrfree(tested);
    if (condition->op == LC_AND)
        return open;
    fprintf(w->out, "%*sconst Bits w%d = w%d & ~w%d;\n", INDENT, "", w->words, live, open);
    return w->words++;
}

void lc_emit_word(FILE *out, const lc_pass *pass, int part, const int box[LC_AXES]) {
    writer w = {out, pass->lowering, &pass->parts[part], part, box, 1};
    int result = lc_is(w.part->rest, true) ? 0 : write_word(&w, w.part->rest, 0);
    fprintf(out, "%*sreturn w%d;\n", INDENT, "", result);
}
