/* Every pair of a pattern against its definition. */
#include "tests/patterns/compare.h"

void compare_rows(const char *name, const char *parameters, definition *wanted, int queries, int tokens,
                  const lacuna_input inputs[LACUNA_MAX_INPUTS]) {
    static const int heads[] = {0, 5, HEADS - 2};
    lc_pattern *pattern = lc_test_pattern(name, parameters);
    for (int h = 0; h < LC_COUNT(heads); h++) {
        int64_t *counts =
            lc_test_counts(pattern, (lc_place){0, heads[h], heads[h] / GROUP, HEADS, queries, tokens, inputs});
        for (int pair = 0; pair < queries * tokens; pair++) {
            int i = pair / tokens + tokens - queries, j = pair % tokens;
            if (counts[pair] != wanted(i, j, heads[h], tokens))
                cr_assert_fail("%s %s: query %d of head %d counts key %d %ld times", name, pattern->parameters, i,
                               heads[h], j, counts[pair]);
        }
        free(counts);
    }
    lc_pattern_free(pattern);
}
