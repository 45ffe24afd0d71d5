/* The standard library as scripts see it: an allow-list, with nothing that reaches outside, differs from run to run,
 * catches an error or outlasts the time limit. It adds math.tanh and the seeded draws. */
#include <lualib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "gen/lua/script.h"
#include "templates/base/random.h"

enum { LONG_TABLE = 1000, MOST_ELEMENTS = 1 << 24 };

static const char allowed_globals[] = " _G _VERSION assert error ipairs rawequal rawget rawlen select tonumber "
                                      "tostring type math string table ";
static const char allowed_strings[] = " byte char format len lower rep reverse sub upper ";
static const char allowed_math[] = " abs acos asin atan ceil cos deg exp floor fmod huge log max maxinteger min "
                                   "mininteger modf pi rad sin sqrt tan tointeger type ult ";

static const struct {
    const char *names, *advice;
} withheld[] = {
    {" random randomseed ", "use random.draw(count, seed, ...), which gives the same keys everywhere"},
    {" next ", "use pairs"},
    {" pow ", "write x ^ y"},
    {" dofile load loadfile package ", "use require"},
    {" collectgarbage coroutine debug dump find getmetatable gmatch gsub io match os pack packsize pcall rawset "
     "setmetatable unpack utf8 warn xpcall ",
     "scripts run in a sandbox"},
};

bool lc_is_listed(const char *names, const char *name) {
    char spaced[32];
    return snprintf(spaced, sizeof spaced, " %s ", name) < (int)sizeof spaced && strstr(names, spaced);
}

static void keep_only(lua_State *lua, const char *names) {
    for (lua_pushnil(lua); lua_next(lua, -2);) {
        lua_pop(lua, 1);
        if (!lc_is_listed(names, lua_tostring(lua, -1))) {
            lua_pushvalue(lua, -1);
            lua_pushnil(lua);
            lua_rawset(lua, -4);
        }
    }
}

static int refuse_missing(lua_State *lua) {
    const char *owner = lua_tostring(lua, lua_upvalueindex(1)), *name = luaL_tolstring(lua, 2, NULL);
    for (int i = 0; i < LC_COUNT(withheld); i++) {
        if (lc_is_listed(withheld[i].names, name))
            lc_script_fail(lua, "'%s%s' is not available: %s", owner, name, withheld[i].advice);
    }
    if (!*owner && lc_is_listed(" abs ceil exp floor log max min sqrt tanh ", name))
        lc_script_fail(lua, "'%s' is not defined; did you mean 'math.%s'?", name, name);
    if (!*owner && lc_is_listed(" True False None ", name))
        lc_script_fail(lua, "'%s' is not defined; Lua has true, false and nil", name);
    lc_script_fail(lua, "'%s%s' is not defined%s", owner, name, lc_push_suggestion(lua, 1, name));
}

void lc_make_strict(lua_State *lua, const char *owner) {
    lua_newtable(lua);
    lua_pushstring(lua, owner);
    lua_pushcclosure(lua, refuse_missing, 1);
    lua_setfield(lua, -2, "__index");
    lua_setmetatable(lua, -2);
}

typedef struct {
    int type;
    double number;
    lua_Integer integer; /* tells apart the large integers that round to one double */
    const char *text;
    size_t bytes;
} sort_key;

static int compare_keys(const void *left, const void *right) {
    const sort_key *a = left, *b = right;
    if (a->type != b->type)
        return a->type - b->type;
    if (a->type == LUA_TSTRING) {
        int order = memcmp(a->text, b->text, a->bytes < b->bytes ? a->bytes : b->bytes);
        return order ? order : (a->bytes > b->bytes) - (a->bytes < b->bytes);
    }
    return a->number != b->number ? (a->number > b->number ? 1 : -1)
                                  : (a->integer > b->integer) - (a->integer < b->integer);
}

/* Pushes the list of a table's keys: booleans, then numbers, then strings. */
void lc_push_sorted_keys(lua_State *lua, int table) {
    table = lua_absindex(lua, table);
    size_t count = 0;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1))
        count++;
    lua_createtable(lua, (int)count, 0);
    sort_key *keys = lua_newuserdatauv(lua, count * sizeof *keys, 0), *key = keys;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1), key++) {
        *key = (sort_key){.type = lua_type(lua, -2), .integer = lua_toboolean(lua, -2)};
        if (key->type == LUA_TSTRING)
            key->text = lua_tolstring(lua, -2, &key->bytes);
        else if (key->type == LUA_TNUMBER)
            *key = (sort_key){LUA_TNUMBER, lua_tonumber(lua, -2), lua_tointeger(lua, -2)};
        else if (key->type != LUA_TBOOLEAN)
            lc_script_fail(lua, "keys that are tables or functions have no fixed order; use a list");
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) {
        if (keys[i].type == LUA_TSTRING)
            lua_pushlstring(lua, keys[i].text, keys[i].bytes);
        else if (keys[i].type == LUA_TBOOLEAN)
            lua_pushboolean(lua, (int)keys[i].integer);
        else if (keys[i].number == (double)keys[i].integer)
            lua_pushinteger(lua, keys[i].integer);
        else
            lua_pushnumber(lua, keys[i].number);
        lua_rawseti(lua, -3, (lua_Integer)i + 1);
    }
    lua_pop(lua, 1);
    if (count > LONG_TABLE)
        lc_script_check_time(lua);
}

/* The upvalues are the first key, and a table from each key to the next. It keeps no state, as the tracer needs. */
static int next_in_order(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    lua_settop(lua, 2);
    do {
        if (lua_isnil(lua, 2)) {
            lua_pushvalue(lua, lua_upvalueindex(1));
        } else {
            lua_pushvalue(lua, 2);
            lua_rawget(lua, lua_upvalueindex(2));
        }
        lua_replace(lua, 2);
        lua_settop(lua, 2);
        lua_pushvalue(lua, 2);
    } while (!lua_isnil(lua, 2) && lua_rawget(lua, 1) == LUA_TNIL);
    return 2;
}

static int pairs_in_order(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    lua_settop(lua, 1);
    lc_push_sorted_keys(lua, 1);
    lua_rawgeti(lua, 2, 1);
    lua_newtable(lua);
    for (lua_Integer i = 1; i < (lua_Integer)lua_rawlen(lua, 2); i++) {
        lua_rawgeti(lua, 2, i);
        lua_rawgeti(lua, 2, i + 1);
        lua_rawset(lua, -3);
    }
    lua_pushcclosure(lua, next_in_order, 2);
    lua_pushvalue(lua, 1);
    return 2;
}

/* Only the top level prints: a mask function is asked many thousands of times. */
static int print_to_stderr(lua_State *lua) {
    for (int i = 1, count = lua_gettop(lua); i <= count && lc_script_of(lua)->loading; i++) {
        fprintf(stderr, "%s%c", luaL_tolstring(lua, i, NULL), i < count ? '\t' : '\n');
        lua_pop(lua, 1);
    }
    return 0;
}

/* The library's own loops run without the hook, so these wrappers bound them. Their upvalue is the real function. */
static int call_wrapped(lua_State *lua) { return lua_tocfunction(lua, lua_upvalueindex(1))(lua); }

static int bounded_table_call(lua_State *lua) {
    if (lua_istable(lua, 1) && lua_rawlen(lua, 1) > LONG_TABLE) {
        /* A table of a few scattered keys can have an enormous length. */
        luaL_argcheck(lua, lua_rawlen(lua, 1) <= MOST_ELEMENTS, 1, "the table is too long");
        lc_script_check_time(lua);
    }
    return call_wrapped(lua);
}

static int bounded_move(lua_State *lua) {
    luaL_argcheck(lua, luaL_checknumber(lua, 3) - luaL_checknumber(lua, 2) < MOST_ELEMENTS, 3, "the range is too long");
    lc_script_check_time(lua);
    return call_wrapped(lua);
}

static int bounded_repeat(lua_State *lua) {
    luaL_argcheck(lua, luaL_checkinteger(lua, 2) <= LC_SCRIPT_STRING_MIB << 20, 2, "the count is too large");
    lc_script_check_time(lua);
    return call_wrapped(lua);
}

static void wrap(lua_State *lua, const char *name, lua_CFunction wrapper) {
    lua_getfield(lua, -1, name);
    lua_pushcclosure(lua, wrapper, 1);
    lua_setfield(lua, -2, name);
}

static int hyperbolic_tangent(lua_State *lua) {
    lua_pushnumber(lua, tanh(luaL_checknumber(lua, 1)));
    return 1;
}

/* The hash of the arguments from `first` on, of which there is at least one. */
static int64_t hash_arguments(lua_State *lua, int first) {
    int64_t hash = lc_random_hash(0, luaL_checkinteger(lua, first));
    for (int i = first + 1; i <= lua_gettop(lua); i++)
        hash = lc_random_hash(hash, luaL_checkinteger(lua, i));
    return hash;
}

static int random_hash(lua_State *lua) {
    lua_pushinteger(lua, hash_arguments(lua, 1));
    return 1;
}

static int random_draw(lua_State *lua) {
    lua_Integer count = luaL_checkinteger(lua, 1);
    lua_pushinteger(lua, hash_arguments(lua, 2) % (count > 1 ? count : 1));
    return 1;
}

static int random_distinct(lua_State *lua) {
    lua_Integer index = luaL_checkinteger(lua, 1), count = luaL_checkinteger(lua, 2);
    lua_pushinteger(lua, lc_random_permute(index, count, hash_arguments(lua, 3)));
    return 1;
}

/* Records the name of each function of the library on top, before a script can move it, and pops the library. */
static void name_functions(lua_State *lua, const char *prefix) {
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, LC_KEY_NAMES);
    for (lua_pushnil(lua); lua_next(lua, -3);) {
        lua_pushfstring(lua, "%s%s", prefix, lua_tostring(lua, -2));
        lua_rawset(lua, -4);
    }
    lua_pop(lua, 2);
}

static void finish_library(lua_State *lua, const char *prefix) {
    lc_make_strict(lua, prefix);
    name_functions(lua, prefix);
}

/* The functions that scripts reach through no library. */
static void name_hidden_functions(lua_State *lua) {
    static const luaL_Reg methods[] = {{"has", lc_list_has}, {"at", lc_mask_at}, {0}};
    luaL_newlib(lua, methods);
    lua_getglobal(lua, "ipairs");
    lua_newtable(lua);
    lua_call(lua, 1, 1);
    lua_setfield(lua, -2, "step");
    name_functions(lua, ":");
}

void lc_open_sandbox(lua_State *lua) {
    luaL_requiref(lua, "math", luaopen_math, 1);
    keep_only(lua, allowed_math);
    lua_pushcfunction(lua, hyperbolic_tangent);
    lua_setfield(lua, -2, "tanh");
    finish_library(lua, "math.");

    /* Every string has this table for its methods, so it is the one to edit. */
    luaL_requiref(lua, "string", luaopen_string, 1);
    keep_only(lua, allowed_strings);
    wrap(lua, "rep", bounded_repeat);
    finish_library(lua, "string.");

    luaL_requiref(lua, "table", luaopen_table, 1);
    static const char *const looping[] = {"concat", "insert", "remove", "sort"};
    for (int i = 0; i < LC_COUNT(looping); i++)
        wrap(lua, looping[i], bounded_table_call);
    wrap(lua, "move", bounded_move);
    finish_library(lua, "table.");

    luaL_requiref(lua, LUA_GNAME, luaopen_base, 1);
    keep_only(lua, allowed_globals);
    lua_register(lua, "pairs", pairs_in_order);
    lua_register(lua, "print", print_to_stderr);
    finish_library(lua, "");

    static const luaL_Reg draws[] = {{"hash", random_hash}, {"draw", random_draw}, {"distinct", random_distinct}, {0}};
    luaL_newlib(lua, draws);
    lua_pushvalue(lua, -1);
    lua_setglobal(lua, "random");
    finish_library(lua, "random.");
    name_hidden_functions(lua);
}
