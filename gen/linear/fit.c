/* Whether a setting of a recurrence's knobs fits the GPU. The templates assert the count of shared memory. The counts
 * of registers are upper bounds, fitted to what the compiler reports. */
#include <sys/param.h>

#include "gen/linear/linear.h"

enum {
    PIECE_BYTES = 32,
    TILE_ALIGNMENT = 128,

    MOST_WARPS_PER_SM = 48,
    MOST_BLOCKS_PER_SM = 16
};

/* The compiler fits the counts below into a block that has no limit but its own. For more blocks it wants this margin.
 */
enum { EASE = 28 };

static int stages_bytes(const lc_recurrence *r) {
    int chunk = KNOB_OF(r, CHUNK), features = r->shape.state_columns;
    int gate_columns = lc_layer_reads(r->layer, LC_AT_KEY_GATE)     ? features
                       : lc_layer_reads(r->layer, LC_AT_VALUE_GATE) ? KNOB_OF(r, SLICE)
                                                                    : 0;
    int gate_bytes = gate_columns * lc_gate_element_bytes(&r->job->problem);
    int out_gate_bytes = r->template == LC_SCAN && r->shape.out_gate_columns ? 2 * KNOB_OF(r, SLICE) : 0;
    return KNOB_OF(r, STAGES) * (chunk * (4 * features + 2 * KNOB_OF(r, SLICE)) +
                                 MAX(chunk * gate_bytes, TILE_ALIGNMENT) + chunk * out_gate_bytes);
}

static const char *fit_chunks(lc_recurrence *r, int *registers) {
    int chunk = KNOB_OF(r, CHUNK), features = r->shape.state_columns, bands = KNOB_OF(r, WARP_SLICE) / 16;
    if (lc_decay_kind_of(r->layer) == LC_CELL_DECAY)
        return "a decay that differs among value channels needs the scan";
    if (!bands || KNOB_OF(r, SLICE) % KNOB_OF(r, WARP_SLICE))
        return "a warp takes 16 or 32 value channels of the slice";
    if (r->decays_keys && chunk > 32)
        return "a decay that differs among key channels takes chunks of at most 32";
    int warps = KNOB_OF(r, SLICE) / KNOB_OF(r, WARP_SLICE), normaliser_parts = r->layer->normalised * warps;
    r->threads = 32 * warps;
    bool reuses_gate = lc_layer_reads(r->layer, LC_AT_KEY_GATE) && !(r->job->problem.options & LACUNA_FLOAT32_GATE);
    int level_bytes = ((chunk == 16 ? 6 : 7) - reuses_gate) * chunk * 2 * features;
    int decay_bytes = r->decays_keys ? level_bytes + 8 * features : 40 * chunk;
    r->shared_bytes = stages_bytes(r) + 2 * chunk * chunk +
                      4 * chunk * (KNOB_OF(r, SLICE) + normaliser_parts / 8 * 8 + 4) + decay_bytes + PIECE_BYTES;
    *registers = bands * features / 2 + r->layer->normalised * 4 * howmany(features / 16, warps) +
                 MAX(bands * chunk / 2 + 48, r->decays_keys ? 4 * chunk + 40 : 0);
    return NULL;
}

static const char *fit_scan(lc_recurrence *r, int *registers) {
    if (lc_decay_kind_of(r->layer) != LC_CELL_DECAY)
        return "the scan is for a decay that differs among value channels";
    if (KNOB_OF(r, SLICE) % 32)
        return "the scan takes whole warps of value channels";
    r->threads = KNOB_OF(r, SLICE);
    r->shared_bytes = stages_bytes(r) + 8 * KNOB_OF(r, CHUNK) * r->shape.state_columns;
    *registers = (3 + (KNOB_OF(r, SPLIT) || r->layer->reads_first)) * r->shape.state_columns + 40;
    return NULL;
}

static const char *fit_one_step(lc_recurrence *r, int *registers) {
    int features = r->shape.state_columns;
    for (r->lanes = 4; r->lanes < 32 && 4 * r->lanes < features;)
        r->lanes *= 2;
    int rows = KNOB_OF(r, WARP_SLICE) * r->lanes / 32, quads = howmany(features, 4 * r->lanes);
    if (!rows || KNOB_OF(r, SLICE) % KNOB_OF(r, WARP_SLICE))
        return "a warp takes whole rows of the slice";
    if (KNOB_OF(r, SPLIT))
        return "one step is not split";
    r->threads = 32 * KNOB_OF(r, SLICE) / KNOB_OF(r, WARP_SLICE);
    int for_weights = lc_decay_kind_of(r->layer) == LC_CELL_DECAY ? 4 * quads * rows : 0;
    *registers = 4 * quads * (rows + r->layer->normalised + 4) + 2 * rows + for_weights + 24;
    return NULL;
}

/* Each quarter of a multiprocessor has its own 16,384 registers, and hands them out by eights. */
static int register_limit(int warps) { return MIN(512 / howmany(warps, 4) / 8 * 8, 255); }

static const char *fit_blocks(lc_recurrence *r, int registers) {
    const lc_target *target = r->job->target;
    int warps = r->threads / 32;
    r->shared_bytes = roundup(r->shared_bytes, TILE_ALIGNMENT);
    if (r->shared_bytes > target->shared_bytes_per_block)
        return "it needs more shared memory than a block has";
    if (warps > 32 || registers > register_limit(warps))
        return "its part of the state does not fit in registers";
    int blocks = MIN(lc_blocks_in_shared_memory(target, r->shared_bytes), MOST_WARPS_PER_SM / warps);
    for (blocks = MIN(blocks, MOST_BLOCKS_PER_SM); blocks > 1 && registers + EASE > register_limit(blocks * warps);)
        blocks--;
    r->blocks_per_sm = blocks;
    r->spare_registers = register_limit(blocks * warps) - registers;
    return NULL;
}

const char *lc_fit_recurrence(const lc_job *job, lc_linear_template template, const lc_knobs *knobs, lc_recurrence *r) {
    const lc_layer *layer = job->pattern->layer;
    *r = (lc_recurrence){job, layer, lc_layer_shape(layer, &job->problem), template, *knobs};
    r->decays_keys = lc_decay_kind_of(layer) == LC_KEY_DECAY || layer->reads_first;
    if (!KNOB_OF(r, SLICE) || job->problem.value_dim % KNOB_OF(r, SLICE))
        return "the slice must divide value_dim";
    if (template != LC_ONE_STEP && (!KNOB_OF(r, CHUNK) || !KNOB_OF(r, STAGES)))
        return "it needs a chunk and stages";
    if (KNOB_OF(r, SPLIT) && job->problem.options & LACUNA_PINNED)
        return "a pinned plan does not split sequences";
    r->slices = job->problem.value_dim / KNOB_OF(r, SLICE);
    int registers = 0;
    const char *reason = (template == LC_CHUNKS ? fit_chunks
                          : template == LC_SCAN ? fit_scan
                                                : fit_one_step)(r, &registers);
    return reason ? reason : fit_blocks(r, registers);
}
