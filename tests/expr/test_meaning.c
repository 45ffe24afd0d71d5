/* The normaliser keeps the meaning of seeded random trees. */
#include <criterion/criterion.h>

#include "tests/expr/trees.h"

enum { TREES = 60000 };

static void expect_values(maker *m, lc_expr expr, const lc_value *values, const sample *where) {
    for (int i = 0; i < POINTS; i++) {
        int64_t got = lc_evaluate(m->graph, expr, &m->points[i]).integer;
        if ((where && !where->at[i].integer) || (got == values[i].integer && got >= expr->least && got <= expr->most))
            continue;
        lc_print(stderr, m->graph, expr);
        cr_assert_fail("seed %ld, point %d: got %ld, not %ld", m->seed, i, got, values[i].integer);
    }
}

Test(meaning, random_trees_keep_their_values_and_their_bounds) {
    for (int seed = 0; seed < TREES; seed++) {
        maker m = {lc_graph_new(), seed};
        choose_points(&m);
        sample made = random_tree(&m, seed % 3 ? LC_BOOL : LC_INT, 1 + seed % 4);
        expect_values(&m, made.expr, made.at, NULL);
        if (made.expr->type == LC_BOOL) {
            sample fact = random_tree(&m, LC_BOOL, 2);
            expect_values(&m, lc_given(m.graph, made.expr, fact.expr), made.at, &fact);
        }
        lc_graph_free(m.graph);
    }
}
