/* The preparation kernels on the device, at sizes that reach their later rounds and levels. */
#include "runtime/plan.h"
#include "tests/backward/cases.h"

static void check_with(kernel_case *c, const char *kernel) {
    bool found = false;
    for (int i = 0; i < c->plan->manifest.launch_count; i++)
        found |= strncmp(c->plan->manifest.launches[i].entry, kernel, strlen(kernel)) == 0;
    cr_assert(found, "the plan has no kernel %s", kernel);
    check(c);
}

/* Makes the two sequences of a batch one packed tensor of keys, cut at `split`. */
static void pack_keys(kernel_case *c, int split) {
    c->call->keys.offsets = INTEGERS(c, 0, split, c->call->keys.capacity);
    refill(c);
}

Test(prepared, summaries_at_every_level) {
    kernel_case c;
    open_case(&c, LC_PORTABLE,
              "local ids = input.integers('ids', {sample = function(t) return t < 300 and 9 or t // 16000 end})\n"
              "return function(q, k) return ids[q] == ids[k] and (k < 400 or q - k < 100) or ids[k] == -1 end",
              NULL, (lacuna_problem){.dim = 32, .batch = 2, .q_len = 2, .k_len = 150001});
    check_with(&c, "summarise");
    pack_keys(&c, 4097);
    check(&c);
    close_case(&c);
}

Test(prepared, compactions_of_several_rounds) {
    kernel_case c;
    open_case(
        &c, LC_PORTABLE,
        "local global = input.flags('global', {sample = function(t) return t % 1009 == 0 or t % 16384 > 16300 end})\n"
        "return function(q, k) return k <= q and (q - k < 8 or global[k]) end",
        NULL, (lacuna_problem){.dim = 32, .batch = 2, .q_len = 3, .k_len = 32768});
    check_with(&c, "compact");
    pack_keys(&c, 16385);
    check(&c);
    close_case(&c);
}

Test(prepared, long_lists_with_repeats_and_wild_entries) {
    static const char script[] = "local entries = param('entries')\n"
                                 "local list = input.tokens('list', {entries = entries, sample = function(row)\n"
                                 "  local all = {2147483647, -2147483648, -1, 1 << 30}\n"
                                 "  for i = 5, entries do all[i] = (i * i + row) % 3001 * 67 - 100 end\n"
                                 "  return all\n"
                                 "end})\n"
                                 "return function(q, k) return q - k > 50 and list:has(q, k) end";
    static const char *const sizes[] = {"entries=2048", "entries=8200"}; /* sorted in shared memory, and in place */
    for (int i = 0; i < 2; i++) {
        kernel_case c;
        open_case(&c, LC_PORTABLE, script, sizes[i], (lacuna_problem){.dim = 32, .q_len = 2, .k_len = 30000});
        check_with(&c, "sort_lists");
        close_case(&c);
    }
}

Test(prepared, an_inverse_list_with_a_key_that_every_query_lists) {
    kernel_case c;
    open_backward(&c, LC_PORTABLE, BY_KEYS,
                  "local list = input.blocks('list', {key_block = 16, entries = 3, per = 'head',\n"
                  "  sample = function(row, head) return {head, row * 7 % 11, row % 2 * 40 - 1} end})\n"
                  "return function(q, k) return list:has(q, k) end",
                  NULL, (lacuna_problem){.dim = 32, .heads = 2, .kv_heads = 1, .q_len = 2100, .k_len = 150});
    check_with(&c, "sort_inverse");
    c.work.problem.batch = 2;
    resize(&c, 70, 90);
    check(&c);
    close_case(&c);
}
