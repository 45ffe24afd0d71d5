/* A pattern's answers for every pair of a short sequence. */
#ifndef LC_TEST_ANSWERS_H
#define LC_TEST_ANSWERS_H

#include "gen/lua/script.h"

/* How often each key counts for each query, as [q_len][k_len]; the caller frees it. The test fails unless the
 * interpreter and the compiled expressions agree on the counts, and on the scores of the visible pairs. */
int64_t *lc_test_counts(const lc_pattern *pattern, lc_place place);

#endif
