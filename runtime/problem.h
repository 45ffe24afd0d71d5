/* Problems in normal form, and their keys in the database. */
#ifndef LC_PROBLEM_H
#define LC_PROBLEM_H

#include "common/words.h"
#include "runtime/manifest.h"

bool lc_takes_pattern(lacuna_operation operation);

/* Fills in a problem's defaults, and checks it. */
lacuna_status lc_problem_complete(lacuna_problem *problem, lacuna_error *err);

/* Problems of one family differ only in their typical sizes, so that any kernel of one is right for all. */
lc_hash lc_problem_family(const lacuna_problem *problem, const char *pattern_hash);
lc_hash lc_problem_id(const lacuna_problem *problem, const char *pattern_hash);

/* The sizes of a call that is as large as the problem's typical one. */
void lc_typical_sizes(const lacuna_problem *problem, int sm_count, int64_t sizes[LC_SIZE_COUNT]);

/* Whether the manifest's preconditions hold at the problem's typical sizes, and its kernels fit the GPU. */
lacuna_status lc_check_fit(const lc_manifest *manifest, const lacuna_problem *problem, const lacuna_device_info *gpu,
                           lacuna_error *err);

#endif
