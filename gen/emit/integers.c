/* Integer arithmetic as CUDA: in 32 bits where the bounds allow, unsigned where nothing is negative, and wrapping as
 * Lua does where nothing is known. */
#include "gen/emit/emitter.h"

#include <inttypes.h>
#include <string.h>

void lc_write_integer(FILE *out, int64_t value) {
    if (value == INT64_MIN || value == INT32_MIN)
        fputs(value == INT64_MIN ? "(-0x7fffffffffffffffll - 1)" : "(-0x7fffffff - 1)", out);
    else if (value == INT32_MAX || value == -INT32_MAX)
        fputs(value > 0 ? "0x7fffffff" : "-0x7fffffff", out);
    else
        fprintf(out, "%" PRId64 "%s", value, value < INT32_MIN || value > INT32_MAX ? "ll" : "");
}

/* An operand of that type, which is int, i64, u32 or u64. */
static const char *as(lc_emitter *e, const char *type, lc_expr expr, lc_binding least) {
    bool has_it = type[0] == 'i' && (type[1] == '6') == lc_needs_64_bits(expr);
    if (has_it)
        return lc_operand(e, expr, least, false);
    return lc_code_of(e, LC_PRIMARY, "%s(%s)", type, lc_emit(e, expr)).text;
}

static uint64_t size_of(int64_t value) { return value < 0 ? 0 - (uint64_t)value : (uint64_t)value; }

static lc_code add_piece(lc_emitter *e, lc_code sum, bool negative, lc_code piece) {
    if (sum.text)
        return lc_code_of(e, LC_TERMS, "%s %c %s", sum.text, negative ? '-' : '+', piece.text);
    return negative ? lc_code_of(e, LC_TERMS, "-%s", piece.text) : piece;
}

static lc_code magnitude(lc_emitter *e, const char *type, int64_t value) {
    uint64_t size = type[1] == '3' ? (uint32_t)size_of(value) : size_of(value);
    const char *suffix = type[0] == 'u' ? (type[1] == '3' ? "u" : "ull") : size > INT32_MAX ? "ll" : "";
    return lc_code_of(e, LC_PRIMARY, "%" PRIu64 "%s", size, suffix);
}

/* What is added comes first, then what is subtracted. */
static lc_code sum_in(lc_emitter *e, const char *type, const lc_sum *sum) {
    lc_code code = {0};
    for (int negative = 0; negative < 2; negative++) {
        for (int i = 0; i < sum->count; i++) {
            if ((sum->coefficients[i] < 0) != negative)
                continue;
            lc_code term = {as(e, type, sum->terms[i], LC_FACTORS), LC_FACTORS};
            if (size_of(sum->coefficients[i]) != 1)
                term = lc_code_of(e, LC_FACTORS, "%s * %s", term.text, magnitude(e, type, sum->coefficients[i]).text);
            code = add_piece(e, code, negative, term);
        }
        if (sum->constant != 0 && (sum->constant < 0) == negative)
            code = add_piece(e, code, negative, magnitude(e, type, sum->constant));
    }
    return code.text ? code : (lc_code){"0", LC_PRIMARY};
}

/* Whether every part of a sum fits an int, in whatever order it is added. */
static bool stays_in_32_bits(const lc_sum *sum) {
    lc_wide above = lc_most(sum->constant, 0), below = lc_least(sum->constant, 0);
    bool fits = size_of(sum->constant) <= INT32_MAX;
    for (int i = 0; i < sum->count && fits; i++) {
        lc_wide ends[] = {(lc_wide)sum->coefficients[i] * sum->terms[i]->least,
                          (lc_wide)sum->coefficients[i] * sum->terms[i]->most};
        bool flips = sum->coefficients[i] < 0;
        above += ends[!flips] > 0 ? ends[!flips] : 0;
        below += ends[flips] < 0 ? ends[flips] : 0;
        fits = above <= INT32_MAX && below >= -INT32_MAX && size_of(sum->coefficients[i]) <= INT32_MAX;
    }
    return fits;
}

/* An int if the sum's bounds allow, and otherwise an i64. */
static lc_code sum_code(lc_emitter *e, const lc_sum *sum) {
    int64_t least, most;
    if (sum->count == 1 && sum->coefficients[0] == 1 && sum->constant == 0)
        return (lc_code){lc_operand(e, sum->terms[0], LC_TERMS, false), LC_TERMS};
    if (stays_in_32_bits(sum))
        return sum_in(e, "int", sum);
    if (!lc_sum_bounds(sum, &least, &most))
        return lc_code_of(e, LC_PRIMARY, "i64(%s)", sum_in(e, "u64", sum).text);
    if (least < INT32_MIN || most > INT32_MAX)
        return sum_in(e, "i64", sum);
    return lc_code_of(e, LC_PRIMARY, "int(%s)", sum_in(e, "u32", sum).text);
}

lc_code lc_comparison_code(lc_emitter *e, lc_expr difference, const char *relation) {
    if (difference->op != LC_LINEAR || !lc_is_exact(difference))
        return lc_code_of(e, LC_RELATION, "%s %s 0", lc_operand(e, difference, LC_TERMS, false), relation);
    lc_sum sides[2] = {{0}, {0}}, all = lc_terms_in(difference);
    for (int i = 0; i < all.count; i++) {
        lc_sum *side = &sides[all.coefficients[i] < 0];
        side->terms[side->count] = all.terms[i];
        side->coefficients[side->count++] = (int64_t)size_of(all.coefficients[i]);
    }
    bool is_bound = relation[0] == '>', strict = is_bound && all.constant == -1, mirrored = sides[0].count == 0;
    if (!strict)
        sides[!mirrored].constant = mirrored ? all.constant : -all.constant;
    if (is_bound)
        relation = mirrored ? (strict ? "<" : "<=") : strict ? ">" : ">=";
    const char *left = sum_code(e, &sides[mirrored]).text;
    return lc_code_of(e, LC_RELATION, "%s %s %s", left, relation, sum_code(e, &sides[!mirrored]).text);
}

static lc_code infix(lc_emitter *e, const char *type, lc_expr expr, const char *symbol, lc_binding binding) {
    const char *left = as(e, type, expr->args[0], binding == LC_FACTORS ? LC_FACTORS : LC_PRIMARY);
    return lc_code_of(e, binding, "%s %s %s", left, symbol, as(e, type, expr->args[1], LC_PRIMARY));
}

static lc_code function(lc_emitter *e, const char *type, lc_expr expr, const char *name) {
    const char *args = as(e, type, expr->args[0], LC_LOOSE);
    for (int i = 1; i < expr->count; i++)
        args = lc_code_of(e, LC_LOOSE, "%s, %s", args, as(e, type, expr->args[i], LC_LOOSE)).text;
    return lc_code_of(e, LC_PRIMARY, "%s(%s)", name, args);
}

static lc_code division(lc_emitter *e, lc_expr expr, const char **type) {
    bool is_mod = expr->op == LC_MOD;
    int64_t divisor = lc_divisor(expr, expr->op);
    if (divisor && (divisor & (divisor - 1)) == 0) {
        lc_value operand = {is_mod ? divisor - 1 : __builtin_ctzll(divisor)};
        return lc_code_of(e, LC_LOOSE, "%s %s %s", as(e, *type, expr->args[0], LC_PRIMARY), is_mod ? "&" : ">>",
                          lc_literal(e, LC_INT, operand, false).text);
    }
    if (expr->args[0]->least < 0 || expr->args[1]->least < 1)
        return function(e, *type, expr, is_mod ? "lc_floor_mod" : "lc_floor_div");
    *type = expr->args[0]->most <= UINT32_MAX && expr->args[1]->most <= UINT32_MAX ? "u32" : "u64";
    return infix(e, *type, expr, is_mod ? "%" : "/", LC_FACTORS);
}

/* Computes in *type, which it may change. */
static lc_code operation(lc_emitter *e, lc_expr expr, const char **type) {
    switch (expr->op) {
    case LC_MUL:
        *type = lc_is_tame(expr) ? *type : "u64";
        return infix(e, *type, expr, "*", LC_FACTORS);
    case LC_FLOOR_DIV:
    case LC_MOD:
        return division(e, expr, type);
    case LC_MIN:
    case LC_MAX:
        return function(e, *type, expr, expr->op == LC_MIN ? "min" : "max");
    case LC_ABS:
        return function(e, *type, expr, (*type)[1] == '6' ? "lc_wrapping_abs" : "abs");
    case LC_BIT_AND:
    case LC_BIT_OR:
    case LC_BIT_XOR:
        return infix(e, *type, expr, expr->op == LC_BIT_AND ? "&" : expr->op == LC_BIT_OR ? "|" : "^", LC_LOOSE);
    default:
        *type = "i64";
        return function(e, *type, expr,
                        expr->op == LC_HASH      ? "lc_random_hash"
                        : expr->op == LC_PERMUTE ? "lc_random_permute"
                                                 : "lc_shift_left");
    }
}

lc_code lc_integer_code(lc_emitter *e, lc_expr expr) {
    if (expr->op == LC_CONSTANT)
        return lc_literal(e, LC_INT, expr->value, false);
    if (expr->op == LC_COUNT_OF)
        return lc_code_of(e, LC_PRIMARY, "int(%s)", lc_emit(e, expr->args[0]));
    if (expr->op == LC_LINEAR) {
        lc_sum sum = lc_terms_in(expr);
        return sum_code(e, &sum);
    }
    const char *own = lc_needs_64_bits(expr) ? "i64" : "int", *type = own;
    for (int i = 0; i < expr->count; i++)
        type = lc_needs_64_bits(expr->args[i]) ? "i64" : type;
    lc_code code = operation(e, expr, &type);
    return strcmp(type, own) == 0 ? code : lc_code_of(e, LC_PRIMARY, "%s(%s)", own, code.text);
}
