/* Patterns for striped shards.
 *
 * A kernel holds consecutive positions, and a striped shard holds every P-th token. So the pattern is restated on the
 * shards' row numbers: number i stands for the token P * i + phase. Both phases come from one more input, a scalar, so
 * one kernel serves every pair of ranks. Lengths, and the pattern's own inputs, stay those of the whole sequence. */
#ifndef LC_STRIPES_H
#define LC_STRIPES_H

#include "gen/lua/pattern.h"

#define LC_STRIPES_SETTING "ring.stripes"

/* The value of that input. */
static inline int32_t lc_stripe_of(int stripes, int query_phase, int key_phase) {
    return query_phase * stripes + key_phase;
}

/* Restates the pattern's trees in its graph, and adds the input there. */
lacuna_status lc_stripe_trees(lc_pattern *pattern, int stripes, lacuna_error *err);

/* If the pattern's parameters hold the setting, does that and tells its interpreter. */
lacuna_status lc_apply_stripes_setting(lc_pattern *pattern, lacuna_error *err);

/* Turns the positions that a script is asked about into tokens. Returns false if either lies past the end. */
bool lc_unstripe(const lc_script *script, int64_t *q, int64_t *k);

#endif
