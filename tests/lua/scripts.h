/* What the tests of the language share. */
#ifndef LC_TEST_SCRIPTS_H
#define LC_TEST_SCRIPTS_H

#include "common/error.h"
#include "tests/support/answers.h"
#include "tests/support/support.h"

/* A script whose mask has this body, on line 2. */
#define MASK(top, body) top "\nreturn function(q, k, head, info) " body " end"

static inline lacuna_status try_script(const char *text, const char *parameters, lacuna_error *err) {
    lc_pattern *pattern;
    lacuna_status status = lc_pattern_load_text("test.lua", text, strlen(text), parameters, &pattern, err);
    cr_assert((pattern != NULL) == (status == LACUNA_OK));
    lc_pattern_free(pattern);
    return status;
}

static inline void expect_refusal(const char *text, const char *parameters, const char *phrase) {
    lacuna_error err = {0};
    lacuna_status status = try_script(text, parameters, &err);
    cr_expect(status == LACUNA_PATTERN && strstr(err.message, phrase), "%s\ngave \"%s\", not \"%s\"", text, err.message,
              phrase);
}

/* Expects one identity of a loaded pattern and a script, and frees the pattern. */
static inline void expect_same(lc_pattern *pattern, const char *text) {
    lc_pattern *other = lc_test_pattern(text, NULL);
    cr_expect_str_eq(pattern->hash, other->hash, "%s", text);
    lc_pattern_free(pattern);
    lc_pattern_free(other);
}

#endif
