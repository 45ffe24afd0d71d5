/* Seeded random trees, which are also computed here step by step as Lua would. */
#include "tests/expr/trees.h"

#include <math.h>

#include "common/error.h"
#include "templates/base/random.h"

static int draw(maker *m, int count) { return (int)(lc_random_hash(m->seed, m->draws++) % count); }

static int64_t wrapped(__int128 x) { return (int64_t)(uint64_t)x; }

static __int128 quotient(__int128 a, __int128 b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

static int64_t on_integers(lc_op op, __int128 a, __int128 b) {
    switch (op) {
    case LC_ADD:
        return wrapped(a + b);
    case LC_SUB:
        return wrapped(a - b);
    case LC_MUL:
        return wrapped(a * b);
    case LC_FLOOR_DIV:
        return b ? wrapped(quotient(a, b)) : 0;
    case LC_MOD:
        return b ? wrapped(a - quotient(a, b) * b) : 0;
    case LC_MIN:
        return wrapped(a < b ? a : b);
    case LC_MAX:
        return wrapped(a < b ? b : a);
    case LC_ABS:
        return wrapped(a < 0 ? -a : a);
    case LC_AND:
    case LC_BIT_AND:
        return wrapped(a & b);
    case LC_OR:
    case LC_BIT_OR:
        return wrapped(a | b);
    case LC_BIT_XOR:
        return wrapped(a ^ b);
    case LC_SHIFT_LEFT:
        return b > 63 || b < -63 ? 0 : (int64_t)(b < 0 ? (uint64_t)a >> -b : (uint64_t)a << b);
    case LC_LESS:
        return a < b;
    case LC_LESS_EQUAL:
        return a <= b;
    case LC_EQUAL:
        return a == b;
    case LC_NOT:
        return !a;
    default:
        return wrapped(a);
    }
}

static lc_value on_floats(lc_op op, double a, double b) {
    switch (op) {
    case LC_ADD:
        return (lc_value){.real = a + b};
    case LC_SUB:
        return (lc_value){.real = a - b};
    case LC_MUL:
        return (lc_value){.real = a * b};
    case LC_DIVIDE:
        return (lc_value){.real = a / b};
    case LC_FLOOR_DIV:
        return (lc_value){.real = floor(a / b)};
    case LC_POWER:
        return (lc_value){.real = b == 2 ? a * a : pow(a, b)};
    case LC_MAX:
        return (lc_value){.real = a < b ? b : a};
    case LC_SQRT:
        return (lc_value){.real = sqrt(a)};
    case LC_FLOOR:
        return (lc_value){a >= -0x1p63 && a < 0x1p63 ? (int64_t)floor(a) : 0};
    case LC_LESS:
        return (lc_value){a < b};
    case LC_LESS_EQUAL:
        return (lc_value){a <= b};
    default:
        return (lc_value){a == b};
    }
}

static sample apply(maker *m, lc_op op, sample a, const sample *b) {
    sample result = {b ? lc_binary(m->graph, op, a.expr, b->expr) : lc_unary(m->graph, op, a.expr)};
    for (int i = 0; i < POINTS; i++) {
        lc_value x = a.at[i], y = b ? b->at[i] : x;
        result.at[i] = op == LC_TO_FLOAT          ? (lc_value){.real = (double)x.integer}
                       : a.expr->type == LC_FLOAT ? on_floats(op, x.real, y.real)
                                                  : (lc_value){on_integers(op, x.integer, y.integer)};
    }
    return result;
}

static sample leaf(const maker *m, lc_expr expr) {
    sample result = {expr};
    for (int i = 0; i < POINTS; i++)
        result.at[i] = expr->op == LC_VARIABLE ? m->points[i].variables[expr->index] : expr->value;
    return result;
}

static sample constant(maker *m) {
    static const int64_t usual[] = {0, 1, 2, 2, 3, 4, 4, 6, 8, 12, 16, -1, -2, -4};
    static const int64_t large[] = {INT32_MAX,        INT64_MAX, INT64_MIN, INT64_C(1) << 33,
                                    INT64_C(1) << 62, 63,        -63,       1 << 30};
    return leaf(m, lc_int(m->graph, draw(m, 12) ? usual[draw(m, LC_COUNT(usual))] : large[draw(m, LC_COUNT(large))]));
}

static sample choice(maker *m, sample condition, sample then, sample otherwise) {
    sample result = {lc_if(m->graph, condition.expr, then.expr, otherwise.expr)};
    for (int i = 0; i < POINTS; i++)
        result.at[i] = condition.at[i].integer ? then.at[i] : otherwise.at[i];
    return result;
}

static sample integer_tree(maker *m, int depth) {
    static const lc_op ops[] = {LC_ADD,       LC_SUB, LC_SUB, LC_MUL, LC_FLOOR_DIV,
                                LC_FLOOR_DIV, LC_MOD, LC_MOD, LC_MIN, LC_MAX};
    int kind = draw(m, 16);
    if (depth <= 0 || kind < 2)
        return draw(m, 5) ? leaf(m, lc_var(m->graph, draw(m, 8) ? draw(m, 2) : LC_HEAD)) : constant(m);
    if (kind < 4)
        return apply(m, kind == 2 ? LC_COUNT_OF : LC_FLOOR, random_tree(m, kind == 2 ? LC_BOOL : LC_FLOAT, depth - 1),
                     NULL);
    sample a = random_tree(m, LC_INT, depth - 1), b = draw(m, 2) ? constant(m) : random_tree(m, LC_INT, depth - 1);
    if (kind == 4)
        return apply(m, LC_ABS, a, NULL);
    if (kind == 5)
        return choice(m, apply(m, LC_LESS, a, &b), draw(m, 2) ? b : random_tree(m, LC_INT, depth - 1), a);
    return apply(m, kind == 6 ? LC_BIT_AND + (lc_op)draw(m, 4) : ops[draw(m, LC_COUNT(ops))], a, &b);
}

static sample float_tree(maker *m, int depth) {
    static const lc_op ops[] = {LC_ADD, LC_SUB, LC_MUL, LC_DIVIDE, LC_DIVIDE, LC_FLOOR_DIV, LC_POWER, LC_MAX};
    static const double constants[] = {2, 2, 0.5, 3, -1, 0, 0.1, 64, INFINITY};
    if (depth <= 0 || draw(m, 3) == 0)
        return draw(m, 2) ? apply(m, LC_TO_FLOAT, random_tree(m, LC_INT, depth - 1), NULL)
                          : leaf(m, lc_float(m->graph, constants[draw(m, LC_COUNT(constants))]));
    if (draw(m, 8) == 0)
        return apply(m, LC_SQRT, random_tree(m, LC_FLOAT, depth - 1), NULL);
    sample a = random_tree(m, LC_FLOAT, depth - 1), b = random_tree(m, LC_FLOAT, depth - 1);
    return apply(m, ops[draw(m, LC_COUNT(ops))], a, &b);
}

sample random_tree(maker *m, lc_type type, int depth) {
    if (depth > 0 && draw(m, 12) == 0) {
        sample condition = random_tree(m, LC_BOOL, depth - 1), then = random_tree(m, type, depth - 1);
        return choice(m, condition, then, random_tree(m, type, depth - 1));
    }
    if (type != LC_BOOL)
        return type == LC_INT ? integer_tree(m, depth) : float_tree(m, depth);
    int kind = draw(m, 8);
    if (depth > 0 && kind == 0)
        return apply(m, LC_NOT, random_tree(m, LC_BOOL, depth - 1), NULL);
    lc_type operands = depth > 0 && kind < 5 ? LC_BOOL : draw(m, 6) ? LC_INT : LC_FLOAT;
    int below = operands == LC_BOOL ? depth - 1 : draw(m, depth + 2);
    sample a = random_tree(m, operands, below),
           b = operands == LC_INT && draw(m, 2) ? constant(m) : random_tree(m, operands, below);
    return apply(m, operands == LC_BOOL ? LC_AND + (lc_op)draw(m, 2) : LC_LESS + (lc_op)draw(m, 3), a, &b);
}

void choose_points(maker *m) {
    for (int i = 0; i < POINTS; i++) {
        int64_t far = i % 8 == 0 ? LACUNA_MAX_LENGTH - 24 : 0;
        m->points[i].variables[LC_Q].integer = (draw(m, 28) - 4 + far) * (i % 16 == 8 ? -1 : 1);
        m->points[i].variables[LC_K].integer = draw(m, 24) + far;
        m->points[i].variables[LC_HEAD].integer = draw(m, 6);
    }
}
