/* Seeded points, and the check of a compiled pattern against the interpreter. */
#include "gen/lua/probe.h"

#include <math.h>

#include "gen/expr/sum.h"
#include "templates/base/random.h"

enum { MOST_HEADS = 1 << 16, MOST_SEQUENCES = 1 << 24, MOST_POINTS = 1500, FEWEST_POINTS = 16 };
enum { CHECKED_INSTRUCTIONS = 5000000 };

lc_probe lc_probe_of(lc_pattern *pattern, const lc_tracer *tracer, const lacuna_input *inputs,
                     const lacuna_problem *sample_sizes) {
    return (lc_probe){
        pattern,
        tracer,
        inputs,
        sample_sizes->heads,
        sample_sizes->k_len,
        .least = {[LC_SIZE_BATCH] = 1, [LC_SIZE_HEADS] = 1, [LC_SIZE_KV_HEADS] = 1, [LC_SIZE_K_LEN] = 1},
        .most = {[LC_SIZE_BATCH] = MOST_SEQUENCES,
                 [LC_SIZE_HEADS] = MOST_HEADS,
                 [LC_SIZE_KV_HEADS] = MOST_HEADS,
                 [LC_SIZE_K_LEN] = LACUNA_MAX_LENGTH},
    };
}

int64_t lc_probe_draw(lc_probe *probe, int64_t count) { return lc_random_hash(probe->draws++, 0) % count; }

/* From 0 to count - 1, with each number of digits equally likely. */
static int64_t draw_small(lc_probe *probe, int64_t count) {
    int bits = 64 - __builtin_clzll((uint64_t)count);
    return lc_probe_draw(probe, (int64_t)1 << lc_probe_draw(probe, bits + 1)) % count;
}

static int64_t draw_between(lc_probe *probe, int64_t least, int64_t most) {
    int64_t count = most - least + 1;
    switch (lc_probe_draw(probe, 8)) {
    case 0:
        return least;
    case 1:
    case 2:
        return most;
    case 3:
        return most - draw_small(probe, count);
    case 4:
        return least + lc_probe_draw(probe, count);
    default:
        return least + draw_small(probe, count);
    }
}

static int64_t draw_size(lc_probe *probe, lc_size size, int64_t ceiling) {
    int64_t least = probe->least[size], most = probe->most[size] < ceiling ? probe->most[size] : ceiling;
    return draw_between(probe, least, most > least ? most : least);
}

/* Half of the keys lie near the query, often at a round distance or one off it. */
static int64_t draw_key(lc_probe *probe, int64_t q, int64_t k_len) {
    int64_t distance = draw_small(probe, k_len);
    if (lc_probe_draw(probe, 2)) {
        int shift = (int)lc_probe_draw(probe, 13);
        distance = (draw_small(probe, (k_len >> shift) + 1) << shift) + lc_probe_draw(probe, 4) % 3 - 1;
    }
    int64_t k = lc_probe_draw(probe, 3) ? q - distance : q + distance;
    return k >= 0 && k < k_len && lc_probe_draw(probe, 3) ? k : draw_between(probe, 0, k_len - 1);
}

lc_probe_point lc_probe_next(lc_probe *probe, bool within_samples) {
    lc_place place = {.inputs = probe->inputs};
    place.heads = draw_size(probe, LC_SIZE_HEADS, within_samples ? probe->sample_heads : INT64_MAX);
    int64_t kv_heads = draw_size(probe, LC_SIZE_KV_HEADS, place.heads);
    if (lc_probe_draw(probe, 4) == 0 && kv_heads >= probe->least[LC_SIZE_HEADS])
        place.heads = kv_heads;
    place.head = draw_between(probe, 0, place.heads - 1);
    place.kv_head = place.head / (place.heads / lc_gcd(place.heads, kv_heads));
    place.batch = draw_between(probe, 0, probe->most[LC_SIZE_BATCH] - 1);
    place.k_len = draw_size(probe, LC_SIZE_K_LEN, within_samples ? probe->sample_tokens : INT64_MAX);
    place.q_len = lc_probe_draw(probe, 2) ? place.k_len : draw_between(probe, 1, place.k_len);

    lc_probe_point point = {place, draw_between(probe, place.k_len - place.q_len, place.k_len - 1)};
    point.k = draw_key(probe, point.q, place.k_len);
    point.score = (double)(lc_probe_draw(probe, 4001) - 2000) / 64;
    return point;
}

lc_value lc_probe_evaluate(const lc_probe *probe, lc_expr expr, const lc_probe_point *point) {
    const lc_place *place = &point->place;
    lc_point at = {.inputs = place->inputs,
                   .variables = {[LC_Q] = {point->q},
                                 [LC_K] = {point->k},
                                 [LC_HEAD] = {place->head},
                                 [LC_KV_HEAD] = {place->kv_head},
                                 [LC_BATCH] = {place->batch},
                                 [LC_HEADS] = {place->heads},
                                 [LC_Q_LEN] = {place->q_len},
                                 [LC_K_LEN] = {place->k_len},
                                 [LC_SCORE] = {.real = point->score}}};
    return lc_evaluate(probe->pattern->graph, expr, &at);
}

const char *lc_push_point(lua_State *lua, const lc_probe_point *point) {
    const lc_place *place = &point->place;
    return lua_pushfstring(lua, "q = %I, k = %I and head = %I, with %I heads, %I queries and %I keys",
                           (lua_Integer)point->q, (lua_Integer)point->k, (lua_Integer)place->head,
                           (lua_Integer)place->heads, (lua_Integer)place->q_len, (lua_Integer)place->k_len);
}

static _Noreturn void fail_mismatch(lua_State *lua, const lc_probe *probe, const lc_probe_point *point,
                                    const char *function, double compiled, double interpreted) {
    lc_script_of(lua)->rounds_any_float = true;
    lc_script_fail(lua,
                   "%s: the compiled %s gives %.17g where Lua gives %.17g, at %s. This is a fault in Lacuna: please "
                   "report it, with the script",
                   probe->pattern->name, function, compiled, interpreted, lc_push_point(lua, point));
}

static bool agree(double a, double b) {
    return a == b || (isnan(a) && isnan(b)) || fabs(a - b) <= 1e-9 * (1 + fabs(b));
}

int64_t lc_check_point(lua_State *lua, const lc_probe *probe, const lc_probe_point *point) {
    int top = lua_gettop(lua), mask = top + 1, score = top + 2, info = top + 3;
    lua_getfield(lua, LUA_REGISTRYINDEX, LC_KEY_MASK);
    lua_getfield(lua, LUA_REGISTRYINDEX, LC_KEY_SCORE);
    lc_script_enter(lua, &point->place);

    int64_t count = lc_ask_mask(lua, mask, info, point->q, point->k);
    int64_t compiled_count = lc_probe_evaluate(probe, probe->pattern->mask, point).integer;
    if (count != (compiled_count > 0 ? compiled_count : 0))
        fail_mismatch(lua, probe, point, "mask", (double)compiled_count, (double)count);
    if (count > 0) {
        double value = lc_ask_score(lua, score, info, point->score, point->q, point->k);
        double compiled_value = lc_probe_evaluate(probe, probe->pattern->score, point).real;
        if (!agree(compiled_value, value))
            fail_mismatch(lua, probe, point, "score", compiled_value, value);
    }
    lua_settop(lua, top);
    return count;
}

static bool meets_fault(const lc_probe *probe, const lc_probe_point *point) {
    const lc_fault *fault = lc_tracer_faults(probe->tracer);
    while (fault && !lc_probe_evaluate(probe, fault->condition, point).integer)
        fault = fault->next;
    return fault;
}

void lc_check_against_interpreter(lua_State *lua, lc_probe *probe) {
    int64_t points = CHECKED_INSTRUCTIONS / (lc_tracer_instructions(probe->tracer) + 1) + FEWEST_POINTS;
    for (int i = 0; i < points && i < MOST_POINTS; i++) {
        lc_probe_point point = lc_probe_next(probe, i % 4 == 0 || (i % 4 < 3 && probe->pattern->script->input_count));
        if (i % 16 == 1 && point.place.k_len < LACUNA_MAX_LENGTH) {
            point.q = -1 - draw_small(probe, LACUNA_MAX_LENGTH - point.place.k_len);
            point.place.q_len = point.place.k_len - point.q;
        }
        if (!meets_fault(probe, &point))
            lc_check_point(lua, probe, &point);
    }
}
