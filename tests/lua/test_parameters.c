/* Settings, their canonical text, and how they reach required patterns. */
#include "tests/lua/scripts.h"

static const char every_kind[] =
    MASK("local w, cap, on = param('w', 4), param('cap', 50.0), param('on', true) "
         "local grid, name, limit = param('grid', { 2, 3 }), param('name', 'a'), param('limit') "
         "assert(math.type(w) == 'integer' and math.type(cap) == 'float' and #grid > 0)",
         "return true");

static void expect_text(const char *settings, const char *canonical) {
    lc_pattern *pattern = lc_test_pattern(every_kind, settings);
    cr_expect_str_eq(pattern->parameters, canonical);
    cr_expect_str_eq(pattern->defaults, "cap=50 grid=2x3 limit=none name=a on=true w=4");
    lc_pattern_free(pattern);
}

Test(parameters, equal_values_have_equal_text) {
    expect_text(NULL, "cap=50 grid=2x3 limit=none name=a on=true w=4");
    expect_text("  w=4e3\tcap=30.0 on=0 grid=016 ", "cap=30 grid=16 limit=none name=a on=false w=4000");
    expect_text("cap=.10 grid=0x10x-2 limit=8.0 name=0x10 on=False",
                "cap=0.1 grid=0x10x-2 limit=8 name=0x10 on=false w=4");
    expect_text("limit=1x2.50 name=none", "cap=50 grid=2x3 limit=1x2.5 name=none on=true w=4");
}

Test(parameters, wrong_settings_are_refused) {
    expect_refusal(every_kind, "gird=3", "test.lua has no parameter 'gird'; did you mean 'grid'?");
    expect_refusal(every_kind, "window=3", "the choices are cap, grid, limit, name, on, w");
    expect_refusal(every_kind, "w=2.5", "w=2.5: the parameter takes a whole number");
    expect_refusal(every_kind, "w=1,024", "the parameter takes a whole number");
    expect_refusal(every_kind, "w=99999999999999999999", "the parameter takes a whole number");
    expect_refusal(every_kind, "cap=1e999", "the parameter takes a number");
    expect_refusal(every_kind, "on=maybe", "true or false");
    expect_refusal(every_kind, "grid=2x", "joined by x");
    expect_refusal(every_kind, "w = 3", "write name=value");
    expect_refusal(every_kind, "w=3 w=4", "set twice");
    expect_refusal("param('a b', 1)", NULL, "cannot name a parameter");
    expect_refusal("param('a', print)", NULL, "the default of 'a'");
}

Test(parameters, settings_reach_a_required_pattern) {
    static const char window[] = MASK("", "return k <= q and q - k < 9");
    expect_same(lc_test_pattern("return require('sliding_window')", "window=9"), window);
    expect_same(lc_test_pattern("param('window', 9) return require('sliding_window')", NULL), window);
}

Test(parameters, a_required_pattern_takes_values_of_its_own) {
    lc_pattern *pattern =
        lc_test_pattern(MASK("local near, far = require('streaming', { window = 3 }), require('local')",
                             "return near(q, k) or far(q, k + 50)"),
                        "window=10 sinks=1");
    cr_expect_str_eq(pattern->parameters, "sinks=1 window=10");
    expect_same(pattern, MASK("", "return (k <= q and (q - k < 3 or k < 1)) or math.abs(q - k - 50) <= 5"));
    expect_same(lc_test_pattern("documents", "inner=sliding_window window=5"),
                "return require('documents', { inner = function(q, k) return k <= q and q - k < 5 end })");
    expect_same(lc_test_pattern("documents", "inner=sliding_window window=5"),
                "require('sliding_window') return require('documents', { inner = 'sliding_window', window = 5 })");
    expect_same(lc_test_pattern("neighbourhood", "grid=8x8 window=3"),
                "return require('neighbourhood', { grid = { 8, 8 }, window = 3 })");
    expect_same(lc_test_pattern("causal", NULL), "return require('sliding_window', { window = 'none' })");
    expect_refusal("return require('local', { widow = 3 })", NULL,
                   "local has no parameter 'widow'; did you mean 'window'?");
}
