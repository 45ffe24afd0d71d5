/* Picking settings from the cost model's ranking, and around a measured leader. */
#include "tuner/settings.h"

#include <stb_ds.h>
#include <string.h>

static bool brings_new_value(const lc_knobs *picked, const lc_knobs *knobs) {
    for (int knob = 0; knob < LC_KNOB_COUNT; knob++) {
        int i = 0;
        while (i < arrlen(picked) && picked[i].values[knob] != knobs->values[knob])
            i++;
        if (i == arrlen(picked))
            return true;
    }
    return false;
}

static bool is_picked(const lc_knobs *picked, const lc_knobs *knobs) {
    for (int i = 0; i < arrlen(picked); i++) {
        if (!memcmp(&picked[i], knobs, sizeof *knobs))
            return true;
    }
    return false;
}

void lc_pick_by_rank(const lc_candidate *ranked, int wanted, lc_knobs **picked) {
    for (int sweep = 0; sweep < 3; sweep++) {
        int limit = sweep == 0 ? (wanted + 1) / 2 : wanted;
        for (int i = 0; i < arrlen(ranked) && arrlen(*picked) < limit; i++) {
            if (sweep == 1 ? brings_new_value(*picked, &ranked[i].knobs) : !is_picked(*picked, &ranked[i].knobs))
                arrput(*picked, ranked[i].knobs);
        }
    }
}

/* `direction` is 1 or -1. With no such value, it is the leader's own. */
static int16_t next_value(const lc_candidate *ranked, const lc_knobs *leader, int knob, int direction) {
    int16_t own = leader->values[knob], next = own;
    for (int i = 0; i < arrlen(ranked); i++) {
        int16_t value = ranked[i].knobs.values[knob];
        if (KNOB_OF(&ranked[i], TEMPLATE) == leader->values[LC_KNOB_TEMPLATE] && (value - own) * direction > 0 &&
            (next == own || (next - value) * direction > 0))
            next = value;
    }
    return next;
}

/* From the table's end, because the ranking has already varied the tile's shape. */
void lc_pick_neighbours(const lc_candidate *ranked, lc_knobs leader, lc_knobs **picked) {
    for (int direction = 1; direction >= -1; direction -= 2) {
        for (int knob = LC_KNOB_COUNT - 1; knob >= 0; knob--) {
            lc_knobs neighbour = leader;
            neighbour.values[knob] = next_value(ranked, &leader, knob, direction);
            if (!is_picked(*picked, &neighbour))
                arrput(*picked, neighbour);
        }
    }
}
