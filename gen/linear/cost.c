/* The cost model of a recurrence. Its constants are estimates from the instructions of each template, not measurements:
 * they rank variants for the tuner, and pick one when nothing has been measured. */
#include <math.h>

#include "gen/linear/linear.h"

static const double CLOCKS_PER_US = 1600;
static const double SHARED_BYTES_PER_CLOCK = 128, EXPONENTIALS_PER_CLOCK = 16;
static const double MOST_FLOPS_PER_CLOCK = 2400; /* of mma.sync on one multiprocessor */

/* One token of one item, in clocks: how long it keeps a multiprocessor busy, and how long it takes alone on one. */
typedef struct {
    double busy, alone;
} token_cost;

static token_cost cost_of_chunks(const lc_recurrence *r) {
    const lc_target *target = r->job->target;
    double chunk = KNOB_OF(r, CHUNK), features = r->shape.state_columns, warps = r->threads / 32.0;
    double rows = KNOB_OF(r, SLICE) + 16 * r->layer->normalised,
           score_blocks = r->decays_keys ? 5.5 : (chunk / 16 + 1) / 2;
    double flops = 4 * rows * features + 32 * score_blocks * features + rows * (chunk + 16);
    double shared_bytes = warps * (4 * features + chunk) + 16 * rows + 4 * features * (1 + score_blocks);
    double preparing = r->decays_keys ? 30 * features / 32 : 0; /* instructions of a warp, as are the next */
    double instructions = preparing + rows * features / 20 / chunk + flops / 2500 + rows / 6 + 250 * warps / chunk;
    double tensor_clocks = flops / fmin(target->flops * 1e-6 / target->sm_count / CLOCKS_PER_US, MOST_FLOPS_PER_CLOCK);
    double busy = fmax(fmax(tensor_clocks, shared_bytes / SHARED_BYTES_PER_CLOCK), instructions / 4);
    double waiting = 500 + 5 * features * ceil(score_blocks * chunk / 16 / warps);
    double alone = busy * 4 / fmin(warps, 4) + waiting / chunk;
    return (token_cost){busy, fmax(alone, LC_MEMORY_LATENCY_US * CLOCKS_PER_US / chunk / (KNOB_OF(r, STAGES) - 1))};
}

static token_cost cost_of_scan(const lc_recurrence *r) {
    double busy =
        KNOB_OF(r, SLICE) * (r->shape.state_columns + 4) / EXPONENTIALS_PER_CLOCK + r->shape.state_columns / 8.0;
    return (token_cost){busy, 1.4 * busy * 4 / fmin(r->threads / 32.0, 4) + 300.0 / KNOB_OF(r, CHUNK)};
}

static token_cost cost_of_step(const lc_recurrence *r) {
    double busy = KNOB_OF(r, SLICE) * (r->shape.state_columns / 32.0 + r->lanes / 8.0) + r->threads * 0.6;
    return (token_cost){busy, busy + LC_MEMORY_LATENCY_US * CLOCKS_PER_US};
}

/* Items of equal length, each of which first waits for its state. */
static double run_us(const lc_recurrence *r, token_cost cost, double items, double tokens) {
    double on_one_sm = ceil(items / r->job->target->sm_count), rounds = ceil(on_one_sm / r->blocks_per_sm);
    double busy_us = on_one_sm * tokens * cost.busy / CLOCKS_PER_US;
    double alone_us =
        rounds * (tokens * cost.alone / CLOCKS_PER_US + (r->template == LC_ONE_STEP ? 2 : 4) * LC_MEMORY_LATENCY_US);
    return fmax(busy_us, alone_us) + 0.2 * fmin(busy_us, alone_us);
}

/* The two overlap, though never fully. */
static double launch_us(const lc_recurrence *r, double compute_us, double bytes) {
    double memory_us = bytes / r->job->target->bytes_per_second * 1e6;
    return fmax(compute_us, memory_us) + 0.1 * fmin(compute_us, memory_us) + LC_LAUNCH_US;
}

double lc_recurrence_us(const lc_recurrence *r) {
    const lacuna_problem *p = &r->job->problem;
    double flops, bytes, columns = (double)p->batch * p->heads * r->slices;
    lc_recurrence_work(r->layer, p, &flops, &bytes);
    /* The prefill templates move a state in small pieces, and wait for it. */
    bytes += r->template == LC_ONE_STEP ? 0 : 4.0 * r->shape.state_rows * r->shape.state_columns * p->batch * p->heads;
    /* Further slices read q and k again, mostly from the L2 cache. */
    bytes += 0.25 * (r->slices - 1) * p->batch * p->q_len * p->heads * 4.0 * r->shape.state_columns;
    token_cost cost = (r->template == LC_CHUNKS ? cost_of_chunks
                       : r->template == LC_SCAN ? cost_of_scan
                                                : cost_of_step)(r);
    double wanted = floor(KNOB_OF(r, SPLIT) * r->job->target->sm_count / columns);
    double pieces = fmax(fmin(wanted, floor((double)p->q_len / LC_SHORTEST_PIECE)), 1);
    double chunk = r->template == LC_CHUNKS ? KNOB_OF(r, CHUNK) : 1, tokens = ceil(p->q_len / pieces / chunk) * chunk;
    double cut_bytes = 4.0 * r->shape.state_rows * r->shape.state_columns * p->batch * p->heads * (pieces - 1);
    double total_us = launch_us(r, run_us(r, cost, columns * pieces, tokens), bytes + cut_bytes);
    if (KNOB_OF(r, SPLIT)) {
        double share = r->template == LC_SCAN ? 0.9 : 0.45; /* of a piece's work, which its state takes */
        total_us += launch_us(r, run_us(r, cost, columns * (pieces - 1), tokens * share),
                              0.5 * bytes * (1 - 1 / pieces) + cut_bytes);
        total_us += launch_us(r, pieces / 8 * LC_MEMORY_LATENCY_US, 2 * cut_bytes);
    }
    if (r->layer->normalised && r->slices > 1)
        total_us += LC_LAUNCH_US;
    /* Small preferences among settings that the rest of the model cannot tell apart. */
    double few_blocks = r->template == LC_ONE_STEP ? 0.1 / r->blocks_per_sm : 0; /* loads and stores then take turns */
    return total_us * (1 + few_blocks + 0.002 * KNOB_OF(r, STAGES) + 0.001 * KNOB_OF(r, SPLIT) +
                       (r->spare_registers < 8 ? 0.02 : 0));
}
