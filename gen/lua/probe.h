/* Trying a freshly compiled pattern at seeded points, which favour the edges and the diagonal. */
#ifndef LC_PROBE_H
#define LC_PROBE_H

#include "gen/lua/trace.h"

typedef struct {
    lc_pattern *pattern;
    const lc_tracer *tracer;
    const lacuna_input *inputs; /* samples, which every sequence and head shares */
    int64_t sample_heads, sample_tokens;
    int64_t least[LC_SIZE_COUNT], most[LC_SIZE_COUNT]; /* the sizes at which the pattern is meant to work */
    int64_t draws;
} lc_probe;

typedef struct {
    lc_place place;
    int64_t q, k;
    double score;
} lc_probe_point;

lc_probe lc_probe_of(lc_pattern *pattern, const lc_tracer *tracer, const lacuna_input *inputs,
                     const lacuna_problem *sample_sizes);
int64_t lc_probe_draw(lc_probe *probe, int64_t count); /* from 0 to count - 1 */
/* A pair of a sequence that has no more queries than keys. With `within_samples`, the samples cover it. */
lc_probe_point lc_probe_next(lc_probe *probe, bool within_samples);
lc_value lc_probe_evaluate(const lc_probe *probe, lc_expr expr, const lc_probe_point *point);
const char *lc_push_point(lua_State *lua, const lc_probe_point *point); /* in words */

/* Each raises a Lua error if the pattern fails. */

/* Turns the faults that some point meets into preconditions, and narrows the probe's sizes to them. */
void lc_rule_out_faults(lua_State *lua, lc_probe *probe);
int64_t lc_check_point(lua_State *lua, const lc_probe *probe, const lc_probe_point *point); /* Returns the count. */
void lc_check_against_interpreter(lua_State *lua, lc_probe *probe);

#endif
