/* Divergence, calls, memory spaces, collectives, atomics and the timing of copies. */
#include "tests/sim/tests/harness.h"

static CUmodule module;
static int *in, *out;

static void set_up(void) {
    open_simulator("sm_100");
    module = load("#include \"threads.cu\"", "sm_100");
    in = device_memory(64 * sizeof *in);
    out = device_memory(64 * 12 * sizeof *out);
    for (int i = 0; i < 64; i++)
        in[i] = i + 1;
}

TestSuite(threads, .init = set_up);

Test(threads, reach_every_memory_space_through_a_call) {
    OK(run(function_in(module, "spaces"), 1, 64, out, in, NULL));
    for (int t = 0; t < 64; t++) {
        int n = t % 8;
        cr_assert_eq(out[t], 100 + n + 5 + n * (n + 1) + ((int[]){3, -1, 4, 0, 0})[t % 5], "thread %d", t);
    }
}

Test(threads, exchange_values) {
    OK(run(function_in(module, "collectives"), 1, 64, out, NULL, NULL));
    for (unsigned t = 0; t < 64; t++) {
        unsigned lane = t % 32;
        const unsigned expected[] = {t % 8 < 3 ? t : t - 3,
                                     lane < 27 ? t + 5 : t,
                                     t / 16 * 16 + 2,
                                     0x49249249,
                                     15u << lane / 4 * 4,
                                     lane < 16 ? 120 : 376,
                                     40,
                                     0xaaaaaaaa,
                                     lane == 0,
                                     t % 2 ? 7 : 5};
        for (int i = 0; i < 10; i++)
            cr_assert_eq((unsigned)out[t * 12 + i], expected[i], "thread %u, result %d: %#x", t, i, out[t * 12 + i]);
    }
}

Test(threads, run_in_an_order_that_the_seed_decides) {
    enum { BLOCKS = 6, WARPS = 2 * BLOCKS };
    int orders[3][1 + WARPS];
    float *sums = device_memory(16);
    for (int i = 0; i < 3; i++) {
        setenv("LACUNA_SIM_SEED", i == 1 ? "7" : "8", 1);
        out[0] = 0;
        memset(sums, 0, 16);
        OK(run(function_in(module, "atomics"), BLOCKS, 64, out, sums, NULL));
        memcpy(orders[i], out, sizeof orders[i]);
        cr_assert(out[0] == WARPS && sums[0] == 384 && sums[1] == 192 && sums[2] == -37 * 384 && sums[3] == 15 * 64);
    }
    cr_assert_arr_eq(orders[0], orders[2], sizeof orders[0]);
    cr_assert_arr_neq(orders[0], orders[1], sizeof orders[0]);
}

Test(threads, see_a_copy_only_after_its_wait) {
    enum { POISON = -1 };
    OK(run(function_in(module, "late_copies"), 1, 1, out, in, NULL));
    const int expected[] = {POISON, POISON, 2, 0, POISON, 1};
    cr_assert_arr_eq(out, expected, sizeof expected);
}
