/* Whether a setting of the knobs fits a pass and a GPU, and what it takes of that GPU. */
#include <sys/param.h>

#include "gen/attention/attention.h"

#define KNOB(name) (knobs->values[LC_KNOB_##name])

enum {
    REGISTERS_PER_SM = 65536,
    RESERVED_SHARED_BYTES = 1024, /* what the driver keeps of each block */
    /* Registers beyond the accumulators and the weights, as ptxas reports them for the shipped patterns. */
    HOPPER_OTHER_REGISTERS = 32,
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

/* An upper bound on the size of a RowTable, which the templates assert. */
static int row_table_bytes(int rows, int walkers, const lc_pass_facts *facts) {
    return 96 + rows * 4 + (walkers * 8 + rows * 4) * facts->row_values;
}

static int cache_tile_bytes(const lacuna_problem *problem, const lc_knobs *knobs) {
    return KNOB(KEYS) * (problem->dim + problem->value_dim) * lc_cache_element_bytes(problem);
}

static int blocks_in_shared_memory(const lc_target *target, int shared_bytes) {
    return shared_bytes > target->shared_bytes_per_block
               ? 0
               : target->shared_bytes_per_sm / (shared_bytes + RESERVED_SHARED_BYTES);
}

static const char *fit_hopper(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts, lc_resources *r) {
    const lacuna_problem *problem = &step->job.problem;
    int groups = KNOB(ROWS) / 64;
    if (!KNOB(Q_STAGES) || !KNOB(LOADER_REGISTERS) || KNOB(WARPS))
        return "the Hopper template needs q_stages and loader_registers, and takes no warps";
    if (KNOB(TURNS) && groups == 1)
        return "one warpgroup has none to take turns with";
    r->threads = 128 * (groups + 1);
    r->shared_bytes = KNOB(Q_STAGES) * (KNOB(ROWS) * problem->dim * 2 + row_table_bytes(KNOB(ROWS), 4, facts) + 24) +
                      KNOB(STAGES) * (cache_tile_bytes(problem, knobs) + 48) + 16;
    r->blocks_per_sm = MIN(blocks_in_shared_memory(step->job.target, r->shared_bytes), groups == 1 ? 2 : 1);
    /* setmaxnreg deals out what the block got at its launch. With one consumer that is half a multiprocessor's. */
    int at_launch = REGISTERS_PER_SM / (groups == 1 ? 512 : r->threads) / 8 * 8;
    r->consumer_registers = (at_launch * (groups + 1) - KNOB(LOADER_REGISTERS)) / groups / 8 * 8;
    r->spare_registers = r->consumer_registers - problem->value_dim / 2 - KNOB(KEYS) * 3 / 4 - HOPPER_OTHER_REGISTERS;
    return NULL;
}

static const char *fit_portable(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts,
                                lc_resources *r) {
    const lacuna_problem *problem = &step->job.problem;
    if (!KNOB(WARPS) || KNOB(Q_STAGES) || KNOB(TMA) || KNOB(TURNS) || KNOB(LOADER_REGISTERS))
        return "the portable template needs warps, and takes no q_stages, tma, turns or loader_registers";
    int row_warps = MIN(KNOB(ROWS) / 16, KNOB(WARPS)), key_warps = KNOB(WARPS) / row_warps;
    int strips = KNOB(ROWS) / 16 / row_warps, warp_keys = KNOB(KEYS) / key_warps;
    if (KNOB(KEYS) % (16 * key_warps) || strips > 2)
        return "each warp takes keys by 16, and at most 32 rows";
    int handover_bytes = MAX(KNOB(WARPS) - row_warps, 1) * (problem->value_dim / 2 + 4) * 128;
    r->threads = 32 * KNOB(WARPS);
    r->shared_bytes = KNOB(ROWS) * problem->dim * 2 +
                      MAX(KNOB(STAGES) * cache_tile_bytes(problem, knobs), handover_bytes) + KNOB(STAGES) * 20 +
                      row_table_bytes(KNOB(ROWS), KNOB(WARPS), facts) + 16;
    int needed = strips * (problem->value_dim + warp_keys) / 2 + PORTABLE_OTHER_REGISTERS;
    int in_registers = MAX(REGISTERS_PER_SM / (r->threads * roundup(needed, 8)), 1);
    r->blocks_per_sm = MIN(blocks_in_shared_memory(step->job.target, r->shared_bytes), in_registers);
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
    const char *reason = (KNOB(TEMPLATE) == LC_HOPPER ? fit_hopper : fit_portable)(step, knobs, facts, resources);
    if (reason)
        return reason;
    if (resources->blocks_per_sm == 0)
        return "the tiles do not fit in shared memory";
    return resources->spare_registers < 0 ? "the accumulators do not fit in registers" : NULL;
}
