/* Spellings that hide a bound or a stride, and the plain conditions that they equal. */
#include "gen/lower/idioms.h"

#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>

#include "gen/lower/solve.h"

enum { SHORTEST_RUN = 4, MOST_CONJUNCTS = 16, LARGEST_ATOM = 200, LARGEST_UNION = 50000 };
static const double LARGEST_SQUARE = 0x1p50;

static lc_expr respell(lc_graph *graph, lc_expr node, void *unused);

static lc_expr respelt(lc_graph *graph, lc_expr condition) { return lc_rewrite(graph, condition, respell, NULL); }

/* A test of abs(x) % s is one of x % s or of -x % s, and often the two are the same. */
static lc_expr remainder_of_distance(lc_graph *graph, lc_expr atom) {
    lc_expr core = lc_first_core(graph, atom, lc_var(graph, LC_K));
    lc_expr distance = core && core->op == LC_MOD && core->type == LC_INT ? core->args[0] : NULL;
    if (!distance || distance->op != LC_ABS || !lc_is_tame(distance))
        return NULL;
    lc_expr x = distance->args[0], ahead = lc_replace(graph, atom, distance, x);
    lc_expr behind = lc_replace(graph, atom, distance, lc_scale(graph, x, -1));
    return lc_if(graph, lc_unary(graph, LC_NOT_NEGATIVE, x), ahead, behind);
}

/* (a ~ b) % 2^n == 0 compares the low bits, and a ~ b < 2^n the high ones. */
static lc_expr equal_bits(lc_graph *graph, lc_expr atom) {
    lc_range range;
    lc_expr core = lc_isolate(graph, atom, lc_var(graph, LC_K), &range), zero = lc_int(graph, 0);
    if (!core || range.low || range.high->op != LC_CONSTANT)
        return NULL;
    int64_t period = lc_divisor(core, LC_MOD), power = period ? period : range.high->least;
    lc_expr bits = period ? core->args[0] : core;
    if (bits->op != LC_BIT_XOR || power < 1 || (power & (power - 1)) || (period && !lc_is(range.high, 1)))
        return NULL;
    lc_expr a = bits->args[0], b = bits->args[1];
    if (period)
        return lc_equal(graph, lc_mod(graph, a, power), lc_mod(graph, b, power));
    lc_expr same_sign = lc_equal(graph, lc_less(graph, a, zero), lc_less(graph, b, zero));
    return lc_or(graph, lc_not(graph, same_sign), lc_equal(graph, lc_div(graph, a, power), lc_div(graph, b, power)));
}

/* base * x + y == 0 with abs(y) < base, as when two cells' numbers are equal, is x == 0 and y == 0. */
static lc_expr equal_digits(lc_graph *graph, lc_expr atom) {
    lc_expr sum = atom->op == LC_IS_ZERO ? atom->args[0] : NULL;
    for (int i = 0; sum && sum->op == LC_LINEAR && lc_is_tame(sum) && i < sum->count; i++) {
        int64_t base = llabs(sum->coefficients[i]);
        lc_sum lesser = {.constant = sum->value.integer};
        for (int j = 0; j < sum->count; j++)
            lc_sum_add(graph, &lesser, sum->args[j], sum->coefficients[j] % base ? sum->coefficients[j] : 0);
        lc_expr y = lc_sum_finish(graph, &lesser);
        if (lc_uses(y, LC_K) && y->least > -base && y->most < base)
            return respelt(graph, lc_and(graph, lc_unary(graph, LC_IS_ZERO, y),
                                         lc_unary(graph, LC_IS_ZERO, lc_sub(graph, sum, y))));
    }
    return NULL;
}

static lc_expr within_root(lc_graph *graph, lc_expr x, double square) {
    int64_t reach = square < 0 ? -1 : (int64_t)sqrt(square);
    return lc_at_most(graph, lc_unary(graph, LC_ABS, x), lc_int(graph, reach));
}

/* A bound on one square is a band. One on a sum of squares is a disc, which lies in a box. */
static lc_expr box_around_squares(lc_graph *graph, lc_expr atom) {
    lc_expr sum = atom->op == LC_NOT_NEGATIVE ? atom->args[0] : NULL;
    if (!sum || sum->op != LC_LINEAR || !lc_is_exact(sum) || (double)sum->value.integer > LARGEST_SQUARE)
        return NULL;
    lc_expr box = sum->count == 1 ? lc_bool(graph, true) : atom;
    for (int i = 0; i < sum->count; i++) {
        lc_expr term = sum->args[i];
        if (term->op != LC_MUL || term->args[0] != term->args[1] || term->least < 0 || sum->coefficients[i] > 0)
            return NULL;
        int64_t square = lc_floor_div(sum->value.integer, -sum->coefficients[i]);
        box = lc_and(graph, box, within_root(graph, term->args[0], (double)square));
    }
    return box;
}

/* The same in floats: x ^ 2 <= c, and math.sqrt(y) <= c. */
static lc_expr box_around_roots(lc_graph *graph, lc_expr atom) {
    if ((atom->op != LC_LESS && atom->op != LC_LESS_EQUAL) || atom->args[1]->type != LC_FLOAT ||
        atom->args[1]->op != LC_CONSTANT || !(fabs(atom->args[1]->value.real) < LARGEST_SQUARE))
        return NULL;
    lc_expr left = atom->args[0];
    double limit = atom->args[1]->value.real;
    if (left->op == LC_MUL && left->args[0]->op == LC_TO_FLOAT && left->args[1] == left->args[0] &&
        lc_is_tame(left->args[0]->args[0]))
        return within_root(graph, left->args[0]->args[0], atom->op == LC_LESS ? ceil(limit) - 1 : floor(limit));
    if (left->op != LC_SQRT)
        return NULL;
    lc_expr squared = lc_at_most(graph, left->args[0], lc_float(graph, limit * limit * (1 + 0x1p-40) + 0x1p-40));
    return lc_and(graph, atom, respelt(graph, squared));
}

/* The integer that a float only rises or only falls with, through arithmetic with constants. Otherwise NULL. */
static lc_expr monotone_in(lc_expr real) {
    if (real->op == LC_TO_FLOAT)
        return real->args[0];
    if (real->op != LC_ADD && real->op != LC_SUB && real->op != LC_MUL && real->op != LC_DIVIDE)
        return NULL;
    int at = real->op != LC_DIVIDE && real->args[0]->op == LC_CONSTANT;
    lc_expr other = real->args[1 - at];
    return other->op == LC_CONSTANT && isnormal(other->value.real) ? monotone_in(real->args[at]) : NULL;
}

/* x / 3 < 33.3 changes its answer at one x, which bisection finds with the rounding that Lua would do. */
static lc_expr threshold_in_floats(lc_graph *graph, lc_expr atom) {
    if ((atom->op != LC_LESS && atom->op != LC_LESS_EQUAL) || atom->args[0]->type != LC_FLOAT)
        return NULL;
    int at = atom->args[0]->op == LC_CONSTANT;
    lc_expr x = atom->args[1 - at]->op == LC_CONSTANT ? monotone_in(atom->args[at]) : NULL;
    if (!x || !lc_is_tame(x))
        return NULL;
    int64_t same = x->least, changed = x->most + 1;
    lc_expr at_first = lc_replace(graph, atom, x, lc_int(graph, same));
    while (changed - same > 1) {
        int64_t middle = same + (changed - same) / 2;
        *(lc_replace(graph, atom, x, lc_int(graph, middle)) == at_first ? &same : &changed) = middle;
    }
    return lc_equal(graph, lc_at_most(graph, x, lc_int(graph, same)), at_first);
}

static int terms_of_key(lc_expr sum) {
    int count = 0;
    for (int i = 0; sum->op == LC_LINEAR && i < sum->count; i++)
        count += lc_uses(sum->args[i], LC_K);
    return count;
}

/* Two slanting sides of a diamond add up to a bound on one coordinate. */
static lc_expr box_around_sides(lc_graph *graph, lc_expr all) {
    lc_expr *sides = NULL, boxed = all;
    for (int i = 0; all->op == LC_AND && i < all->count && arrlen(sides) < MOST_CONJUNCTS; i++)
        if (all->args[i]->op == LC_NOT_NEGATIVE && terms_of_key(all->args[i]->args[0]) > 1 &&
            lc_is_tame(all->args[i]->args[0]))
            arrput(sides, all->args[i]->args[0]);
    for (int i = 0; i < arrlen(sides); i++)
        for (int j = 0; j < i; j++) {
            lc_expr both = lc_add(graph, sides[i], sides[j]);
            if (terms_of_key(both) == 1)
                boxed = lc_and(graph, boxed, lc_unary(graph, LC_NOT_NEGATIVE, both));
        }
    arrfree(sides);
    return boxed;
}

static bool offers(lc_expr any, lc_expr option) {
    for (int i = 0; any->op == LC_OR && i < any->count; i++)
        if (any->args[i] == option)
            return true;
    return false;
}

/* (a or b) and (a or c) and d is (a or b and c) and d. Lua's jumps can leave the first where a script has the second.
 */
static lc_expr share_branch(lc_graph *graph, lc_expr all) {
    for (int i = 0; all->op == LC_AND && all->count <= MOST_CONJUNCTS && i < all->count; i++)
        for (int j = 0; all->args[i]->op == LC_OR && j < all->args[i]->count && j < MOST_CONJUNCTS; j++) {
            lc_expr sharing[MOST_CONJUNCTS], others[MOST_CONJUNCTS];
            int shared = 0, kept = 0;
            for (int at = 0; at < all->count; at++)
                *(offers(all->args[at], all->args[i]->args[j]) ? &sharing[shared++] : &others[kept++]) = all->args[at];
            if (shared > 1) {
                others[kept++] = lc_make(graph, LC_AND, 0, shared, sharing);
                return lc_make(graph, LC_AND, 0, kept, others);
            }
        }
    return all;
}

/* A branch of a union, read as `x == value and rest`. */
typedef struct {
    lc_expr x, rest;
    int64_t value;
    int branch;
} equation;

static int by_family_and_value(const void *a, const void *b) {
    const equation *x = a, *y = b;
    if (x->x != y->x)
        return x->x->hash < y->x->hash ? -1 : 1;
    if (x->rest != y->rest)
        return x->rest->hash < y->rest->hash ? -1 : 1;
    return (x->value > y->value) - (x->value < y->value);
}

/* What an equation says is zero, or NULL. Among k % s == q % s + d, the one for d = 0 has a normal form of its own. */
static lc_expr zero_in(lc_graph *graph, lc_expr atom) {
    if (atom->op != LC_NOT_NEGATIVE)
        return atom->op == LC_IS_ZERO ? atom->args[0] : NULL;
    lc_expr k = lc_var(graph, LC_K), core = lc_first_core(graph, atom, k);
    int64_t period = core ? lc_divisor(core, LC_MOD) : 0;
    lc_expr sum = lc_sub(graph, lc_mod(graph, k, period), lc_mod(graph, lc_var(graph, LC_Q), period));
    if (sum->op != LC_LINEAR || atom != lc_unary(graph, LC_IS_ZERO, sum))
        return NULL;
    return lc_scale(graph, sum, sum->coefficients[0] < 0 ? -1 : 1);
}

/* Every such reading of every branch, sorted, as an stb_ds array. */
static equation *list_equations(lc_graph *graph, lc_expr any) {
    equation *list = NULL;
    for (int branch = 0; branch < any->count; branch++) {
        const lc_expr *conjuncts;
        int count = lc_operands(&any->args[branch], LC_AND, &conjuncts);
        for (int i = 0; i < count && count <= MOST_CONJUNCTS; i++) {
            lc_expr sum = zero_in(graph, conjuncts[i]), others[MOST_CONJUNCTS];
            if (!sum || !lc_is_tame(sum) || !lc_uses(sum, LC_K) || !lc_uses(sum, LC_Q))
                continue;
            for (int j = 0; j < count; j++)
                others[j] = j == i ? lc_bool(graph, true) : conjuncts[j];
            int64_t value = sum->op == LC_LINEAR ? -sum->value.integer : 0;
            equation found = {lc_offset(graph, sum, value), lc_make(graph, LC_AND, 0, count, others), value, branch};
            arrput(list, found);
        }
    }
    if (list)
        qsort(list, arrlen(list), sizeof *list, by_family_and_value);
    return list;
}

/* How many equations from `first` on differ only by equal steps, in branches that are still there. */
static int run_length(const equation *first, const equation *end, const lc_expr *branches) {
    const equation *e = first;
    while (e < end && e->x == first->x && e->rest == first->rest && !lc_is(branches[e->branch], false) &&
           (e - first < 2 || e->value - e[-1].value == first[1].value - first->value))
        e++;
    return (int)(e - first);
}

/* What a loop over offsets leaves: x == 0 or x == 4 or x == 8 ... is a range and a stride. */
static lc_expr join_runs(lc_graph *graph, lc_expr any) {
    if (any->op != LC_OR || any->count < SHORTEST_RUN)
        return any;
    equation *list = list_equations(graph, any);
    lc_expr *branches = NULL;
    for (int i = 0; i < any->count; i++)
        arrput(branches, any->args[i]);
    for (const equation *e = list; e && e < list + arrlen(list); e++) {
        int length = run_length(e, list + arrlen(list), branches);
        if (length < SHORTEST_RUN)
            continue;
        lc_expr offset = lc_offset(graph, e->x, -e->value);
        lc_expr run[] = {e->rest, lc_unary(graph, LC_NOT_NEGATIVE, offset),
                         lc_at_most(graph, e->x, lc_int(graph, e[length - 1].value)),
                         lc_unary(graph, LC_IS_ZERO, lc_mod(graph, offset, e[1].value - e->value))};
        for (int i = 0; i < length; i++)
            branches[e[i].branch] = lc_bool(graph, false);
        arrput(branches, lc_make(graph, LC_AND, 0, 4, run));
    }
    lc_expr joined = arrlen(branches) > any->count ? lc_make(graph, LC_OR, 0, arrlen(branches), branches) : any;
    arrfree(list);
    arrfree(branches);
    return joined != any && joined->count < any->count ? join_runs(graph, joined) : joined; /* for nested loops */
}

static lc_expr respell(lc_graph *graph, lc_expr node, void *unused) {
    (void)unused;
    if (!lc_uses(node, LC_K))
        return node;
    if (lc_is_connective(node))
        return NULL;
    static lc_expr (*const rules[])(lc_graph *, lc_expr) = {
        remainder_of_distance, equal_bits, equal_digits, box_around_squares, box_around_roots, threshold_in_floats};
    lc_expr plain = NULL;
    for (size_t i = 0; i < sizeof rules / sizeof *rules && !plain && node->size <= LARGEST_ATOM; i++)
        plain = rules[i](graph, node);
    return plain ? plain : node;
}

/* Rebuilds from the inside out. `skipped` is the node whose arguments are being rebuilt. */
static lc_expr regroup(lc_graph *graph, lc_expr node, void *skipped) {
    if (node == skipped)
        return NULL;
    if ((node->op != LC_AND && node->op != LC_OR) || !lc_uses(node, LC_K) || node->size > LARGEST_UNION)
        return node;
    lc_expr rebuilt = lc_rewrite(graph, node, regroup, (void *)node);
    return box_around_sides(graph, share_branch(graph, join_runs(graph, rebuilt)));
}

lc_expr lc_respell(lc_graph *graph, lc_expr condition) {
    return lc_rewrite(graph, respelt(graph, condition), regroup, NULL);
}
