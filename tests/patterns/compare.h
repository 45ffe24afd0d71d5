/* Holding a shipped pattern to a definition that is written separately, in C. */
#ifndef LC_TEST_COMPARE_H
#define LC_TEST_COMPARE_H

#include <stdlib.h>

#include "common/error.h"
#include "tests/support/answers.h"
#include "tests/support/support.h"

enum { HEADS = 12, GROUP = 3 };

/* How often query i of head h counts key j, among n tokens. */
typedef int definition(int i, int j, int h, int n);

#define DEFINE(name, expression)                                                                                       \
    static int name(int i, int j, int h, int n) {                                                                      \
        (void)i, (void)j, (void)h, (void)n;                                                                            \
        return expression;                                                                                             \
    }

/* Compares the last `queries` of `tokens` tokens, in a few heads. */
void compare_rows(const char *name, const char *parameters, definition *wanted, int queries, int tokens,
                  const lacuna_input inputs[LACUNA_MAX_INPUTS]);

static inline void compare(const char *name, const char *parameters, definition *wanted, int tokens) {
    compare_rows(name, parameters, wanted, tokens, tokens, NULL);
}

#endif
