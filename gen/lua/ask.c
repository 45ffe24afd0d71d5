/* Asking the interpreter about one pair. Its answers are what a pattern means. */
#include "gen/lua/script.h"
#include "gen/lua/stripes.h"

static void push_position(lua_State *lua, int info, int64_t q, int64_t k) {
    lua_pushinteger(lua, q);
    lua_pushinteger(lua, k);
    lua_pushinteger(lua, lc_script_of(lua)->place.head);
    lua_pushvalue(lua, info);
}

int64_t lc_ask_mask(lua_State *lua, int mask, int info, int64_t q, int64_t k) {
    if (!lc_unstripe(lc_script_of(lua), &q, &k))
        return 0;
    if (lua_isnil(lua, mask))
        return 1;
    lua_pushvalue(lua, mask);
    push_position(lua, info, q, k);
    lua_call(lua, 4, 1);
    int type = lua_type(lua, -1), is_count = type == LUA_TNIL || type == LUA_TBOOLEAN;
    int64_t count = type == LUA_TNUMBER ? lua_tointegerx(lua, -1, &is_count) : lua_toboolean(lua, -1);
    if (!is_count)
        lc_script_fail(lua, "the mask returned %s, not a boolean or a whole number", luaL_tolstring(lua, -1, NULL));
    lua_pop(lua, 1);
    return count > 0 ? count : 0;
}

double lc_ask_score(lua_State *lua, int score, int info, double s, int64_t q, int64_t k) {
    if (lua_isnil(lua, score) || !lc_unstripe(lc_script_of(lua), &q, &k))
        return s;
    lua_pushvalue(lua, score);
    lua_pushnumber(lua, s);
    push_position(lua, info, q, k);
    lua_call(lua, 5, 1);
    if (lua_type(lua, -1) != LUA_TNUMBER)
        lc_script_fail(lua, "the score function returned %s, not a number", luaL_tolstring(lua, -1, NULL));
    double result = lua_tonumber(lua, -1);
    lua_pop(lua, 1);
    return result;
}
