/* A script reaches nothing outside, and cannot outlast its limits. */
#include "tests/lua/scripts.h"

TestSuite(sandbox, .timeout = 120);

Test(sandbox, withholds_what_reaches_outside_or_catches_errors) {
    static const char *const uses[] = {
        "io.open('x')",
        "os.exit()",
        "package.path = ''",
        "debug.sethook()",
        "coroutine.wrap(print)",
        "load('return 1')",
        "loadfile('x')",
        "dofile('x')",
        "collectgarbage('stop')",
        "warn('x')",
        "pcall(error)",
        "xpcall(error, print)",
        "setmetatable({}, { __gc = print })",
        "getmetatable('')",
        "string.dump(print)",
        "math.randomseed(1)",
        "next({})",
        "string.find('a', 'a')",
        "('a'):match('a')",
        "('a'):gmatch('a')",
        "('a'):gsub('a', 'b')",
        "_G.io.write()",
    };
    for (int i = 0; i < LC_COUNT(uses); i++)
        expect_refusal(uses[i], NULL, "is not available");
}

Test(sandbox, refuses_bytecode) { expect_refusal("\x1bLuaT", NULL, "binary chunk"); }

Test(sandbox, bounds_the_loops_of_the_library) {
    expect_refusal("string.rep('', 1 << 60)", NULL, "the count is too large");
    expect_refusal("(''):rep(1 << 60)", NULL, "the count is too large");
    expect_refusal("table.move({}, 1, 1 << 60, 2)", NULL, "the range is too long");
    expect_refusal("table.unpack({}, 1, 1 << 30)", NULL, "too many results");
    expect_refusal("local t = {} for i = 60, 0, -1 do t[1 << i] = 0 end t[3] = 0 assert(#t > 1 << 30, 'too long') "
                   "table.insert(t, 1, 0)",
                   NULL, "too long");
}

Test(sandbox, limits_memory) {
    expect_refusal("local s = 'x' while true do s = s .. s end", NULL, "a string of over 1 MiB");
    expect_refusal("local s, t = ('x'):rep(1000000), {} for i = 1, 1000 do t[i] = s .. i end", NULL,
                   "512 MiB of memory");
    expect_refusal("local function f() return 1 + f() end f()", NULL, "stack overflow");
}

Test(sandbox, limits_time) { expect_refusal("\nwhile true do end", NULL, "test.lua:2: the script ran for more than"); }

Test(sandbox, limits_time_spent_in_the_library) {
    expect_refusal("local t = {} for i = 1, 300000 do t[i] = i end while true do table.sort(t) end", NULL,
                   "ran for more than");
}

Test(sandbox, limits_what_is_compiled) {
    expect_refusal(MASK("", "while true do end"), NULL, "test.lua:2: the function is too large");
    expect_refusal(MASK("", "for i = 1, 1e9 do q = q * k % 1000 end return q"), NULL,
                   "test.lua:2: the function is too large");
    expect_refusal(MASK("", "for i = 1, 1e5 do if k == i * i then return true end end"), NULL,
                   "test.lua:2: the function ");
    expect_refusal(MASK("local function f(x) return x <= 0 or f(x - 1) end", "return f(q)"), NULL,
                   "test.lua:1: calls nest over");
    expect_refusal(MASK("local t = {} for i = 1, 2000 do t[i * 99991] = true end", "return t[k]"), NULL,
                   "the table is too large");
}

Test(sandbox, visits_keys_in_one_order) {
    LC_ASSERT_OK(
        try_script("local seen = '' for key in pairs({ b = 1, a = 1, [2] = 1, [-1.5] = 1, [true] = 1, ab = 1 }) do "
                   "seen = seen .. tostring(key) .. ' ' end assert(seen == 'true -1.5 2 a ab b ', seen) "
                   "return require('dense')",
                   NULL, &err));
    expect_refusal("for _ in pairs({ [{}] = 1 }) do end", NULL, "no fixed order");
}
