/* Seeded random programs, with branches, loops, closures and tables, against the interpreter. */
#include <stdlib.h>

#include "templates/base/random.h"
#include "tests/lua/scripts.h"

enum { PROGRAMS = 400 };

/* A grammar: in a rule, a capital letter stands for a rule of that symbol. The first `endings` rules nest no deeper. */
static const struct {
    char symbol;
    int endings;
    const char *rules[24];
} grammar[] = {
    {'N', 6, {"1", "2", "3", "4", "7", "16"}},
    {'V', 3, {"a", "b", "c"}},
    {'I',
     6,
     {"q",
      "k",
      "V",
      "N",
      "head",
      "q - k",
      "(I + I)",
      "(I - I)",
      "(I * N)",
      "((I) // N)",
      "((I) % N)",
      "math.abs(I)",
      "math.min(I, I)",
      "math.max(I, I)",
      "(B and I or I)",
      "list[(I) % 5 + 1]",
      "(holes[I] or I)",
      "((I) & 7 ~ k)",
      "math.floor((I) / N)",
      "(function(x) return x + I end)(I)",
      "pick(B, I, I)",
      "rows[(I) % 2 + 1][(I) % 2 + 1]"}},
    {'B',
     4,
     {"k <= q", "flag", "V < k", "k % N == 0", "I < I", "I == I", "I >= (I) / 2", "(B and B)", "(B or B)", "not (B)",
      "(B and B or B)", "holes[I] ~= nil", "(B) == (B)"}},
    {'S',
     3,
     {"V = V + N", "V = k % N", "flag = not flag", "V = I", "flag = B", "S; S", "if B then S end",
      "if B then S else S end", "if B then S elseif B then return R end", "for i = 1, 3 do V = V + i; S end",
      "for i = 1, 3 do if B then break end S end", "for _, x in ipairs(rows[1]) do if I == x then S end end",
      "do local n = 0 while n < 2 and B do n = n + 1; S end end",
      "do local get = function() return V end S; V = get() end",
      "do local t = { I, I } if B then t[1] = I end V = t[(I) % 2 + 1] end", "V, V = I, I"}},
    {'R', 2, {"flag", "V > k", "B", "B", "(I) % 3", "B and 2", "B or nil"}},
};

static void expand(FILE *out, const char *rule, int depth, int64_t *draws) {
    for (; *rule; rule++) {
        int symbol = 0, count = 1;
        while (symbol < LC_COUNT(grammar) && grammar[symbol].symbol != *rule)
            symbol++;
        if (symbol == LC_COUNT(grammar)) {
            fputc(*rule, out);
            continue;
        }
        while (grammar[symbol].rules[count])
            count++;
        int64_t choice = lc_random_hash((*draws)++, 0) % (depth > 0 ? count : grammar[symbol].endings);
        expand(out, grammar[symbol].rules[choice], depth - 1, draws);
    }
}

Test(random_programs, agree_with_the_interpreter) {
    int64_t draws = 0;
    int varied = 0;
    for (int program = 0; program < PROGRAMS; program++) {
        char *text;
        size_t bytes;
        FILE *out = open_memstream(&text, &bytes);
        expand(out,
               "local list, holes, rows = { 3, 0, 9, -2, 5 }, { [0] = 4, [2] = 1, [3] = 8 }, { { 1, 2 }, { 6, 0 } }\n"
               "local function pick(which, x, y) if which then return x end return y end\n"
               "return function(q, k, head) local a, b, c, flag = q, k, 1, q > 4\n S; S; S; return R end",
               3 + program % 2, &draws);
        fclose(out);
        lc_pattern *pattern;
        lacuna_error err;
        cr_assert_eq(lc_pattern_load_text("random.lua", text, bytes, NULL, &pattern, &err), LACUNA_OK, "%s\n%s", text,
                     err.message);
        free(lc_test_counts(pattern, (lc_place){0, program % 4, 0, 4, 20, 17}));
        varied += pattern->mask->op != LC_CONSTANT;
        lc_pattern_free(pattern);
        free(text);
    }
    cr_expect_gt(varied, PROGRAMS * 3 / 4);
}
