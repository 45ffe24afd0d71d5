/* What cannot be compiled is refused with its file, its line, the cause, and a way out. */
#include "tests/lua/scripts.h"

Test(errors, name_the_place_and_the_cause) {
    static const struct {
        const char *text, *phrase;
    } cases[] = {
        {MASK("", "return k <= q and"), "test.lua:2: unexpected symbol"},
        {MASK("window = 4", "return q - k < windwo"), "test.lua:2: 'windwo' is not defined; did you mean 'window'?"},
        {MASK("", "return q == 123456789 and ture"), "test.lua:2: 'ture' is not defined"},
        {MASK("local w = parm('w', 1)", "return true"), "test.lua:1: 'parm' is not defined; did you mean 'param'?"},
        {MASK("", "return math.asb(q - k) < 3"), "'math.asb' is not defined; did you mean 'abs'?"},
        {MASK("", "return abs(q - k) < 3"), "'abs' is not defined; did you mean 'math.abs'?"},
        {MASK("", "return True"), "Lua has true, false and nil"},
        {MASK("", "return k <= q && k > 3"), "test.lua:2: unexpected symbol near '&'; Lua writes && as `and`"},
        {MASK("", "return k != q"), "Lua writes != as ~="},
        {"return function(b, h, q, k) return k <= q end", "A mask's arguments are (q, k, head, info)"},
        {MASK("", "return k < info.klen"), "'info.klen' is not defined; did you mean 'k_len'?"},
        {MASK("", "return math.random() < 0.5"), "use random.draw"},
        {MASK("", "for i = 0, q do if i == k then return true end end"), "test.lua:2: the bounds of this loop depend"},
        {MASK("", "for i = 0, 9, q do end"), "test.lua:2: the step of a `for` must be a constant"},
        {MASK("", "while q > k do q = q - 4 end return q == k"), "test.lua:2: this loop branches on the position"},
        {MASK("local calls = 0", "calls = calls + 1 return true"), "test.lua:2: the function writes to 'calls'"},
        {MASK("", "distance = q - k return distance < 4"), "test.lua:2: the function writes to 'distance'"},
        {MASK("local cache = {}", "cache[q] = k return true"), "test.lua:2: the function writes to a table"},
        {MASK("local cache = {}", "table.insert(cache, 1) return true"), "test.lua:2: table.insert works only"},
        {MASK("", "info.k_len = 3 return true"), "test.lua:2: the function writes to a table"},
        {MASK("", "local t = {} t[q] = true return t[k]"), "test.lua:2: a table can be written only at a constant key"},
        {MASK("", "local t = {} if k > q then t[1] = 1 end return #t"), "test.lua:2: the length of this table depends"},
        {MASK("local t = {}", "return t[q .. ',' .. k]"), "test.lua:2: `..` takes only constant"},
        {MASK("", "return tostring(q) == '1'"), "test.lua:2: tostring cannot be compiled"},
        {MASK("", "local x <close> = nil return true"), "test.lua:2: <close> cannot be compiled"},
        {MASK("", "return 0 <= q - k < 4"), "write a < b and b < c"},
        {MASK("", "return (k <= q) & (k > 2)"), "Join conditions with and, or and not"},
        {MASK("local t = { 1, 2 }", "return q - k < t[head]"), "Tables count from 1"},
        {MASK("local t = { 1, 2, 3, 4, 5 }", "return t[q - k + 1] > 2"),
         "test.lua:2: attempt to compare with a nil value, at q ="},
        {MASK("", "return q % k == 0"), "test.lua:2: attempt to perform 'n % 0', at q = 0, k = 0"},
        {MASK("", "return q // (k - 40) == 0"), "k = 40"},
        {MASK("", "return q // 0 == k"), "test.lua:2: attempt to perform 'n // 0'"},
        {MASK("", "return (q / 2) & 1"), "test.lua:2: number has no integer representation"},
        {MASK("", "return q / 3"), "test.lua:2: number has no integer representation"},
        {MASK("", "if k > q then error('no future') end return true"), "test.lua:2: no future, at q ="},
        {MASK("", "if k > q then error('future') else error('past') end"), "test.lua:2: "},
        {MASK("", "return 'yes'"), "test.lua:2: the mask returns a string"},
        {MASK("", "local seen = k <= q"), "test.lua:2: the function returns nothing"},
        {MASK("", "return k < param('w', 3)"), "test.lua:2: param works only while the script loads"},
        {MASK("local inner = require('softcap')", "return inner(q, k)"), "call its field `mask`"},
        {"return { score = function(s) return s > 0 end }", "attempt to use as a number a boolean value"},
        {"local function mask(q, k) return k <= q end", "test.lua: the script returns nil, not a pattern"},
        {"return { maks = function() return true end }", "no field 'maks'; did you mean 'mask'?"},
        {"return { mask = 3 }", "the field `mask` must be a function"},
        {"return {}", "an empty table"},
        {"return { sinks = { 1, 2 } }", "the field `sinks` must be an input of floats"},
        {"error({})", "the script raised an error"},
    };
    for (int i = 0; i < LC_COUNT(cases); i++)
        expect_refusal(cases[i].text, NULL, cases[i].phrase);
}

Test(errors, lines_stay_right_in_a_long_function) {
    char text[2048];
    int used = snprintf(text, sizeof text, "return function(q, k)");
    for (int line = 0; line < 300; line++)
        used += snprintf(text + used, sizeof text - (size_t)used, line < 100 ? "q = q + 1\n" : "\n");
    snprintf(text + used, sizeof text - (size_t)used, "return oops end");
    expect_refusal(text, NULL, "test.lua:301: 'oops'");
}
