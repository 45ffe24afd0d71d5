/* Whether a setting of the knobs fits a pass and a GPU, and what it takes of that GPU. */
#include <sys/param.h>

#include "gen/attention/attention.h"

enum {
    REGISTERS_PER_SM = 65536,
    /* Registers beyond the accumulators and the weights, as ptxas reports them for the shipped patterns. */
    HOPPER_OTHER_REGISTERS = 28,
    PORTABLE_OTHER_REGISTERS = 84,
};

lc_tile_shape lc_shape_of(const lc_knobs *knobs) { return (lc_tile_shape){KNOB(ROWS) / KNOB(PACK), KNOB(KEYS)}; }

int lc_swizzle_bytes(int row_bytes) { return MIN(row_bytes & -row_bytes, 128); }

/* A box has whole groups of the swizzle's 8 rows. A map's stride must stay below 2^40 bytes. */
bool lc_part_takes_tma(const lacuna_problem *problem, const lc_pass_facts *facts, int part) {
    return !problem->page_size && !(problem->options & LACUNA_ROLLING_CACHE) && facts->parts[part].run % 8 == 0 &&
           facts->parts[part].stride <= 1 << 16;
}

const char *lc_why_shape_unfit(const lc_step *step, const lc_knobs *knobs, lc_pass_facts *facts) {
    const lacuna_problem *problem = &step->job.problem;
    if (!KNOB(TEMPLATE) || !KNOB(ROWS) || !KNOB(KEYS) || !KNOB(PACK))
        return "template, rows, keys and pack must be set";
    if (problem->heads / problem->kv_heads % KNOB(PACK) || KNOB(PACK) > KNOB(ROWS))
        return "pack must divide the query heads of a group, and fit in the rows";
    if (step->model->transposed && KNOB(PACK) > 1)
        return "a tile of keys holds one head";
    if (KNOB(TEMPLATE) == LC_HOPPER && step->job.target->arch != 90)
        return "the Hopper template runs on sm_90 only";
    if (KNOB(TEMPLATE) == LC_HOPPER && (KNOB(ROWS) % 64 || problem->options & LACUNA_FP8_CACHE))
        return "the Hopper template takes rows by 64, and a 16-bit cache";
    if (KNOB(TEMPLATE) == LC_PORTABLE && KNOB(ROWS) > 128)
        return "the portable template takes at most 128 rows";
    if (!lc_pass_fits(step->pass, lc_shape_of(knobs), facts))
        return "the pass's views have no tile of that shape";
    if (facts->views_depend_on_head && KNOB(PACK) > 1)
        return "heads with different views cannot share a tile";
    return NULL;
}

int lc_row_table_bytes(const lc_knobs *knobs, const lc_pass_facts *facts) {
    int walkers = KNOB(TEMPLATE) == LC_HOPPER ? 1 : KNOB(WARPS);
    return 80 + KNOB(ROWS) * 4 + (walkers * 8 + KNOB(ROWS) * 4) * facts->row_values;
}

const char *lc_fit_hopper_block(const lc_step *step, const lc_knobs *knobs, int registers, int sum_columns,
                                lc_resources *r) {
    int groups = KNOB(ROWS) / 64 * (KNOB(ROLES) ? 2 : 1);
    if (!KNOB(Q_STAGES) || !KNOB(LOADER_REGISTERS) || KNOB(WARPS))
        return "the Hopper template needs q_stages and loader_registers, and takes no warps";
    if (KNOB(TURNS) && groups == 1)
        return "one warpgroup has none to take turns with";
    if (groups > 3)
        return "a block has at most three warpgroups that multiply";
    r->threads = 128 * (groups + 1);
    r->blocks_per_sm = MIN(lc_blocks_in_shared_memory(step->job.target, r->shared_bytes), groups == 1 ? 2 : 1);
    /* setmaxnreg deals out what the block got at its launch. With one consumer that is half a multiprocessor's. */
    int at_launch = REGISTERS_PER_SM / (groups == 1 ? 512 : r->threads) / 8 * 8;
    /* ptxas refuses a wgmma whose operands would not fit in those, whatever setmaxnreg adds later. */
    if (MAX(sum_columns, KNOB(KEYS)) / 2 + HOPPER_OTHER_REGISTERS > at_launch)
        return "one product does not fit in the registers that a thread starts with";
    r->consumer_registers = (at_launch * (groups + 1) - KNOB(LOADER_REGISTERS)) / groups / 8 * 8;
    r->spare_registers = r->consumer_registers - registers - HOPPER_OTHER_REGISTERS;
    return NULL;
}

lc_warp_shares lc_share_tile(const lc_knobs *knobs) {
    int warps = KNOB(WARPS) / (KNOB(ROLES) ? 2 : 1), row_warps = MIN(KNOB(ROWS) / 16, warps);
    if (warps == 0)
        return (lc_warp_shares){0};
    int key_warps = warps / row_warps, strips = KNOB(ROWS) / 16 / row_warps;
    if (KNOB(KEYS) % (16 * key_warps) || strips > 2)
        return (lc_warp_shares){0};
    return (lc_warp_shares){row_warps, key_warps, strips, KNOB(KEYS) / key_warps};
}

const char *lc_fit_portable_block(const lc_step *step, const lc_knobs *knobs, int registers, lc_resources *r) {
    if (!KNOB(WARPS) || KNOB(Q_STAGES) || KNOB(TMA) || KNOB(TURNS) || KNOB(LOADER_REGISTERS) || KNOB(FIXED_ORDER) ||
        KNOB(HELD_QUERIES))
        return "the portable template needs warps, and takes none of the Hopper template's own knobs";
    if (!lc_share_tile(knobs).strips)
        return "each warp takes keys by 16, and at most 32 rows";
    r->threads = 32 * KNOB(WARPS);
    int needed = registers + PORTABLE_OTHER_REGISTERS;
    int in_registers = MAX(REGISTERS_PER_SM / (r->threads * roundup(needed, 8)), 1);
    r->blocks_per_sm = MIN(lc_blocks_in_shared_memory(step->job.target, r->shared_bytes), in_registers);
    r->spare_registers = MIN(REGISTERS_PER_SM / (r->threads * MAX(r->blocks_per_sm, 1)) / 8 * 8, 255) - needed;
    return NULL;
}

const char *lc_why_unfit(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts,
                         lc_resources *resources) {
    *resources = (lc_resources){0};
    if (!KNOB(STAGES) || !KNOB(NEAR_HEADS))
        return "stages and near_heads must be set";
    if (KNOB(SPLIT) && step->job.problem.options & LACUNA_PINNED)
        return "a pinned plan does not split its keys";
    if (KNOB(SKIP_MASKED) && step->job.problem.options & LACUNA_DROPOUT)
        return "skip_masked does not go with dropout";
    if ((KNOB(HEAD_LOOP) || KNOB(ROLES)) && !step->model->transposed)
        return "head_loop and roles are for passes over tiles of keys";
    const char *reason = step->model->fit[KNOB(TEMPLATE)](step, knobs, facts, resources);
    if (reason)
        return reason;
    if (resources->blocks_per_sm == 0)
        return "the tiles do not fit in shared memory";
    return resources->spare_registers < 0 ? "the accumulators do not fit in registers" : NULL;
}
