/* Expressions in Lua's notation, for explanations and for comments in generated code. */
#include "gen/expr/graph.h"

#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NODES = 160 };
typedef enum { OR, AND, COMPARISON, BITS, SUM, PRODUCT, UNARY, ATOM } precedence;

typedef struct {
    FILE *out;
    const lc_graph *graph;
    int nodes_left;
} printer;

static const struct {
    const char *text;
    precedence level; /* ATOM for a function */
} spellings[LC_CALL + 1] = {
    [LC_ADD] = {" + ", SUM},
    [LC_SUB] = {" - ", SUM},
    [LC_LINEAR] = {"", SUM},
    [LC_MUL] = {" * ", PRODUCT},
    [LC_FLOOR_DIV] = {" // ", PRODUCT},
    [LC_MOD] = {" % ", PRODUCT},
    [LC_DIVIDE] = {" / ", PRODUCT},
    [LC_MIN] = {"min", ATOM},
    [LC_MAX] = {"max", ATOM},
    [LC_ABS] = {"abs", ATOM},
    [LC_BIT_AND] = {" & ", BITS},
    [LC_BIT_OR] = {" | ", BITS},
    [LC_BIT_XOR] = {" ~ ", BITS},
    [LC_SHIFT_LEFT] = {" << ", BITS},
    [LC_FLOOR] = {"floor", ATOM},
    [LC_HASH] = {"hash", ATOM},
    [LC_PERMUTE] = {"permute", ATOM},
    [LC_LESS] = {" < ", COMPARISON},
    [LC_LESS_EQUAL] = {" <= ", COMPARISON},
    [LC_EQUAL] = {" == ", COMPARISON},
    [LC_NOT_NEGATIVE] = {"", COMPARISON},
    [LC_IS_ZERO] = {"", COMPARISON},
    [LC_NOT] = {"", COMPARISON},
    [LC_AND] = {" and ", AND},
    [LC_OR] = {" or ", OR},
    [LC_IF] = {"", OR},
    [LC_COUNT_OF] = {"", OR},
    [LC_POWER] = {" ^ ", UNARY},
    [LC_EXP] = {"exp", ATOM},
    [LC_LOG] = {"log", ATOM},
    [LC_LOG_TO_BASE] = {"log", ATOM},
    [LC_SQRT] = {"sqrt", ATOM},
    [LC_TANH] = {"tanh", ATOM},
    [LC_SIN] = {"sin", ATOM},
    [LC_COS] = {"cos", ATOM},
};

void lc_print_real(FILE *out, double value) {
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", NULL), before = uselocale(plain);
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    uselocale(before);
    freelocale(plain);
    fprintf(out, strpbrk(text, ".e") ? "%s" : "%s.0", text);
}

static void print(printer *p, lc_expr expr, precedence least);

static void print_list(printer *p, int count, const lc_expr *args, const char *between, precedence least) {
    for (int i = 0; i < count && p->nodes_left >= 0; i++) {
        fputs(i ? between : "", p->out);
        print(p, args[i], least);
    }
}

static void print_constant(printer *p, lc_expr expr) {
    double real = expr->value.real;
    if (expr->type == LC_BOOL)
        fputs(expr->value.integer ? "true" : "false", p->out);
    else if (expr->type == LC_INT)
        fprintf(p->out, "%" PRId64, expr->value.integer);
    else if (isfinite(real))
        lc_print_real(p->out, real);
    else
        fputs(isnan(real) ? "(0 / 0)" : real > 0 ? "huge" : "-huge", p->out);
}

/* Writes the terms whose coefficients have the given sign, each after `joint` or its own. Returns whether any has. */
static bool print_terms(printer *p, const lc_sum *sum, int sign, const char *joint, bool started) {
    for (int i = 0; i < sum->count; i++) {
        int64_t coefficient = sum->coefficients[i];
        if ((coefficient > 0) != (sign > 0))
            continue;
        uint64_t size = coefficient < 0 ? 0 - (uint64_t)coefficient : (uint64_t)coefficient;
        fputs(started ? joint : joint[1] == '-' ? "-" : "", p->out);
        print(p, sum->terms[i], started || joint[1] != '-' ? PRODUCT : UNARY);
        if (size != 1)
            fprintf(p->out, " * %" PRIu64, size);
        started = true;
    }
    return started;
}

static void print_offset(printer *p, lc_wide constant, bool started) {
    if (!started || constant != 0)
        fprintf(p->out, "%s%" PRIu64,
                constant < 0 ? (started ? " - " : "-")
                : started    ? " + "
                             : "",
                (uint64_t)(constant < 0 ? -constant : constant));
}

/* Puts k on the left, and constants on the right. `equality` is NULL for a bound. */
static void print_comparison(printer *p, lc_expr a, const char *equality) {
    lc_sum sum = lc_terms_in(a);
    int left = sum.coefficients[0] > 0 ? 1 : -1;
    for (int i = 0; i < sum.count; i++)
        if (lc_uses(sum.terms[i], p->graph->transposed ? LC_Q : LC_K))
            left = sum.coefficients[i] > 0 ? 1 : -1;
    lc_wide constant = -left * (lc_wide)sum.constant;
    const char *relation = equality ? equality : left > 0 ? " >= " : " <= ";
    if (!equality && (a->most == 0 || a->least == -1)) {
        relation = a->most == 0 ? " == " : " ~= ";
        constant -= a->most == 0 ? 0 : left;
    } else if (!equality && constant % 2 != 0) {
        relation = left > 0 ? " > " : " < ";
        constant -= left;
    }
    print_terms(p, &sum, left, " + ", false);
    fputs(relation, p->out);
    print_offset(p, constant, print_terms(p, &sum, -left, " + ", false));
}

static void print_data(printer *p, lc_expr expr) {
    if (expr->op == LC_TABLE) {
        fprintf(p->out, "table%d", expr->index + 1);
        for (int i = 0; i < expr->count; i++) {
            fputc('[', p->out);
            print(p, expr->args[i], SUM);
            fputs(" + 1]", p->out);
        }
        return;
    }
    const lacuna_input_declaration *input = &p->graph->inputs[expr->index];
    for (const char *c = input->name; *c; c++) /* The text may end up in a comment of generated code. */
        fputc((unsigned char)*c < 128 && isalnum((unsigned char)*c) ? *c : '_', p->out);
    if (expr->op == LC_INPUT_COLUMNS || input->kind == LACUNA_INPUT_SCALAR) {
        fputs(expr->op == LC_INPUT_COLUMNS ? ".columns" : ".value", p->out);
        return;
    }
    int skipped = expr->op == LC_LIST_HAS || (expr->op == LC_INPUT && input->kind != LACUNA_INPUT_MASK);
    fputs(expr->op == LC_SEGMENT_START ? ".start["
          : expr->op == LC_SEGMENT_END ? ".stop["
          : expr->op == LC_LIST_HAS    ? ":has("
                                       : "[",
          p->out);
    print_list(p, expr->count - skipped, expr->args + skipped, expr->op == LC_LIST_HAS ? ", " : "][", OR);
    fputc(expr->op == LC_LIST_HAS ? ')' : ']', p->out);
}

static void print_variable(printer *p, int variable) {
    static const char *const names[] = {"q", "k", "head", "kv_head", "batch", "heads", "q_len", "k_len", "s"};
    if (variable >= LC_PATTERN_VARIABLES)
        fprintf(p->out, "x%d", variable - LC_PATTERN_VARIABLES);
    else
        fputs(names[p->graph->transposed && variable <= LC_K ? LC_K - variable : variable], p->out);
}

static void print_operation(printer *p, lc_expr expr) {
    precedence level = spellings[expr->op].level;
    if (expr->op == LC_LINEAR) {
        lc_sum sum = lc_terms_in(expr);
        print_offset(p, sum.constant, print_terms(p, &sum, -1, " - ", print_terms(p, &sum, 1, " + ", false)));
    } else if (expr->op == LC_NOT_NEGATIVE || expr->op == LC_IS_ZERO) {
        print_comparison(p, expr->args[0], expr->op == LC_IS_ZERO ? " == " : NULL);
    } else if (expr->op == LC_NOT && expr->args[0]->op == LC_IS_ZERO) {
        print_comparison(p, expr->args[0]->args[0], " ~= ");
    } else if (expr->op == LC_NOT) {
        fputs("not ", p->out);
        print(p, expr->args[0], UNARY);
    } else if (expr->op == LC_IF || expr->op == LC_COUNT_OF) {
        print_list(p, lc_least(expr->count, 2), expr->args, " and ", AND);
        fputs(expr->op == LC_IF ? " or " : " and 1 or 0", p->out);
        if (expr->op == LC_IF)
            print(p, expr->args[2], OR);
    } else if (level == ATOM || expr->op == LC_CALL) {
        fprintf(p->out, "%s(", expr->function ? expr->function->name : spellings[expr->op].text);
        print_list(p, expr->count, expr->args, ", ", OR);
        fputc(')', p->out);
    } else {
        print(p, expr->args[0], level == SUM || level == PRODUCT ? level : level + 1);
        fputs(spellings[expr->op].text, p->out);
        print_list(p, expr->count - 1, expr->args + 1, spellings[expr->op].text, level + 1);
    }
}

static void print(printer *p, lc_expr expr, precedence least) {
    if (p->nodes_left-- <= 0) {
        fputs("...", p->out);
    } else if (expr->op == LC_CONSTANT) {
        print_constant(p, expr);
    } else if (expr->op == LC_VARIABLE) {
        print_variable(p, expr->index);
    } else if (expr->op == LC_TO_FLOAT) {
        print(p, expr->args[0], least);
    } else if (expr->op >= LC_TABLE && expr->op != LC_CALL) {
        print_data(p, expr);
    } else {
        bool bracket =
            expr->op != LC_CALL && (spellings[expr->op].level < least || (expr->op == LC_AND && least == AND));
        fputs(bracket ? "(" : "", p->out);
        print_operation(p, expr);
        fputs(bracket ? ")" : "", p->out);
    }
}

void lc_print(FILE *out, const lc_graph *graph, lc_expr expr) { print(&(printer){out, graph, MOST_NODES}, expr, OR); }
