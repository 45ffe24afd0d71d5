/* `param`: reading settings such as "window=128 grid=16x32", and writing them in canonical form. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gen/lua/script.h"
#include "gen/lua/stripes.h"
#include "runtime/names.h"

/* Tables in the registry. The first three map a name to text. */
#define KEY_SETTINGS "lacuna.settings"
#define KEY_VALUES "lacuna.values"
#define KEY_DEFAULTS "lacuna.defaults"
#define KEY_OVERRIDES "lacuna.overrides" /* a stack: each `require` adds its values, and the names asked for */

#define SPACES " \t\r\n"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* What a parameter takes, going by its default. */
typedef enum { ANYTHING, BOOLEAN, INTEGER, NUMBER, WORD, INTEGERS, NUMBERS } value_kind;

static const char *const expectations[] = {
    [ANYTHING] = "a value",
    [BOOLEAN] = "true or false",
    [INTEGER] = "a whole number (for fractions, give it a default such as 1.0)",
    [NUMBER] = "a number",
    [WORD] = "a word",
    [INTEGERS] = "whole numbers joined by x, such as 16x32",
    [NUMBERS] = "numbers joined by x, such as 0.5x2",
};

static value_kind kind_of(lua_State *lua, int index) {
    switch (lua_type(lua, index)) {
    case LUA_TBOOLEAN:
        return BOOLEAN;
    case LUA_TNUMBER:
        return lua_isinteger(lua, index) ? INTEGER : NUMBER;
    case LUA_TSTRING:
        return WORD;
    case LUA_TTABLE: {
        value_kind kind = INTEGERS;
        for (lua_pushnil(lua); lua_next(lua, index); lua_pop(lua, 1))
            kind = lua_isinteger(lua, -1) ? kind : NUMBERS;
        return kind;
    }
    default:
        return ANYTHING;
    }
}

/* The shortest text that reads back as the same number, with a point whatever the locale. */
static void add_number(lua_State *lua, luaL_Buffer *text, int index) {
    char digits[40];
    int is_whole;
    lua_Integer whole = lua_tointegerx(lua, index, &is_whole);
    double real = lua_tonumber(lua, index);
    snprintf(digits, sizeof digits, "%lld", whole);
    for (int precision = 1; !is_whole && precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, real);
        if (strtod(digits, NULL) == real)
            break;
    }
    for (char *comma = strchr(digits, ','); comma; comma = NULL)
        *comma = '.';
    lua_remove(lua, index);
    luaL_addstring(text, digits);
}

/* Pushes a value's canonical text, which is empty if it has none. */
static const char *push_text(lua_State *lua, int index) {
    int type = lua_type(lua, index);
    if (type == LUA_TNIL)
        return lua_pushliteral(lua, "none");
    if (type == LUA_TBOOLEAN || type == LUA_TSTRING)
        return luaL_tolstring(lua, index, NULL);
    luaL_Buffer text;
    luaL_buffinit(lua, &text);
    lua_Integer count = type == LUA_TTABLE ? (lua_Integer)lua_rawlen(lua, index) : 1;
    for (lua_Integer i = 1; i <= count; i++) {
        if (i > 1)
            luaL_addchar(&text, 'x');
        if (type == LUA_TTABLE)
            lua_rawgeti(lua, index, i);
        else
            lua_pushvalue(lua, index);
        if (lua_type(lua, -1) != LUA_TNUMBER || !isfinite(lua_tonumber(lua, -1)))
            return lua_pushliteral(lua, "");
        add_number(lua, &text, -1);
    }
    luaL_pushresult(&text);
    return lua_tostring(lua, -1);
}

/* The next three push the value that a text stands for. If there is none, they return false and leave litter. */
static bool push_number(lua_State *lua, const char *text, size_t bytes, value_kind kind) {
    char copy[64];
    if (bytes >= sizeof copy || memchr(text, ',', bytes) || memchr(text, 'x', bytes))
        return false;
    snprintf(copy, sizeof copy, "%.*s", (int)bytes, text);
    if (!lua_stringtonumber(lua, copy) || !isfinite(lua_tonumber(lua, -1)))
        return false;
    int is_whole;
    lua_Integer whole = lua_tointegerx(lua, -1, &is_whole);
    if (is_whole && kind != NUMBER)
        lua_pushinteger(lua, whole);
    else
        lua_pushnumber(lua, lua_tonumber(lua, -1));
    lua_remove(lua, -2);
    return is_whole || kind != INTEGER;
}

static bool push_list(lua_State *lua, const char *text, value_kind element) {
    lua_newtable(lua);
    for (lua_Integer i = 1;; i++, text++) {
        size_t bytes = strcspn(text, "x");
        if (!push_number(lua, text, bytes, element))
            return false;
        lua_rawseti(lua, -2, i);
        text += bytes;
        if (!*text)
            return true;
    }
}

static bool push_value(lua_State *lua, const char *text, value_kind kind) {
    bool is_true = strcasecmp(text, "true") == 0, is_false = strcasecmp(text, "false") == 0;
    if (strcasecmp(text, "none") == 0) {
        lua_pushnil(lua);
        return true;
    }
    if (kind == BOOLEAN || (kind == ANYTHING && (is_true || is_false))) {
        lua_pushboolean(lua, is_true || strcmp(text, "1") == 0);
        return is_false || lua_toboolean(lua, -1) || strcmp(text, "0") == 0;
    }
    if (kind == INTEGER || kind == NUMBER)
        return push_number(lua, text, strlen(text), kind);
    if (kind == INTEGERS || kind == NUMBERS)
        return push_list(lua, text, kind == INTEGERS ? INTEGER : NUMBER);
    if (kind == WORD || !(push_number(lua, text, strlen(text), kind) || push_list(lua, text, kind)))
        lua_pushstring(lua, text);
    return true;
}

/* Pushes that table's text for a name, or nil. */
static const char *push_entry(lua_State *lua, const char *table, const char *name) {
    lua_getfield(lua, LUA_REGISTRYINDEX, table);
    lua_getfield(lua, -1, name);
    lua_remove(lua, -2);
    return lua_tostring(lua, -1);
}

static void pop_entry(lua_State *lua, const char *table, const char *name) {
    lua_getfield(lua, LUA_REGISTRYINDEX, table);
    lua_insert(lua, -2);
    lua_setfield(lua, -2, name);
    lua_pop(lua, 1);
}

/* Pushes the value that the innermost `require` gave for this name, if any did. */
static bool push_override(lua_State *lua, const char *name) {
    lua_getfield(lua, LUA_REGISTRYINDEX, KEY_OVERRIDES);
    int stack = lua_gettop(lua);
    for (lua_Integer level = (lua_Integer)lua_rawlen(lua, stack); level > 0; level -= 2) {
        lua_rawgeti(lua, stack, level);
        lua_pushboolean(lua, true);
        lua_setfield(lua, -2, name);
        lua_rawgeti(lua, stack, level - 1);
        if (lua_getfield(lua, -1, name) != LUA_TNIL)
            return true;
        lua_settop(lua, stack);
    }
    return false;
}

/* Gives an overriding value the form that a setting would have: a list of the script's own, and nil for "none". */
static int return_override(lua_State *lua, value_kind kind) {
    int value = lua_gettop(lua);
    const char *text = push_text(lua, value);
    if (!*text || !push_value(lua, text, kind))
        lua_settop(lua, value);
    return 1;
}

/* param(name, default). One name is one parameter, whose first default holds. */
static int param(lua_State *lua) {
    lc_script_require_loading(lua, "param");
    const char *name = luaL_checkstring(lua, 1);
    lua_settop(lua, 2);
    value_kind kind = kind_of(lua, 2);
    const char *fallback = push_text(lua, 2);
    if (!*name || name[strspn(name, NAME_CHARACTERS)])
        lc_script_fail(lua, "'%s' cannot name a parameter; use letters, digits and underscores", name);
    if (!*fallback || strpbrk(fallback, SPACES))
        lc_script_fail(lua, "the default of '%s' must be a finite number, a list of them, a boolean, or one word",
                       name);
    if (push_override(lua, name))
        return return_override(lua, kind);

    if (!push_entry(lua, KEY_DEFAULTS, name)) {
        lua_pushvalue(lua, 3);
        pop_entry(lua, KEY_DEFAULTS, name);
    }
    const char *text = push_entry(lua, KEY_SETTINGS, name);
    if (!text)
        text = push_entry(lua, KEY_DEFAULTS, name);
    if (!push_value(lua, text, kind))
        lc_script_fail(lua, "%s=%s: the parameter takes %s", name, text, expectations[kind]);
    int value = lua_gettop(lua);
    push_text(lua, value);
    pop_entry(lua, KEY_VALUES, name);
    lua_settop(lua, value);
    return 1;
}

void lc_open_parameters(lua_State *lua, const char *settings) {
    static const char *const tables[] = {KEY_SETTINGS, KEY_VALUES, KEY_DEFAULTS, KEY_OVERRIDES, NULL};
    for (const char *const *table = tables; *table; table++) {
        lua_newtable(lua);
        lua_setfield(lua, LUA_REGISTRYINDEX, *table);
    }
    lua_register(lua, "param", param);

    const char *setting;
    for (size_t bytes; (bytes = lc_next_setting(&settings, &setting));) {
        size_t name_bytes = strcspn(setting, "=");
        if (name_bytes == 0 || name_bytes + 1 >= bytes)
            lc_script_fail(lua, "'%.*s' is not a setting; write name=value, with no spaces", (int)bytes, setting);
        const char *name = lua_pushlstring(lua, setting, name_bytes);
        if (push_entry(lua, KEY_SETTINGS, name))
            lc_script_fail(lua, "the parameter '%s' is set twice", name);
        lua_pushlstring(lua, setting + name_bytes + 1, bytes - name_bytes - 1);
        pop_entry(lua, KEY_SETTINGS, name);
        lua_pop(lua, 2);
    }
    if (push_entry(lua, KEY_SETTINGS, LC_STRIPES_SETTING)) /* No script asks for it, and all accept it. */
        pop_entry(lua, KEY_VALUES, LC_STRIPES_SETTING);
}

static bool is_input(const lc_script *script, const char *name) {
    for (int i = 0; i < script->input_count; i++)
        if (strcmp(script->inputs[i].name, name) == 0)
            return true;
    return false;
}

/* Refuses a key of the table below the top that the table on top lacks, and pops both. */
static void refuse_unknown(lua_State *lua, const char *script_name) {
    int known = lua_gettop(lua);
    lc_push_sorted_keys(lua, known - 1);
    for (lua_Integer i = 1; lua_rawgeti(lua, known + 1, i) != LUA_TNIL; i++) {
        const char *name = luaL_tolstring(lua, -1, NULL);
        if (lua_getfield(lua, known, name) == LUA_TNIL)
            lc_script_fail(lua, "%s has no parameter '%s'%s", script_name, name,
                           is_input(lc_script_of(lua), name) ? "; that is an input, which each call gives as a tensor"
                                                             : lc_push_suggestion(lua, known, name));
        lua_settop(lua, known + 1);
    }
    lua_settop(lua, known - 2);
}

void lc_refuse_unknown_settings(lua_State *lua, const char *script_name) {
    lua_getfield(lua, LUA_REGISTRYINDEX, KEY_SETTINGS);
    lua_getfield(lua, LUA_REGISTRYINDEX, KEY_VALUES);
    refuse_unknown(lua, script_name);
}

void lc_push_overrides(lua_State *lua, int table) {
    lua_getfield(lua, LUA_REGISTRYINDEX, KEY_OVERRIDES);
    lua_Integer size = (lua_Integer)lua_rawlen(lua, -1);
    lua_pushvalue(lua, table);
    lua_rawseti(lua, -2, size + 1);
    lua_newtable(lua);
    lua_rawseti(lua, -2, size + 2);
    lua_pop(lua, 1);
}

void lc_pop_overrides(lua_State *lua, const char *module) {
    lua_getfield(lua, LUA_REGISTRYINDEX, KEY_OVERRIDES);
    int stack = lua_gettop(lua);
    lua_Integer size = (lua_Integer)lua_rawlen(lua, stack);
    for (lua_Integer i = size - 1; i <= size; i++) {
        lua_rawgeti(lua, stack, i);
        lua_pushnil(lua);
        lua_rawseti(lua, stack, i);
    }
    refuse_unknown(lua, module);
    lua_pop(lua, 1);
}

bool lc_has_overrides(lua_State *lua) {
    lua_getfield(lua, LUA_REGISTRYINDEX, KEY_OVERRIDES);
    bool any = lua_rawlen(lua, -1) > 0;
    lua_pop(lua, 1);
    return any;
}

const char *lc_push_parameter_text(lua_State *lua, bool defaults) {
    lua_getfield(lua, LUA_REGISTRYINDEX, defaults ? KEY_DEFAULTS : KEY_VALUES);
    int table = lua_gettop(lua);
    lc_push_sorted_keys(lua, table);
    lua_pushliteral(lua, "");
    for (lua_Integer i = 1; i <= (lua_Integer)lua_rawlen(lua, table + 1); i++) {
        lua_pushstring(lua, i > 1 ? " " : "");
        lua_rawgeti(lua, table + 1, i);
        lua_pushliteral(lua, "=");
        lua_getfield(lua, table, lua_tostring(lua, -2));
        lua_concat(lua, 5);
    }
    lua_replace(lua, table);
    lua_settop(lua, table);
    return lua_tostring(lua, table);
}
