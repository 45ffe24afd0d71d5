/* Loading a pattern: run its script, compile its functions, check them, and name the result. */
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "gen/lua/layer_script.h"
#include "gen/lua/probe.h"
#include "gen/lua/stripes.h"

/* The sizes of the samples that the check reads. */
static const lacuna_problem sample_sizes = {.batch = 1, .heads = 8, .kv_heads = 1, .q_len = 512, .k_len = 512};

typedef struct {
    lc_pattern *pattern;
    const char *source;
    lacuna_input inputs[LACUNA_MAX_INPUTS];
} loading;

static void keep_function(lua_State *lua, const loading *load, const char *field, const char *key) {
    lua_getfield(lua, 1, field);
    if (!lua_toboolean(lua, -1))
        lua_pushnil(lua);
    else if (!lua_isfunction(lua, -1))
        lc_script_fail(lua, "%s: the field `%s` must be a function, not a %s", load->source, field,
                       luaL_typename(lua, -1));
    lua_setfield(lua, LUA_REGISTRYINDEX, key);
}

static void check_fields(lua_State *lua, const loading *load) {
    static const char *const fields[] = {"mask", "score", "sinks"};
    lua_newtable(lua);
    for (int i = 0; i < LC_COUNT(fields); i++) {
        lua_pushboolean(lua, true);
        lua_setfield(lua, 2, fields[i]);
    }
    lc_push_sorted_keys(lua, 1);
    if (lua_rawlen(lua, 3) == 0)
        lc_script_fail(lua, "%s: the script returns an empty table; give it a function `mask`", load->source);
    for (int i = 1; lua_rawgeti(lua, 3, i) != LUA_TNIL; i++, lua_settop(lua, 3)) {
        const char *field = luaL_tolstring(lua, -1, NULL);
        if (lua_getfield(lua, 2, field) == LUA_TNIL)
            lc_script_fail(lua, "%s: a pattern has no field '%s'%s", load->source, field,
                           lc_push_suggestion(lua, 2, field));
    }
}

static char *copy_parameters(lua_State *lua, bool defaults) {
    char *text = strdup(lc_push_parameter_text(lua, defaults));
    if (!text)
        lc_script_fail(lua, "no memory for the parameters");
    return text;
}

/* A script returns a mask function, a table with any of `mask`, `score` and `sinks`, or a linear layer. */
static void read_result(lua_State *lua, void *data) {
    const loading *load = data;
    lc_pattern *pattern = load->pattern;
    if (lua_getfield(lua, LUA_REGISTRYINDEX, LC_KEY_RESULT) == LUA_TFUNCTION) {
        lua_newtable(lua);
        lua_insert(lua, 1);
        lua_setfield(lua, 1, "mask");
    }
    if (!lua_istable(lua, 1) || lua_getmetatable(lua, 1))
        lc_script_fail(lua,
                       "%s: the script returns %s, not a pattern; end it with a line such as `return function(q, k) "
                       "return k <= q end`",
                       load->source, luaL_typename(lua, 1));
    pattern->parameters = copy_parameters(lua, false);
    pattern->defaults = copy_parameters(lua, true);
    lua_settop(lua, 1);
    for (int i = 0; i < pattern->script->input_count; i++)
        lc_graph_add_input(pattern->graph, &pattern->script->inputs[i]);
    if (lc_describes_layer(lua, 1)) {
        lc_compile_layer(lua, 1, pattern);
        return;
    }
    check_fields(lua, load);
    keep_function(lua, load, "mask", LC_KEY_MASK);
    keep_function(lua, load, "score", LC_KEY_SCORE);

    lua_getfield(lua, 1, "sinks");
    const lc_input_handle *sinks = lc_to_input(lua, -1);
    if (lua_toboolean(lua, -1) && (!sinks || pattern->script->inputs[sinks->index].kind != LACUNA_INPUT_FLOATS))
        lc_script_fail(lua, "%s: the field `sinks` must be an input of floats, as in sinks = input.floats(\"sinks\")",
                       load->source);
    pattern->sink_input = sinks ? sinks->index : -1;
}

static void compile(lua_State *lua, void *data) {
    loading *load = data;
    lc_pattern *pattern = load->pattern;
    lc_graph *graph = pattern->graph;
    for (int i = 0; i < pattern->script->input_count; i++)
        load->inputs[i].batch_stride = load->inputs[i].head_stride = 0;
    lc_tracer *tracer = lc_tracer_new(lua, graph);
    static const char *const names[] = {"batch", "kv_head", "heads", "q_len", "k_len"};
    const lc_expr info[] = {lc_var(graph, LC_BATCH), lc_var(graph, LC_KV_HEAD), lc_var(graph, LC_HEADS),
                            lc_var(graph, LC_Q_LEN), lc_var(graph, LC_K_LEN)};
    lc_tracer_set_table(tracer, "info.", LC_COUNT(info), names, info);
    lc_expr arguments[] = {lc_var(graph, LC_SCORE), lc_var(graph, LC_Q), lc_var(graph, LC_K), lc_var(graph, LC_HEAD),
                           NULL};

    pattern->mask = lc_bool(graph, true);
    if (lua_getfield(lua, LUA_REGISTRYINDEX, LC_KEY_MASK) != LUA_TNIL)
        pattern->mask =
            lc_trace(tracer, lua_gettop(lua), LC_COUNT(arguments) - 1, arguments + 1, LC_INT, pattern->mask);
    lc_expr visible = lc_visible(graph, pattern->mask);
    /* A count that is never above 1 is a boolean. */
    if (pattern->mask->most <= 1)
        pattern->mask = visible;
    pattern->score = arguments[0];
    if (lua_getfield(lua, LUA_REGISTRYINDEX, LC_KEY_SCORE) != LUA_TNIL)
        pattern->score = lc_trace(tracer, lua_gettop(lua), LC_COUNT(arguments), arguments, LC_FLOAT, visible);

    lc_probe probe = lc_probe_of(pattern, tracer, load->inputs, &sample_sizes);
    pattern->script->deadline_s = 0;
    lc_rule_out_faults(lua, &probe);
    pattern->script->deadline_s = 0;
    lc_check_against_interpreter(lua, &probe);
    lc_graph_mark_per_token(graph, 2, (lc_expr[]){pattern->mask, pattern->score});
    lc_graph_renew(graph);
}

/* A disagreement with the interpreter may come from rounding a NaN or an infinity, which a second try allows for. */
static lacuna_status compile_and_check(loading *load, lacuna_error *err) {
    lc_pattern *pattern = load->pattern;
    lacuna_error first;
    if (lc_script_protect(pattern->script, compile, load, &first) == LACUNA_OK)
        return LACUNA_OK;
    if (!pattern->script->rounds_any_float)
        return lc_fail(err, first.status, "%s", first.message);
    pattern->precondition_count = 0;
    lc_graph_renew(pattern->graph);
    return lc_script_protect(pattern->script, compile, load, err);
}

/* The hash covers all that a kernel or its manifest depends on, and nothing of the script's text. */
static void identify(lc_pattern *pattern) {
    lc_hash hash = lc_hash_format("%llx %llx %d", (unsigned long long)pattern->mask->hash,
                                  (unsigned long long)pattern->score->hash, pattern->sink_input);
    for (int i = 0; i < pattern->script->input_count; i++) {
        const lacuna_input_declaration *input = &pattern->script->inputs[i];
        hash = lc_hash_format("%s %s %d %d %d %d %d", hash.text, input->name, (int)input->kind, (int)input->sharing,
                              input->query_block, input->key_block, input->entries);
    }
    for (int i = 0; i < pattern->precondition_count; i++) {
        const lc_precondition *bound = &pattern->preconditions[i];
        hash = lc_hash_format("%s %d %lld %lld", hash.text, (int)bound->size, (long long)bound->least,
                              (long long)bound->most);
    }
    if (pattern->layer)
        hash = lc_hash_with_layer(hash, pattern->layer);
    memcpy(pattern->hash, hash.text, sizeof pattern->hash);
}

static char *name_of(const char *source) {
    const char *slash = strrchr(source, '/'), *file = slash ? slash + 1 : source, *dot = strrchr(file, '.');
    return strndup(file, dot && dot != file ? (size_t)(dot - file) : strlen(file));
}

static lacuna_status load_pattern(const char *source, const char *path, const char *text, size_t bytes,
                                  const char *parameters, lc_pattern **out, lacuna_error *err) {
    lc_pattern *pattern = calloc(1, sizeof *pattern);
    if (!pattern || !(pattern->name = name_of(source)) || !(pattern->graph = lc_graph_new())) {
        lc_pattern_free(pattern);
        return lc_fail(err, LACUNA_NO_MEMORY, "no memory for pattern '%s'", source);
    }
    loading load = {pattern, source};
    lacuna_status status = lc_script_open(source, path, text, bytes, parameters, &pattern->script, err);
    if (status == LACUNA_OK)
        status = lc_script_protect(pattern->script, read_result, &load, err);
    if (status == LACUNA_OK && !pattern->layer)
        status = lc_sample_inputs(pattern, &sample_sizes, load.inputs, err);
    if (status == LACUNA_OK && !pattern->layer)
        status = compile_and_check(&load, err);
    lc_sample_inputs_free(load.inputs);
    if (status == LACUNA_OK)
        status = lc_apply_stripes_setting(pattern, err);
    if (status != LACUNA_OK) {
        lc_pattern_free(pattern);
        return status;
    }
    identify(pattern);
    pattern->helpers = (const char *const *)pattern->script->helpers;
    *out = pattern;
    return LACUNA_OK;
}

lacuna_status lc_pattern_load(const char *source, const char *parameters, lc_pattern **out, lacuna_error *err) {
    *out = NULL;
    char *text = NULL;
    size_t bytes = 0;
    bool shipped = false;
    lacuna_status status = lc_read_script(source, &text, &bytes, &shipped, err);
    if (status == LACUNA_OK)
        status = load_pattern(source, shipped ? NULL : source, text, bytes, parameters, out, err);
    free(text);
    return status;
}

lacuna_status lc_pattern_load_text(const char *name, const char *text, size_t bytes, const char *parameters,
                                   lc_pattern **out, lacuna_error *err) {
    *out = NULL;
    return load_pattern(name, NULL, text, bytes, parameters, out, err);
}

void lc_pattern_free(lc_pattern *pattern) {
    if (!pattern)
        return;
    lc_script_close(pattern->script);
    lc_graph_free(pattern->graph);
    free(pattern->layer);
    free(pattern->name);
    free(pattern->parameters);
    free(pattern->defaults);
    free(pattern);
}
