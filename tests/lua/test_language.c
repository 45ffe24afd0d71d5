/* Each construct of Lua compiles to what the interpreter computes, and equal spellings have one identity. */
#include <stdlib.h>

#include "tests/lua/scripts.h"

/* Each of these both shows and hides some pair. */
static const char *const scripts[] = {
    MASK("", "return (k - q) % 4 == 1 and (k - q) // 3 > -5"),
    MASK("", "return (q ~ k) & 3 == 0 or (q | 1) << 1 >> 2 == ~-k or 1 << q % 5 == k or k >> q - 20 == 1"),
    MASK("", "return k <= q + 2147483647 and (q * info.k_len + k) * 0x7fffffffffff % 5 < 2"),
    MASK("", "return math.abs(q - k) <= 7 / 2 or math.floor(q / 3) == math.ceil(k / 5) or (q - k) % 2 ^ 3 == 0"),
    MASK("", "return math.sqrt((q % 6 - k % 6) ^ 2 + (q // 6 - k // 6) ^ 2) < 2.5 or k < 0.1 * info.k_len"),
    MASK("", "return math.fmod(k - q, 5) == -2 or math.max(q, 3.5, k) == 3.5 or math.min(q, math.huge) == 9"),
    MASK("", "return math.tointeger(k / 2) and math.type(q / 1) == 'float' and type(k > q) == 'boolean'"),
    MASK("", "return k <= math.floor(math.sqrt(q - 3)) or q - k == math.ceil(math.log(q))"),
    MASK("", "return k <= q and (math.floor(math.log(q - k, 2)) < 0 or math.tointeger(math.log(k, 2)))"),
    MASK("", "return k <= math.floor(q / k)"),
    MASK("", "return k <= math.ceil(info.k_len / q)"),
    MASK("", "return k <= math.floor(1.1 ^ q)"),
    MASK("", "return k <= q and math.floor(q % (k / 2)) == 0"),
    MASK("", "return (k > q) == (k % 2 == 0) and (q > 3) ~= nil and q ~= 'text'"),
    MASK("", "local x = q > 5 and 1 or 0.5 local y = k > 9 and x return y and k * y > 12"),
    MASK("", "if k > q then return nil elseif q - k < 3 then return 2 elseif k == 0 then return true end"),
    MASK("", "return (q - k) % 4 - 1.0"),
    MASK("", "local limit = q > 9 and q // 2 return limit ~= false and limit < k"),
    MASK("", "local n = 0 for i = 9, 1, -2 do if k % i == 0 and q > i then n = n + 1 end end return n"),
    MASK("", "for j = q - 6, q, 3 do if j == k then return true end end return false"),
    MASK("", "local n = 0 for i = 1, q % 5 do n = n + i end return k == n"),
    MASK("", "for x = 0.5, 3 do if k == q - 2 * x then return true end end"),
    MASK("", "local i, hit = 0, false while i < 9 do i = i + 1 if k == q - i * i then hit = true break "
             "elseif i == k then i = i + 0 end end return hit and i ~= 2"),
    MASK("", "local x, bits = k, 0 while x > 0 do bits = bits + x % 2 x = x // 2 end return bits == q % 4"),
    MASK("", "local i = 0 repeat local j = i i = i + 1 until j == 4 or q % 7 == j return k % 6 == i"),
    MASK("", "for i = 1, 4 do for j = 1, 4 do if i == j then goto skip end if q % 5 == i and k % 5 == j then "
             "return true end ::skip:: end end return false"),
    MASK("", "local w = 2 local function near() return q - k < w end if q > 9 then w = 6 end return near()"),
    MASK("", "local tests = {} for i = 1, 3 do local step = i * 2 tests[i] = function() return k == q - step end end "
             "return tests[1]() or tests[3]()"),
    MASK("", "local f for i = 1, 4 do local v = i + q % 3 f = function() return v end if k % 5 == i then break end "
             "v = v + 10 end return f() < 5"),
    MASK("local function from(x) return function(y) return y >= x end end", "return from(q // 2)(k)"),
    MASK("local function any(...) local all = {...} return function(...) for _, f in ipairs(all) do if f(...) then "
         "return true end end return false end end local both = any(function(q, k) return q == k end, "
         "function(_, k) return k < 2 end)",
         "return both(q, k, head)"),
    MASK("local function last(...) return select(select('#', ...), ...) end",
         "return last(1, q, table.unpack({ 2, k })) < table.pack(q, k)[1]"),
    MASK("local function split(x) if x < 12 then return 0, x end return x // 12, x % 12 end",
         "local a, b = split(q) local c, d = split(k) return a == c or b == d"),
    MASK("local function same(a, b, depth) return depth > 0 and (a == b or same(a // 2, b // 2, depth - 1)) end",
         "return same(q, k, 3)"),
    MASK("local windows = { 2, 5, 9 }", "return q - k < windows[(q + head) % #windows + 1]"),
    MASK("local mixed = { 1, 2.5, false, [5] = true }",
         "local x = mixed[k % 6 + 1] return x == true or x and x * 2 < q"),
    MASK("local chosen = { [0] = true, [17] = true, [100000] = true }", "return chosen[k] or chosen[q]"),
    MASK("local grid = {} for i = 0, 5 do grid[i] = {} for j = 0, i do grid[i][j] = (i + j) % 3 ~= 0 end end",
         "return grid[q // 4 % 6][k // 4]"),
    MASK("local cube = { { { 1, 0 }, { 0, 2 } }, { { 0, 0 }, { 3, 1 } } }",
         "return cube[q % 2 + 1][k % 2 + 1][k // 2 % 2 + 1]"),
    MASK("local lists = { { 3, 1 }, {}, { 0, 2, 4 } }",
         "for _, block in ipairs(lists[q % 3 + 1]) do if k // 4 == block then return true end end return false"),
    MASK("local lists = { { 3, 1 }, {}, { 0, 2, 4 } }",
         "local list = lists[q % 3 + 1] for i = 1, #list do if k == list[i] then return list ~= lists[1] end end"),
    MASK("local kinds = { { name = 'near', size = 3 }, { name = 'far', size = 9 } }",
         "local kind = kinds[q % 2 + 1] return (kind.name == 'near') == (math.abs(q - k) < kind.size)"),
    MASK("local masks = { function(q, k) return k <= q end, function(q, k) return k % 3 end }",
         "return masks[q % 2 + 1](q, k)"),
    MASK("local spans = { b = 4, a = 9, [2] = 1 }",
         "local n = 0 for _, s in pairs(spans) do n = n * 2 + (k > s and 1 or 0) end return n == q"),
    MASK("local by = { [true] = 2, [false] = 7, [1.5] = 0 }",
         "local even = q % 2 == 0 return k < by[even] + (by[k / 2 // 1] or 0)"),
    MASK("", "local t = { q, k } if q > 9 then t[1] = 3 end table.insert(t, 4) return t[k % #t + 1] > 3"),
    MASK("local self = { w = 4 } function self:sees(q, k) return q - k < self.w end",
         "return self:sees(q, k) and ('a' .. 1):len() == 2"),
    MASK("", "return k % 8 == random.draw(8, 1, q) or k == random.distinct(2, 20, 7, q, head) or random.hash(q, k) % 9 "
             "== 0"),
    MASK("", "print(q) return k ~= 3 and q // (k - 3) > 1"),
    "return { mask = function(q, k) return k <= q end, score = function(s, q, k, head, info) "
    "if s < 0 then s = -s / 3 end return math.max(s, 1) + math.log(q - k + 1, 2) * math.exp(-head) + math.sin(k) "
    "- math.cos(s) * math.tan(q / 99) + s % 0.75 + s // 2 + 2 ^ -info.kv_head end }",
};

Test(language, every_construct_agrees_with_the_interpreter) {
    enum { TOKENS = 26 };
    for (int i = 0; i < LC_COUNT(scripts); i++) {
        lc_pattern *pattern = lc_test_pattern(scripts[i], NULL);
        int64_t *counts = lc_test_counts(pattern, (lc_place){0, 3, 1, 4, TOKENS, TOKENS}), visible = 0;
        for (int pair = 0; pair < TOKENS * TOKENS; pair++)
            visible += counts[pair] > 0;
        cr_expect(visible > 0 && visible < TOKENS * TOKENS, "%s", scripts[i]);
        cr_expect_eq(pattern->precondition_count, 0, "%s", scripts[i]);
        free(counts);
        lc_pattern_free(pattern);
    }
}

Test(language, spellings_of_a_window_have_one_identity) {
    static const char *const spellings[] = {
        MASK("", "return q - 8 < k and not (k > q)"),
        MASK("", "if k > q then return false end if q - k >= 8 then return false end return true"),
        MASK("", "local seen = false if k <= q then if q - k < 2 ^ 3 then seen = true end end return seen"),
        MASK("local function within(x, low, high) return low <= x and x <= high end",
             "return within(q - k, 0, 15 / 2)"),
        MASK("", "return (k <= q and q - k < 8) and 1 or 0"),
        MASK("", "if k <= q and q - k < 8 then return true end"),
        "return { mask = require('band', { left = 7, right = 0 }), score = function(s) return s end }",
    };
    for (int i = 0; i < LC_COUNT(spellings); i++)
        expect_same(lc_test_pattern("sliding_window", "window=8"), spellings[i]);
}

Test(language, equal_text_with_other_constants_is_another_pattern) {
    static const char text[] = "local t = { param('a', 1), 5 } local scale = param('scale', 1.0) return { mask = "
                               "function(q, k) return k < t[q % 2 + 1] end, score = function(s) return s * scale end }";
    lc_pattern *plain = lc_test_pattern(text, NULL), *scaled = lc_test_pattern(text, "scale=2"),
               *other = lc_test_pattern(text, "a=2");
    cr_expect_str_neq(plain->hash, scaled->hash);
    cr_expect_str_neq(plain->hash, other->hash);
    lc_pattern_free(plain);
    lc_pattern_free(scaled);
    lc_pattern_free(other);
}

Test(language, a_union_stays_a_union_of_its_terms) {
    static const char *const unions[] = {
        MASK("", "for i = 1, 300 do if q // 8 == i and k // 8 == i * 7 % 300 then return true end end return false"),
        MASK("", "local seen = false for i = 1, 300 do if q // 8 == i and k // 8 == i * 7 % 300 then seen = true end "
                 "end return seen"),
        MASK("", "local seen = false for i = 1, 300 do seen = seen or (q // 8 == i and k // 8 == i * 7 % 300) end "
                 "return seen"),
    };
    for (int i = 0; i < LC_COUNT(unions); i++) {
        lc_pattern *pattern = lc_test_pattern(unions[i], NULL);
        cr_expect(pattern->mask->op == LC_OR && pattern->mask->count == 300, "%s", unions[i]);
        expect_same(pattern, unions[0]);
    }
}

static void expect_precondition(const char *text, lc_size size, int64_t least, int64_t most) {
    lc_pattern *pattern = lc_test_pattern(text, NULL);
    const lc_precondition *found = pattern->preconditions;
    cr_assert_eq(pattern->precondition_count, 1, "%s", text);
    cr_expect(found->size == size && found->least == least && found->most == most, "%s gave %d: %ld to %ld", text,
              found->size, found->least, found->most);
    cr_expect(strstr(found->reason, ":2: "), "%s", found->reason);
    lc_pattern_free(pattern);
}

Test(language, an_error_that_a_size_rules_out_is_a_precondition) {
#define FOUR "local t = { 8, 16, 32, 64 } local long = {} for i = 1, 1000 do long[i] = i % 7 end"
    expect_precondition(MASK(FOUR, "return q - k < t[head + 1]"), LC_SIZE_HEADS, 0, 4);
    expect_precondition(MASK(FOUR, "return q - k < t[info.kv_head + 1]"), LC_SIZE_KV_HEADS, 0, 4);
    expect_precondition(MASK(FOUR, "return q - k < t[info.batch + 1]"), LC_SIZE_BATCH, 0, 4);
    expect_precondition(MASK(FOUR, "return long[k + 1] < 3"), LC_SIZE_K_LEN, 0, 1000);
    expect_precondition(MASK(FOUR, "return k <= q and long[q // 64 + 1] <= k"), LC_SIZE_K_LEN, 0, 64000);
    expect_precondition(MASK("", "assert(info.k_len <= 5000) return true"), LC_SIZE_K_LEN, 0, 5000);
    expect_precondition(MASK("", "return k % (info.k_len // 64) == 0"), LC_SIZE_K_LEN, 64, LACUNA_MAX_LENGTH);
}

Test(language, a_score_needs_to_work_only_where_the_mask_shows_a_key) {
    lc_pattern *pattern =
        lc_test_pattern("local bias = { 0.5, 0.25, 0.125 } return { mask = require('sliding_window'), "
                        "score = function(s, q, k) return s + bias[q - k + 1] end }",
                        "window=3");
    cr_expect_eq(pattern->precondition_count, 0);
    free(lc_test_counts(pattern, (lc_place){.heads = 1, .q_len = 9, .k_len = 9}));
    lc_pattern_free(pattern);
}
