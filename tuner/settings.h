/* Which settings of a pass the tuner tries. Both functions add to an stb_ds array, and never add a setting twice. */
#ifndef LC_SETTINGS_H
#define LC_SETTINGS_H

#include "gen/program/variant.h"

/* Fills `picked` up to `wanted`: half by rank, then the best with each knob value that is still untried, in case the
 * cost model is wrong about that knob, and then by rank again. */
void lc_pick_by_rank(const lc_candidate *ranked, int wanted, lc_knobs **picked);

/* Adds the settings that differ from `leader` in one knob, which has the next value up or down among the ranked
 * settings of its template. They need not fit. */
void lc_pick_neighbours(const lc_candidate *ranked, lc_knobs leader, lc_knobs **picked);

#endif
