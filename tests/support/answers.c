/* Asks the interpreter and the expressions about every pair. */
#include "tests/support/answers.h"

#include <stdlib.h>

#include "gen/lua/probe.h"
#include "tests/support/support.h"

typedef struct {
    const lc_pattern *pattern;
    lc_place place;
    int64_t *counts;
} survey;

static void ask_every_pair(lua_State *lua, void *data) {
    const survey *s = data;
    lc_probe probe = {(lc_pattern *)s->pattern};
    int64_t *count = s->counts;
    for (int64_t q = s->place.k_len - s->place.q_len; q < s->place.k_len; q++) {
        for (int64_t k = 0; k < s->place.k_len; k++)
            *count++ = lc_check_point(lua, &probe, &(lc_probe_point){s->place, q, k, (double)(q % 7 - k % 5) / 2});
    }
}

int64_t *lc_test_counts(const lc_pattern *pattern, lc_place place) {
    static const lacuna_input no_inputs[LACUNA_MAX_INPUTS];
    survey s = {pattern, place, calloc((size_t)(place.q_len * place.k_len), sizeof *s.counts)};
    s.place.inputs = place.inputs ? place.inputs : no_inputs;
    LC_ASSERT_OK(lc_script_protect(pattern->script, ask_every_pair, &s, &err));
    return s.counts;
}
