/* Float arithmetic as CUDA. */
#include "gen/emit/emitter.h"

#include <inttypes.h>
#include <math.h>

static const char *const functions[LC_COS + 1] = {
    [LC_ADD] = "lc_add",
    [LC_SUB] = "lc_subtract",
    [LC_MUL] = "lc_multiply",
    [LC_DIVIDE] = "lc_divide",
    [LC_FLOOR_DIV] = "lc_real_floor_div",
    [LC_MOD] = "lc_real_mod",
    [LC_MIN] = "lc_real_min",
    [LC_MAX] = "lc_real_max",
    [LC_ABS] = "lc_abs",
    [LC_POWER] = "lc_pow",
    [LC_EXP] = "lc_exp",
    [LC_LOG] = "lc_log",
    [LC_LOG_TO_BASE] = "lc_log_to_base",
    [LC_SQRT] = "lc_sqrt",
    [LC_TANH] = "lc_tanh",
    [LC_SIN] = "lc_sin",
    [LC_COS] = "lc_cos",
};

void lc_write_real_bits(FILE *out, double value, bool precise) {
    union {
        float real;
        uint32_t bits;
    } narrow = {(float)value};
    fprintf(out, "0x%" PRIx64 "u", precise ? (uint64_t)(lc_value){.real = value}.integer : narrow.bits);
}

const char *lc_real_from_bits(bool precise) { return precise ? "__longlong_as_double" : "__uint_as_float"; }

void lc_write_real(FILE *out, double value, bool precise) {
    double rounded = precise ? value : (float)value;
    if (isfinite(rounded)) {
        lc_print_real(out, rounded);
        fputs(precise ? "" : "f", out);
    } else {
        fprintf(out, "%s(", lc_real_from_bits(precise));
        lc_write_real_bits(out, value, precise);
        fputc(')', out);
    }
}

static const char *argument(lc_emitter *e, lc_expr expr, int arg, bool precise) {
    const char *text = lc_operand(e, expr->args[arg], LC_LOOSE, precise);
    bool widens = lc_uses(expr, LC_SCORE) && !lc_uses(expr->args[arg], LC_SCORE);
    return widens ? lc_code_of(e, LC_PRIMARY, "Real(%s)", text).text : text;
}

lc_code lc_real_code(lc_emitter *e, lc_expr expr, bool precise) {
    if (expr->op == LC_CONSTANT)
        return lc_literal(e, LC_FLOAT, expr->value, precise);
    if (expr->op == LC_TO_FLOAT)
        return lc_code_of(e, LC_PRIMARY, "%s(%s)",
                          lc_uses(expr, LC_SCORE) ? "Real"
                          : precise               ? "double"
                                                  : "float",
                          lc_emit(e, expr->args[0]));
    /* These jump, so a rounding in float32 could move a position's score by a whole step. */
    if (!precise && (expr->op == LC_FLOOR_DIV || expr->op == LC_MOD) && !lc_uses(expr, LC_SCORE))
        return lc_code_of(e, LC_PRIMARY, "float(%s)", lc_operand(e, expr, LC_LOOSE, true));
    lc_expr last = expr->args[expr->count - 1];
    if (!precise && expr->op == LC_DIVIDE && last->op == LC_CONSTANT && isnormal((float)(1 / last->value.real))) {
        lc_code inverse = lc_literal(e, LC_FLOAT, (lc_value){.real = 1 / last->value.real}, false);
        return lc_code_of(e, LC_FACTORS, "%s * %s", lc_operand(e, expr->args[0], LC_FACTORS, false), inverse.text);
    }
    if (!precise && expr->op <= LC_MUL) {
        lc_binding binding = expr->op == LC_MUL ? LC_FACTORS : LC_TERMS;
        const char *left = lc_operand(e, expr->args[0], binding, false),
                   *right = lc_operand(e, last, binding + 1, false);
        return lc_code_of(e, binding, "%s %c %s", left,
                          expr->op == LC_MUL   ? '*'
                          : expr->op == LC_ADD ? '+'
                                               : '-',
                          right);
    }
    const char *first = argument(e, expr, 0, precise);
    if (expr->count == 1)
        return lc_code_of(e, LC_PRIMARY, "%s(%s)", functions[expr->op], first);
    return lc_code_of(e, LC_PRIMARY, "%s(%s, %s)", functions[expr->op], first, argument(e, expr, 1, precise));
}
