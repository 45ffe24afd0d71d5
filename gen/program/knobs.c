/* The knob table. */
#include "gen/program/knobs.h"

#include "common/error.h"

#define CHOICES(...)                                                                                                   \
    LC_COUNT(((int[]){__VA_ARGS__})), { __VA_ARGS__ }

const lc_knob lc_knob_table[LC_KNOB_COUNT] = {
    [LC_KNOB_TEMPLATE] = {"template", CHOICES(LC_HOPPER, LC_PORTABLE)},
    [LC_KNOB_ROWS] = {"rows", CHOICES(16, 32, 64, 128, 192)},
    [LC_KNOB_KEYS] = {"keys", CHOICES(32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 256)},
    [LC_KNOB_WARPS] = {"warps", CHOICES(2, 4, 8)},
    [LC_KNOB_STAGES] = {"stages", CHOICES(2, 3, 4)},
    [LC_KNOB_Q_STAGES] = {"q_stages", CHOICES(1, 2, 3)},
    [LC_KNOB_PACK] = {"pack", CHOICES(1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 24, 32, 64, 128)},
    [LC_KNOB_TMA] = {"tma", CHOICES(0, 1)},
    [LC_KNOB_SPLIT] = {"split", CHOICES(0, 1, 2, 3, 4, 8)},
    [LC_KNOB_TURNS] = {"turns", CHOICES(0, 1)},
    [LC_KNOB_SKIP_MASKED] = {"skip_masked", CHOICES(0, 1)},
    [LC_KNOB_NEAR_HEADS] = {"near_heads", CHOICES(1, 4)},
    [LC_KNOB_LOADER_REGISTERS] = {"loader_registers", CHOICES(32, 40, 56, 72)},
    [LC_KNOB_CHUNK] = {"chunk", CHOICES(16, 32, 64)},
    [LC_KNOB_SLICE] = {"slice", CHOICES(16, 32, 64, 128, 256)},
    [LC_KNOB_WARP_SLICE] = {"warp_slice", CHOICES(4, 8, 16, 32)},
    [LC_KNOB_HEAD_LOOP] = {"head_loop", CHOICES(0, 1)},
    [LC_KNOB_ROLES] = {"roles", CHOICES(0, 1)},
    [LC_KNOB_FIXED_ORDER] = {"fixed_order", CHOICES(0, 1)},
    [LC_KNOB_POLYNOMIAL] = {"polynomial", CHOICES(0, 1)},
    [LC_KNOB_HELD_QUERIES] = {"held_queries", CHOICES(0, 1)},
};

bool lc_knob_allows(lc_knob_id knob, int value) {
    for (int i = 0; i < lc_knob_table[knob].choice_count; i++)
        if (lc_knob_table[knob].choices[i] == value)
            return true;
    return value == 0;
}

bool lc_knob_combination(const lc_knob_id *list, int number, lc_knobs *knobs) {
    for (; *list != LC_KNOB_COUNT; list++) {
        const lc_knob *knob = &lc_knob_table[*list];
        knobs->values[*list] = (int16_t)knob->choices[number % knob->choice_count];
        number /= knob->choice_count;
    }
    return number == 0;
}
