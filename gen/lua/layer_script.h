/* A linear layer's side of the Lua front end. All of it runs inside lc_script_protect. */
#ifndef LC_LAYER_SCRIPT_H
#define LC_LAYER_SCRIPT_H

#include "gen/lua/layer.h"
#include "gen/lua/script.h"

/* Whether the value at that index of the stack is a table with the field `recurrence` or `compress`. */
bool lc_describes_layer(lua_State *lua, int result);

/* Sets pattern->layer from such a table, and the mask to the pairs that the layer connects. */
void lc_compile_layer(lua_State *lua, int result, lc_pattern *pattern);

/* What the interpreter answers at a point, for a function that the script gives. The script must have entered a place.
 */
double lc_ask_layer(lua_State *lua, lc_role role, const lc_point *point);

#endif
