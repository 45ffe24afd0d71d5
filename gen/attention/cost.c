/* The cost model. It ranks variants for the tuner, and picks one when nothing has been measured.
 *
 * The Hopper constants reproduce the prototype of that kernel on an H200: 1.78 us for a tile of 128 x 128 at head size
 * 128 and 1.15 us at 64, and 1.1 to 1.5 us more for each item. The other constants are estimates. */
#include <math.h>

#include "gen/attention/attention.h"

static const double LOADED_LATENCY_US = 1.6;
static const double SOFTMAX_FLOPS = 210;  /* what one score's softmax costs beside the products, on Hopper */
static const double TILE_KEYS = 20;       /* a tile's fixed cost, in keys */
static const double TEST_FLOPS = 400;     /* one atom on one element */
static const double HALVING_US = 0.05;    /* a fifth of a round in which a warp classes 32 runs of tiles */
static const double ATOMIC_FLOPS = 40;    /* what sending one byte of atomic sums keeps from the tensor cores */
static const double L2_TO_MEMORY = 1.4;   /* the ratio of their bandwidths on an H200, where it is least */
static const double ATOMIC_TO_READ = 1.8; /* what adding a byte costs L2, beside reading one */
static const double LEAST_L2_BYTES_PER_US = 2.2e4; /* for each multiprocessor */

static bool gathers(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts) {
    for (int part = 0; part < facts->part_count; part++)
        if (!lc_part_takes_tma(&step->job.problem, facts, part))
            return true;
    return !KNOB(TMA);
}

/* Operations in a microsecond on one multiprocessor, softmax included. */
static double rate(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts, const lc_resources *r) {
    const lc_target *target = step->job.target;
    double peak = target->flops * 1.4e-6 / target->sm_count;
    if (KNOB(TEMPLATE) == LC_HOPPER) {
        /* More warpgroups hide more of the softmax, and a narrow wgmma waits for its operands. */
        static const double by_groups[] = {0, 0.6, 1, 1.04, 1.04};
        double narrow = KNOB(KEYS) <= 64 ? 0.95 : 1, short_tile = KNOB(ROWS) == 64 ? 0.92 : 1;
        /* From a head size of 128 on, two hide all of it, and a third only narrows the tile. */
        int groups = (r->threads / 128 - 1) * r->blocks_per_sm;
        groups = groups > 2 && step->job.problem.dim >= 128 ? 2 : groups;
        return peak * by_groups[groups] * narrow * short_tile * (gathers(step, knobs, facts) ? 0.9 : 1);
    }
    /* mma.sync reaches a part of the newer tensor cores' rate, and reads its operands again for each warp. */
    double reach = target->arch == 90 ? 0.6 : target->arch / 10 == 10 ? 0.3 : 1;
    double warps = KNOB(WARPS) * r->blocks_per_sm, reuse = KNOB(ROWS) > 16 * KNOB(WARPS) ? 1 : 0.88;
    return peak * reach * reuse * warps / (warps + 2) * (KNOB(ROWS) >= 128 ? 1.1 : KNOB(ROWS) == 64 ? 1 : 0.8);
}

/* Small preferences among settings that the rest of the model cannot tell apart. */
static double preference(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts,
                         const lc_resources *r) {
    double factor = 1 + 0.004 * (KNOB(NEAR_HEADS) > 1) + 0.002 * KNOB(STAGES) + 0.001 * KNOB(Q_STAGES);
    factor += r->spare_registers < 8 ? 0.03 : 0; /* it may spill */
    if (KNOB(TEMPLATE) != LC_HOPPER)
        return factor;
    /* The least that the producer gets by with. Fewer than 40 give two consumers no more. */
    bool is_light = facts->row_values <= 4 && step->last && !KNOB(SPLIT);
    int wanted = facts->row_values > 16 ? 56 : is_light && KNOB(ROWS) > 128 ? 32 : 40, given = KNOB(LOADER_REGISTERS);
    return factor + (given < wanted ? 0.05 : 0.0004 * (given - wanted)) + 0.003 * !KNOB(TURNS);
}

double lc_estimate_us(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts,
                      const lc_resources *resources, const lc_census *census) {
    const lacuna_problem *p = &step->job.problem;
    const lc_target *target = step->job.target;
    bool hopper = KNOB(TEMPLATE) == LC_HOPPER;
    lc_work work = step->model->work(step, knobs);
    double sms = target->sm_count, rows = KNOB(ROWS), keys = KNOB(KEYS), tiles = census->tiles;
    double whole_items = fmax(step->last ? census->items : census->live_items, 1);
    double splits = fmax(fmin(floor(sms * KNOB(SPLIT) / fmax(census->items, 1)), census->longest_item_tiles), 1);
    double items = whole_items * splits, tiles_in_item = fmax(tiles / items, 1);

    /* Arithmetic, in microseconds of one multiprocessor. */
    double per_us = rate(step, knobs, facts, resources), softmax = SOFTMAX_FLOPS * (hopper ? 1 : 0.5);
    double masking = KNOB(SKIP_MASKED) ? (p->dim <= 64 ? 0.2 : 0.32) : 0.3;
    /* Skipping puts the exponentials of every tile in branches, where they overlap no product of the same warp. */
    double branching = KNOB(SKIP_MASKED) ? 1.05 : 1;
    double tile_flops = tiles * rows * (keys + TILE_KEYS) * (work.pair_flops + softmax * branching) +
                        census->masked_tiles * rows * keys * softmax * masking + census->tested_elements * TEST_FLOPS +
                        census->loaded_keys * work.added_bytes * ATOMIC_FLOPS;
    double item_us = rows * (work.result_floats + 112) * 320 / per_us + 0.1;
    /* With too few query buffers the next item's queries arrive late, unless another block fills the gap. */
    bool waits = KNOB(Q_STAGES) <= 1 || (KNOB(Q_STAGES) == 2 && tiles_in_item < 2.5);
    item_us += waits ? 2 * LC_MEMORY_LATENCY_US / (resources->blocks_per_sm * resources->blocks_per_sm) : 0;
    /* With one buffer the forward kernel also drains its pipeline, for about half a tile. */
    bool drains = hopper && KNOB(Q_STAGES) == 1 && step->model == &lc_forward_model;
    item_us += drains ? tile_flops / fmax(tiles, 1) / per_us / 2 : 0;
    double busy_us = tile_flops / per_us + items * item_us + (census->items - whole_items) * 0.5 +
                     census->halvings * HALVING_US / resources->blocks_per_sm;

    /* Memory. Each key comes from memory once, and from L2 for every tile that holds it. */
    double loaded = census->loaded_keys * work.column_bytes, added = census->loaded_keys * work.added_bytes;
    double live_rows = fmin(whole_items * rows, work.rows);
    double traffic = live_rows * (work.row_bytes + (splits > 1 ? splits * work.result_floats * 8 : 0));
    double distinct = fmin(loaded + 2 * added, work.columns * (work.column_bytes + 2 * work.added_bytes));
    double bandwidth = target->bytes_per_second * 1e-6,
           l2 = fmax(bandwidth * L2_TO_MEMORY, LEAST_L2_BYTES_PER_US * sms);
    double resident = fmin(items, sms * resources->blocks_per_sm);
    double in_flight = resident * (KNOB(STAGES) - (hopper ? 0.5 : 1)) * loaded / fmax(tiles, 1);
    double memory_us = fmax((distinct + traffic) / bandwidth, (loaded + traffic + added * ATOMIC_TO_READ) / l2);
    memory_us = fmax(memory_us, (distinct * LOADED_LATENCY_US + fmax(loaded - distinct, 0) * LC_MEMORY_LATENCY_US) /
                                    fmax(in_flight, 1));

    /* Few items leave multiprocessors idle, in the last round or behind the longest item. */
    double rounds = ceil(items / sms), even_us = busy_us / items * (rounds > 8 ? items / sms + 0.5 : rounds);
    double longest_us = census->longest_item_tiles / splits * tile_flops / fmax(tiles, 1) / per_us;
    /* An item far longer than the others, such as a global token's, may be among the last to start. */
    double compute_us = fmax(even_us, longest_us) + fmax(longest_us - 3 * busy_us / items, 0) / 2;
    double fixed_us =
        LC_LAUNCH_US * (1 + (KNOB(SPLIT) > 0) + 0.6 * hopper) + 2 * LC_MEMORY_LATENCY_US + work.other_bytes / bandwidth;
    /* The two overlap, though never fully. */
    return (fmax(compute_us, memory_us) + 0.1 * fmin(compute_us, memory_us) + fixed_us) *
           preference(step, knobs, facts, resources);
}
