/* Which keys a pattern can still see, however its sequence goes on. */
#ifndef LC_RETENTION_H
#define LC_RETENTION_H

#include "gen/lua/pattern.h"

/* The tightest retention that the normaliser can prove for every head, length and input. */
lacuna_retention lc_retention_of(const lc_pattern *pattern);

#endif
