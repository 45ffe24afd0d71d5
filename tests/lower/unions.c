/* Seeded random scripts that join every kind of term. */
#include "common/error.h"
#include "templates/base/random.h"
#include "tests/lower/cover.h"

/* In these, A stands for a number from 2 to 6, B for one from 7 to 22, and C for 0 or 1. */
static const char *const atoms[] = {
    "k <= q",
    "math.abs(q - k) <= B",
    "q - k >= A and q - k < B",
    "k < A",
    "q < A",
    "k >= info.k_len - A",
    "(q < A or q >= info.k_len - B)",
    "q // B == k // B",
    "math.abs(q // A - k // A) <= 1",
    "k // B ~= q // B",
    "(q - k) % A == C",
    "q % 4 == k % 4",
    "(q + k) % B < A",
    "(q // 4 - k // 4) % A == 0",
    "k % B == C",
    "k % B >= 5",
    "k // A % 3 == head % 3",
    "q % A == head",
    "q % 4 == head // 2 and k % 4 == head // 2",
    "(q - k) % steps[head % 3 + 1] == 0",
    "q - k < steps[head % 3 + 1] * B",
    "flags[k]",
    "flags[q]",
    "not flags[k]",
    "ids[q] == ids[k]",
    "ids[k] > ids[q] - C",
    "k < n.value",
    "q // (n.value % 9 + 1) == k // (n.value % 9 + 1)",
    "doc[q] == doc[k]",
    "doc[k] < doc[q]",
    "doc[q] == doc[k] and (k - doc.start[q]) % A == 0",
    "doc[q] == doc[k] and k - doc.start[k] < A",
    "blocks:has(q, k)",
    "tokens:has(q, k)",
    "(k // 4 == draw(20, A, q // 8, 0) or k // 4 == draw(20, A, q // 8, 1) or k // 4 == q // 8 * 3 % 11)",
    "draw(B, 1, q, k) == 0",
    "layout[q // 16 % 2 + 1][k // 8 % 3 + 1]",
    "q >= 0 and q < 32 and k < 24 and layout[q // 16 + 1][k // 8 + 1]",
    "math.abs(q % 10 - k % 10) <= 2 and math.abs(q // 10 - k // 10) <= A",
    "near(q % 4, k % 4, 1) and near(q // 4 % 3, k // 4 % 3, C) and near(q // 12 % 5, k // 12 % 5, 1)",
    "(q % 9 - k % 9) * (q % 9 - k % 9) + (q // 9 - k // 9) * (q // 9 - k // 9) <= B",
    "math.abs(q - k) % B < A",
    "math.fmod(q - k, A) == C",
    "(q ~ k) < 16",
    "(q ~ k) & 3 == 0",
    "(q - k) ^ 2 < B * B - C",
    "(q - k + A) * (q - k + A) * 2 <= B * B",
    "math.sqrt((q % 9 - k % 9) ^ 2 + (q // 9 - k // 9) ^ 2) <= A / 2",
    "math.abs(q % 9 - k % 9) + math.abs(q // 9 - k // 9) <= A",
    "q // 20 * 5 + q % 10 // 2 == k // 20 * 5 + k % 10 // 2 + C",
    "(q - k) % info.k_len <= B",
    "(q - k) % (n.value % 5 - 2 | 1) == C",
    "any(B, function(i) return k == q - A * i + C end)",
    "any(B, function(i) return i ~= A and k // 2 == q // 2 - i end)",
    "any(A, function(y) return any(4, function(x) return k // 9 == q // 9 - y and k % 9 == q % 9 + x - 2 end) end)",
    "(q - k) / A < B / 3",
    "1 - math.abs(q - k) * 0.1 / A >= 0.3",
    "k <= q and (q - k < B or flags[k] and k < 3 * B)",
    "k * A <= q * 2 + B",
    "k < q * 0.7",
    "k & (k - 1) == 0",
    "q >> 3 == k >> 3",
    "math.max(k, A) <= math.min(q, 5 * B)",
    "k <= q + 2147483647",
    "(q * info.k_len + k) % B == C",
};

static const char PRELUDE[] =
    "local flags = input.flags('flags', {sample = function(t) return t % 7 == 3 or t % 11 == 0 end})\n"
    "local ids = input.integers('ids', {sample = function(t) return t // 19 end})\n"
    "local n, doc, draw = input.scalar('n'), input.segments('doc', {sample = {3, 20, 20, 47, 90}}), random.draw\n"
    "local blocks = input.blocks('blocks', {query_block = 3, key_block = 8, entries = 3, per = 'kv_head'})\n"
    "local tokens = input.tokens('tokens', {entries = 6, per = 'head', causal = false})\n"
    "local steps, layout = {1, 3, 2}, {{true, false, true}, {false, true, false}}\n"
    "local function near(a, b, radius) return math.abs(a - b) <= radius end\n"
    "local function any(last, holds) for i = 0, last do if holds(i) then return true end end return false end\n";

typedef struct {
    FILE *out;
    int seed, draws;
} writer;

static int draw(writer *w, int count) { return (int)(lc_random_hash(w->seed, 100 + w->draws++) % count); }

static void write_condition(writer *w, int depth) {
    if (depth == 0) {
        int a = 2 + draw(w, 5), b = 7 + draw(w, 16), c = draw(w, 2);
        for (const char *at = atoms[draw(w, LC_COUNT(atoms))]; *at; at++)
            fprintf(w->out, *at >= 'A' && *at <= 'C' ? "%d" : "%c",
                    *at == 'A'   ? a
                    : *at == 'B' ? b
                    : *at == 'C' ? c
                                 : *at);
        return;
    }
    for (int i = 0, count = 1 + draw(w, depth == 2 ? 4 : 2); i < count; i++) {
        fprintf(w->out, "%s%s(", i == 0 ? "" : depth == 2 ? " or " : " and ", draw(w, 16) ? "" : "not ");
        write_condition(w, depth - 1);
        fputc(')', w->out);
    }
}

char *lc_test_random_union(int seed) {
    char *text;
    size_t bytes;
    writer w = {open_memstream(&text, &bytes), seed};
    fprintf(w.out, "%sreturn function(q, k, head, info) return ", PRELUDE);
    for (int summand = 0, count = seed % 5 ? 1 : 2; summand < count; summand++) {
        fputs(summand ? " + ((" : "((", w.out);
        write_condition(&w, 2 - summand);
        fputs(draw(&w, 3) ? ")" : ") and k <= q", w.out);
        fprintf(w.out, count > 1 ? " and %d or 0)" : ")", 1 + draw(&w, 3));
    }
    fputs(" end", w.out);
    fclose(w.out);
    return text;
}
