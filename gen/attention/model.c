/* What the forward kernels take of a GPU, and what they do for a row and a column. */
#include <sys/param.h>

#include "gen/attention/attention.h"

static int column_bytes(const lacuna_problem *problem) {
    return (problem->dim + problem->value_dim) * lc_cache_element_bytes(problem);
}

static const char *fit_hopper(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts, lc_resources *r) {
    const lacuna_problem *problem = &step->job.problem;
    if (KNOB(STAGES) * KNOB(KEYS) * problem->dim * 2 % (8 * lc_swizzle_bytes(problem->value_dim * 2)))
        return "the values' tiles would not start on a period of their swizzle";
    r->tables = KNOB(Q_STAGES) > 2 ? KNOB(Q_STAGES) + 1 : 2;
    r->shared_bytes = KNOB(Q_STAGES) * (KNOB(ROWS) * problem->dim * 2 + 16) +
                      r->tables * (lc_row_table_bytes(knobs, facts) + 16) +
                      KNOB(STAGES) * (KNOB(KEYS) * column_bytes(problem) + 48) + 16;
    return lc_fit_hopper_block(step, knobs,
                               problem->value_dim / 2 + KNOB(KEYS) * 3 / 4 + KNOB(HELD_QUERIES) * problem->dim / 4,
                               problem->value_dim, r);
}

static const char *fit_portable(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts,
                                lc_resources *r) {
    const lacuna_problem *problem = &step->job.problem;
    lc_warp_shares shares = lc_share_tile(knobs);
    int handover_bytes = MAX(KNOB(WARPS) - shares.row_warps, 1) * (problem->value_dim / 2 + 4) * 128;
    r->shared_bytes = KNOB(ROWS) * problem->dim * 2 +
                      MAX(KNOB(STAGES) * KNOB(KEYS) * column_bytes(problem), handover_bytes) + KNOB(STAGES) * 20 +
                      lc_row_table_bytes(knobs, facts) + 16;
    return lc_fit_portable_block(step, knobs, shares.strips * (problem->value_dim + shares.warp_keys) / 2, r);
}

static lc_work work(const lc_step *step, const lc_knobs *knobs) {
    (void)knobs;
    const lacuna_problem *p = &step->job.problem;
    return (lc_work){.pair_flops = 2 * (p->dim + p->value_dim),
                     .rows = (double)p->batch * p->q_len * p->heads,
                     .columns = (double)p->batch * p->k_len * p->kv_heads,
                     .row_bytes = p->dim * 2 + p->value_dim * lc_out_element_bytes(p) * (step->first ? 1 : 2),
                     .column_bytes = column_bytes(p),
                     .result_floats = p->value_dim};
}

static const lc_knob_id hopper_knobs[] = {
    LC_KNOB_STAGES,     LC_KNOB_Q_STAGES,         LC_KNOB_TMA,  LC_KNOB_SPLIT, LC_KNOB_TURNS, LC_KNOB_SKIP_MASKED,
    LC_KNOB_NEAR_HEADS, LC_KNOB_LOADER_REGISTERS, LC_KNOB_COUNT};
static const lc_knob_id portable_knobs[] = {LC_KNOB_WARPS,       LC_KNOB_STAGES,     LC_KNOB_SPLIT,
                                            LC_KNOB_SKIP_MASKED, LC_KNOB_NEAR_HEADS, LC_KNOB_COUNT};

static const lc_knob_id hopper_switches[] = {LC_KNOB_FIXED_ORDER, LC_KNOB_POLYNOMIAL, LC_KNOB_HELD_QUERIES,
                                             LC_KNOB_COUNT};
static const lc_knob_id portable_switches[] = {LC_KNOB_POLYNOMIAL, LC_KNOB_COUNT};

const lc_model lc_forward_model = {.knobs = {[LC_HOPPER] = hopper_knobs, [LC_PORTABLE] = portable_knobs},
                                   .switches = {[LC_HOPPER] = hopper_switches, [LC_PORTABLE] = portable_switches},
                                   .fit = {[LC_HOPPER] = fit_hopper, [LC_PORTABLE] = fit_portable},
                                   .work = work};
