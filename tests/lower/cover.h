/* Checking lowerings on the host against the mask that they came from. */
#ifndef LC_TEST_COVER_H
#define LC_TEST_COVER_H

#include "gen/lower/lower.h"
#include "tests/support/support.h"

/* A seeded script whose mask is a union, or a sum, of every kind of term. The caller frees it. */
char *lc_test_random_union(int seed);

/* The test fails unless every lowering, transposed too, counts each pair as often as the mask does, classes its tiles
 * soundly and agrees with lc_count_slice. The seed picks the head, the sequence and the tile shapes. */
void lc_test_cover(const lc_pattern *pattern, const lacuna_problem *problem, int seed);

/* The passes and parts of a lowering in words. The caller frees it. */
char *lc_test_describe(const lc_lowering *lowering);

#endif
