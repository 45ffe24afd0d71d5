/* Every float operation in a score, and tables and inputs of each type, against the interpreter. */
#include "tests/support/support.h"

Test(scores, every_operation_matches_the_reference) {
    static const char script[] =
        "local bias, wide, slopes = {{0.5, -math.huge, 1.25}, {-1, 0, 0.1}}, {1 << 40, 3, -7}, input.floats('slopes')\n"
        "local cutoffs = {0.3, math.huge, 0.7}\n"
        "return {mask = function(q, k) return k <= q and (k * 0.1 % 1 < cutoffs[k % 3 + 1] or wide[q % 3 + 1] > k) "
        "end,\n"
        "  score = function(s, q, k, head)\n"
        "    local soft = 30 * math.tanh(s / 30) + math.max(s, 0.25) - math.min(math.abs(s), 1) + math.exp(-s * s)\n"
        "    local waves = math.sin(k * 0.37) + math.cos(s) + math.sqrt(q + 1) / (k + 9) + math.log(k + 2)\n"
        "    local steps = (q - k) * 0.5 // 8 * 0.125 + k * 0.25 % 2 + 2 ^ (-head / 2) + (s > 0 and s / 2 or 0)\n"
        "    return soft + waves + steps + slopes[head] + bias[q % 2 + 1][k % 3 + 1]\n"
        "  end}";
    lacuna_pattern *pattern = lc_test_pattern(script, NULL);
    lacuna_problem problem = {.heads = 2, .kv_heads = 1, .dim = 32, .batch = 1, .q_len = 8, .k_len = 200};
    lc_test_variant(pattern, &problem, NULL, 1);
    lacuna_pattern_free(pattern);
}

/* A last place too low would put each of these keys in the wrong bucket. */
Test(scores, whole_powers_and_logarithms_are_exact) {
    static const char script[] =
        "return {mask = function(q, k) local d = math.abs(q - k) + 1\n"
        "    return d % 2 ^ math.floor(math.log(d, 2)) == 0 or d % 10 ^ math.floor(math.log(d, 10)) == 0 or\n"
        "      d == 3 ^ (d % 8) or d ^ 0.5 % 1 == 0 or d % 41 == 0 end,\n"
        "  score = function(s, q, k) local d = math.abs(q - k) + 1\n"
        "    return s + math.floor(math.log(d / 8) / math.log(16) * 8) % 2 + d / 41 % 1 * 2 end}";
    lacuna_pattern *pattern = lc_test_pattern(script, NULL);
    lacuna_problem problem = {.heads = 1, .kv_heads = 1, .dim = 32, .batch = 1, .q_len = 1, .k_len = 4200};
    lc_test_variant(pattern, &problem, NULL, 1);
    lacuna_pattern_free(pattern);
}
