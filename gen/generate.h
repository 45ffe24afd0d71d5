/* From a problem to CUDA: the variants that can serve it, ranked by the cost model, and the text of each. No GPU. */
#ifndef LC_GENERATE_H
#define LC_GENERATE_H

#include "gen/program/operation.h"

/* Checks the problem against the operation, and fills in its defaults. */
lacuna_status lc_job_for(const lc_pattern *pattern, const lacuna_problem *problem, const lc_target *target, lc_job *out,
                         lacuna_error *err);

/* The lowerings worth timing, best first, as an stb_ds array. `pattern` is NULL for an operation that takes none. */
lacuna_status lc_list_choices(const lc_pattern *pattern, const lacuna_problem *problem, const lc_target *target,
                              lc_choices **out, lacuna_error *err);
lacuna_status lc_generate(const lc_pattern *pattern, const lacuna_problem *problem, const lc_target *target,
                          const lc_variant *variant, lc_program **out, lacuna_error *err);
void lc_program_free(lc_program *program); /* Accepts NULL. */

/* The operations and the bytes of memory traffic that the problem cannot do without, at its typical sizes. */
lacuna_status lc_least_work(const lc_pattern *pattern, const lacuna_problem *problem, double *flops, double *bytes,
                            lacuna_error *err);

#endif
