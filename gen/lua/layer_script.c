/* Reads the table that describes a linear layer, compiles its functions, and checks them against the interpreter. */
#include "gen/lua/layer_script.h"

#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "gen/lua/trace.h"
#include "templates/base/random.h"

#define KEY_LAYER "lacuna.layer" /* the table under `recurrence` */
#define KEY_AT "lacuna.at"       /* the argument `at` */

enum { MOST_PROJECTED = 256, PROJECTED_STEP = 32, MOST_COMPRESSED_KEYS = 1 << 16, MOST_HEADS = 1 << 16 };
enum { CHECKED_POINTS = 128, CHECKED_HEADS = 8, CHECKED_DIM = 16 };

typedef struct {
    lua_State *lua;
    lc_pattern *pattern;
    lc_layer *layer;
    int table; /* its index on the stack */
} reader;

#define REFUSE(r, format, ...) lc_script_fail((r)->lua, "%s: " format, (r)->pattern->name, ##__VA_ARGS__)

bool lc_describes_layer(lua_State *lua, int result) {
    if (!lua_istable(lua, result))
        return false;
    result = lua_absindex(lua, result);
    bool found = lua_getfield(lua, result, "recurrence") != LUA_TNIL;
    found |= lua_getfield(lua, result, "compress") != LUA_TNIL;
    lua_pop(lua, 2);
    return found;
}

static void refuse_other_fields(const reader *r, int table, const char *owner, const char *allowed) {
    for (lua_pushnil(r->lua); lua_next(r->lua, table); lua_pop(r->lua, 2)) {
        const char *name = luaL_tolstring(r->lua, -2, NULL);
        if (!lc_is_listed(allowed, name))
            REFUSE(r, "%s has no field '%s'; it takes:%.*s", owner, name, (int)strlen(allowed) - 1, allowed);
    }
}

static bool has_field(const reader *r, const char *name) {
    bool has = lua_getfield(r->lua, r->table, name) != LUA_TNIL;
    lua_pop(r->lua, 1);
    return has;
}

static int read_count(const reader *r, const char *name, int step, int most) {
    lua_getfield(r->lua, r->table, name);
    lua_Integer count = lua_tointeger(r->lua, -1);
    if (count < step || count > most || count % step)
        REFUSE(r, "'%s' must be a whole number from %d to %d%s", name, step, most,
               step > 1 ? lua_pushfstring(r->lua, ", and a multiple of %d", step) : "");
    lua_pop(r->lua, 1);
    return (int)count;
}

/* 0 if the field is absent. */
static double read_small_number(const reader *r, const char *name) {
    int type = lua_getfield(r->lua, r->table, name);
    double value = lua_tonumber(r->lua, -1);
    if (type != LUA_TNIL && (type != LUA_TNUMBER || !(value >= 0 && value <= 1)))
        REFUSE(r, "'%s' is what is added, so it must be a number from 0 to 1", name);
    lua_pop(r->lua, 1);
    return value;
}

static int read_input(const reader *r, const char *name) {
    lua_getfield(r->lua, r->table, name);
    const lc_input_handle *handle = lc_to_input(r->lua, -1);
    if (!handle)
        REFUSE(r, "'%s' must be an input, such as input.floats(\"%s\")", name, name);
    lua_pop(r->lua, 1);
    return handle->index;
}

static lc_expr variable_of(lc_graph *graph, int variable) {
    if (variable < LC_PATTERN_VARIABLES)
        return lc_var(graph, variable);
    if (LC_OF_TOKEN >> variable & 1)
        return lc_own_float(graph, variable);
    return lc_own_var(graph, variable, variable >= LC_AT_DIM, INT64_C(1) << 40);
}

static bool takes_x(lc_role role) { return lc_roles[role].variables >> LC_SCORE & 1; }

static lc_expr compile_function(const reader *r, lc_tracer *tracer, lc_role role) {
    lc_graph *graph = r->pattern->graph;
    int type = lua_getfield(r->lua, r->table, lc_roles[role].name);
    r->layer->given[role] = type != LUA_TNIL;
    if (type == LUA_TNIL && takes_x(role))
        return lc_var(graph, LC_SCORE);
    if (type == LUA_TNIL)
        return lc_float(graph, role == LC_DECAY || (role == LC_BONUS && r->layer->reads_first) ? 0 : 1);
    if (type == LUA_TNUMBER && !takes_x(role))
        return lc_float(graph, lua_tonumber(r->lua, -1));
    if (type != LUA_TFUNCTION)
        REFUSE(r, "'%s' must be %s", lc_roles[role].name,
               takes_x(role) ? "a function(x, at)" : "a number or a function(at)");
    lc_expr fields[LC_AT_END];
    for (int variable = 0; variable < LC_AT_END; variable++)
        fields[variable] =
            lc_at_names[variable] && lc_roles[role].variables >> variable & 1 ? variable_of(graph, variable) : NULL;
    lc_tracer_set_table(tracer, "at.", LC_AT_END, lc_at_names, fields);
    const lc_expr arguments[] = {lc_var(graph, LC_SCORE), NULL};
    return lc_trace(tracer, lua_gettop(r->lua), 1 + takes_x(role), arguments + !takes_x(role), LC_FLOAT,
                    lc_bool(graph, true));
}

/* A table with an entry for each head limits the heads. No other error may be possible. */
static void limit_heads(const reader *r, const lc_fault *faults) {
    int most = MOST_HEADS;
    for (const lc_fault *fault = faults; fault; fault = fault->next) {
        lc_point point = {0};
        int64_t *head = &point.variables[LC_HEAD].integer;
        lc_tape *tape = lc_tape_new(r->pattern->graph, 1, &fault->condition);
        while (fault->condition->variables == LC_BIT(LC_HEAD) && *head < most &&
               !lc_tape_run(tape, &point, LC_EVERYTHING)->integer)
            ++*head;
        lc_tape_free(tape);
        if (*head == 0)
            lc_script_fail(r->lua, "%s%s", fault->message, fault->advice);
        if (*head < most) {
            lc_precondition *bound = &r->pattern->preconditions[0];
            *bound = (lc_precondition){LC_SIZE_HEADS, 1, most = (int)*head};
            snprintf(bound->reason, sizeof bound->reason, "%s", fault->message);
            r->pattern->precondition_count = 1;
        }
    }
}

/* What picks a weight decides how many there are. */
static void find_weights(const reader *r) {
    lc_layer *layer = r->layer;
    lc_expr *nodes = lc_nodes(LC_ROLES, layer->functions);
    int wrong = -1;
    for (int i = 0; i < arrlen(nodes); i++) {
        if (nodes[i]->op != LC_INPUT)
            continue;
        int input = nodes[i]->index, index = nodes[i]->args[1]->op == LC_VARIABLE ? nodes[i]->args[1]->index : 0;
        bool picks = index == LC_HEAD || (index >= LC_AT_KEY && index <= LC_AT_CELL);
        if (!picks || input == layer->projection_input ||
            (layer->indexed_by[input] && layer->indexed_by[input] != index))
            wrong = input;
        layer->indexed_by[input] = index;
    }
    arrfree(nodes);
    if (wrong >= 0)
        REFUSE(r, "read the input '%s' at just one of at.head, at.key, at.value and at.cell, with no arithmetic",
               lc_script_of(r->lua)->inputs[wrong].name);
}

/* Beside tables and weights. */
static bool has_only_arithmetic(const lc_layer *layer) {
    lc_expr *nodes = lc_nodes(LC_ROLES, layer->functions);
    bool plain = true;
    for (int i = 0; i < arrlen(nodes); i++)
        plain &= nodes[i]->op != LC_HASH && nodes[i]->op != LC_PERMUTE && nodes[i]->op <= LC_INPUT;
    arrfree(nodes);
    return plain;
}

static const char *why_no_kernel(const lc_layer *layer) {
    bool scans = lc_decay_kind_of(layer) == LC_CELL_DECAY;
    if (lc_layer_reads(layer, LC_AT_GATE) + lc_layer_reads(layer, LC_AT_KEY_GATE) +
            lc_layer_reads(layer, LC_AT_VALUE_GATE) >
        1)
        return "a layer has one gate, so it reads just one of at.gate, at.key_gate and at.value_gate";
    if (layer->given[LC_BONUS] && !layer->reads_first)
        return "a bonus needs reads_first = true";
    if (scans && (layer->normalised || layer->projected || lc_layer_reads(layer, LC_AT_KEY_GATE)))
        return "a decay or write that differs among value channels cannot go with normalise, a projection or "
               "at.key_gate";
    if (layer->projected && (lc_layer_reads(layer, LC_AT_KEY) || lc_layer_reads(layer, LC_AT_KEY_GATE)))
        return "a projection replaces the key channels, so it cannot go with at.key or at.key_gate";
    if (!layer->projected && (layer->given[LC_PEAK] || lc_layer_reads(layer, LC_AT_SQUARE)))
        return "peak and at.square need a projection";
    if (layer->floor > 0 && !layer->given[LC_PEAK])
        return "a floor needs a peak";
    if (layer->given[LC_PEAK] && (!layer->normalised || layer->epsilon > 0 || layer->given[LC_DECAY] ||
                                  layer->given[LC_WRITE] || layer->reads_first))
        return "a peak needs normalise = 0, and cannot go with decay, write or reads_first";
    return has_only_arithmetic(layer)
               ? NULL
               : "a linear layer's functions cannot draw random numbers or take the length of an input";
}

double lc_ask_layer(lua_State *lua, lc_role role, const lc_point *point) {
    lua_getfield(lua, LUA_REGISTRYINDEX, KEY_LAYER);
    if (lua_getfield(lua, -1, lc_roles[role].name) == LUA_TFUNCTION) {
        if (takes_x(role))
            lua_pushnumber(lua, point->variables[LC_SCORE].real);
        lua_getfield(lua, LUA_REGISTRYINDEX, KEY_AT);
        for (uint64_t rest = lc_roles[role].variables & ~LC_BIT(LC_SCORE); rest; rest &= rest - 1) {
            int variable = __builtin_ctzll(rest);
            if (LC_OF_TOKEN >> variable & 1)
                lua_pushnumber(lua, point->variables[variable].real);
            else
                lua_pushinteger(lua, point->variables[variable].integer);
            lua_setfield(lua, -2, lc_at_names[variable]);
        }
        lua_call(lua, 1 + takes_x(role), 1);
    }
    double answer = luaL_checknumber(lua, -1);
    lua_pop(lua, 2);
    return answer;
}

static double draw_real(int stream, int index) {
    return ((double)lc_random_hash(stream, index) * 0x1p-30 - 1) * (index % 4 ? 3 : 40);
}

static void check_against_interpreter(const reader *r) {
    const lc_pattern *pattern = r->pattern;
    lacuna_problem problem = {.heads = CHECKED_HEADS, .dim = CHECKED_DIM, .value_dim = 2 * CHECKED_DIM};
    if (pattern->precondition_count && pattern->preconditions[0].most < problem.heads)
        problem.heads = (int32_t)pattern->preconditions[0].most;
    int count = problem.heads * problem.dim * problem.value_dim;
    float *weights = lua_newuserdatauv(r->lua, (count + LACUNA_MAX_INPUTS) * sizeof *weights, 0);
    for (int i = 0; i < count + LACUNA_MAX_INPUTS; i++)
        weights[i] = (float)draw_real(0, i);
    lacuna_input inputs[LACUNA_MAX_INPUTS];
    for (int i = 0; i < LACUNA_MAX_INPUTS; i++)
        inputs[i] = (lacuna_input){weights + i, .rows = 1, .columns = count};
    lc_script_enter(r->lua, &(lc_place){.inputs = inputs});
    for (int i = 0; i < CHECKED_POINTS * LC_ROLES; i++) {
        lc_role role = i % LC_ROLES;
        if (!r->layer->given[role])
            continue;
        lc_point point = {.inputs = inputs};
        lc_point_at_cell(&point, &problem, i % problem.heads, i / 3 % problem.value_dim, i / 5 % problem.dim);
        for (int variable = 0; variable < LC_AT_END; variable++)
            if (LC_OF_TOKEN >> variable & 1)
                point.variables[variable].real = draw_real(variable, i);
        double asked = lc_ask_layer(r->lua, role, &point);
        double compiled = lc_evaluate(pattern->graph, r->layer->functions[role], &point).real;
        if (asked != compiled && !(fabs(asked - compiled) <= 1e-9 * fabs(asked)) && !(isnan(asked) && isnan(compiled)))
            REFUSE(r, "'%s' was compiled wrongly: it gives %g where Lua gives %g. This is a bug in Lacuna",
                   lc_roles[role].name, compiled, asked);
    }
}

static void read_recurrence(const reader *r) {
    lua_State *lua = r->lua;
    lc_layer *layer = r->layer;
    refuse_other_fields(
        r, r->table, "a recurrence",
        " decay write feature scale normalise reads_first bonus output projection features peak floor ");
    if (lua_getfield(lua, r->table, "reads_first") > LUA_TBOOLEAN)
        REFUSE(r, "'reads_first' must be true or false");
    layer->reads_first = lua_toboolean(lua, -1);
    layer->normalised = has_field(r, "normalise");
    layer->epsilon = read_small_number(r, "normalise");
    layer->floor = read_small_number(r, "floor");
    if (has_field(r, "projection") || has_field(r, "features")) {
        layer->projection_input = read_input(r, "projection");
        layer->projected = read_count(r, "features", PROJECTED_STEP, MOST_PROJECTED);
    }
    lc_tracer *tracer = lc_tracer_new(lua, r->pattern->graph);
    for (int role = 0; role < LC_ROLES; role++) {
        layer->functions[role] = compile_function(r, tracer, role);
        layer->variables |= layer->functions[role]->variables;
    }
    limit_heads(r, lc_tracer_faults(tracer));
    find_weights(r);
    const char *reason = why_no_kernel(layer);
    if (reason)
        REFUSE(r, "%s", reason);
    lua_pushvalue(lua, r->table);
    lua_setfield(lua, LUA_REGISTRYINDEX, KEY_LAYER);
    lua_newtable(lua);
    lua_setfield(lua, LUA_REGISTRYINDEX, KEY_AT);
    check_against_interpreter(r);
}

static void read_compression(const reader *r) {
    refuse_other_fields(r, r->table, "compress", " keys key_mix value_mix ");
    r->layer->compressed_keys = read_count(r, "keys", 1, MOST_COMPRESSED_KEYS);
    r->layer->key_mix_input = read_input(r, "key_mix");
    r->layer->value_mix_input = read_input(r, "value_mix");
}

static void check_inputs(const reader *r) {
    const lc_script *script = lc_script_of(r->lua);
    const lc_layer *layer = r->layer;
    for (int i = 0; i < script->input_count; i++) {
        const char *name = script->inputs[i].name;
        if (script->inputs[i].kind != LACUNA_INPUT_FLOATS)
            REFUSE(r, "a linear layer's inputs are weights, so declare '%s' with input.floats", name);
        if (!layer->indexed_by[i] && i != layer->projection_input && i != layer->key_mix_input &&
            i != layer->value_mix_input)
            REFUSE(r, "nothing reads the input '%s', so its size is not known; remove it", name);
        if (lc_is_listed(" gate out_gate state lengths ", name))
            REFUSE(r, "'%s' names a tensor of the layer itself; choose another name for the input", name);
    }
}

void lc_compile_layer(lua_State *lua, int result, lc_pattern *pattern) {
    luaL_checkstack(lua, 2 * LUA_MINSTACK, NULL);
    result = lua_absindex(lua, result);
    bool recurs = lua_getfield(lua, result, "recurrence") != LUA_TNIL;
    if (!recurs)
        lua_getfield(lua, result, "compress");
    const reader r = {lua, pattern, pattern->layer = calloc(1, sizeof *pattern->layer), lua_gettop(lua)};
    if (!r.layer)
        REFUSE(&r, "out of host memory");
    refuse_other_fields(&r, result, "a linear layer", recurs ? " recurrence " : " compress ");
    if (!lua_istable(lua, r.table))
        REFUSE(&r, "'%s' must be a table", recurs ? "recurrence" : "compress");
    r.layer->projection_input = r.layer->key_mix_input = r.layer->value_mix_input = -1;
    (recurs ? read_recurrence : read_compression)(&r);
    check_inputs(&r);
    lc_graph *graph = pattern->graph;
    pattern->mask = recurs ? lc_at_most(graph, lc_var(graph, LC_K), lc_var(graph, LC_Q)) : lc_bool(graph, true);
    pattern->score = lc_var(graph, LC_SCORE);
    pattern->sink_input = -1;
}
