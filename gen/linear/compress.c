/* A layer that compresses its keys: one kernel mixes them along the sequence, and dense attention follows. */
#include <string.h>
#include <sys/param.h>

#include "common/error.h"
#include "gen/attention/attention.h"
#include "gen/linear/linear.h"

enum { THREADS = 128, TILE_SIDE = 64 };

static lc_job attention_job_of(const lc_job *job) {
    lc_job attention = *job;
    attention.problem.operation = LACUNA_ATTENTION;
    attention.problem.k_len = job->pattern->layer->compressed_keys;
    return attention;
}

static lacuna_status list_choices(const lc_job *job, lc_choices **out, lacuna_error *err) {
    lc_job attention = attention_job_of(job);
    return lc_attention.list_choices(&attention, out, err);
}

static lacuna_status generate(const lc_job *job, const lc_variant *variant, lc_program *program, lacuna_error *err) {
    lc_job attention = attention_job_of(job);
    LC_TRY(lc_attention.generate(&attention, variant, program, err));

    const lc_layer *layer = job->pattern->layer;
    lc_manifest *manifest = &program->manifest;
    int keys = manifest->compressed_keys = layer->compressed_keys;
    lc_unit unit;
    lc_unit_begin(&unit, job, "the compression of keys and values");
    lc_emit_constant(unit.out, "THREADS", THREADS);
    lc_emit_constant(unit.out, "COMPRESSED_KEYS", keys);
    lc_emit_constant(unit.out, "KEY_MIX_INPUT", layer->key_mix_input);
    lc_emit_constant(unit.out, "VALUE_MIX_INPUT", layer->value_mix_input);
    for (int i = 0; i < 2; i++) {
        int64_t head_bytes = 2LL * keys * (i ? job->problem.value_dim : job->problem.dim);
        lc_formula bytes = {{{head_bytes, {{LC_SIZE_BATCH}, {LC_SIZE_KV_HEADS}}}}};
        lc_emit_constant(unit.out, i ? "VALUES_REGION" : "KEYS_REGION", lc_add_region(manifest, bytes, false));
    }
    fputs("\n#include \"templates/linear/compress.cu\"\n", unit.out);

    int64_t tiles = 2 * howmany(job->problem.dim, TILE_SIDE) * howmany(keys, TILE_SIDE);
    memmove(manifest->launches + 1, manifest->launches, manifest->launch_count++ * sizeof *manifest->launches);
    manifest->launches[0] =
        (lc_launch){lc_unit_end(&unit, program, job->target, false, -1), "compress", THREADS, .blocks_per_sm = 32,
                    .blocks = {{{tiles, {{LC_SIZE_BATCH}, {LC_SIZE_KV_HEADS}}}}}};
    return LACUNA_OK;
}

static lacuna_status least_work(const lc_job *job, double *flops, double *bytes, lacuna_error *err) {
    (void)err;
    const lacuna_problem *p = &job->problem;
    const lc_layer *layer = job->pattern->layer;
    double queries = (double)p->batch * p->q_len * p->heads, keys = (double)p->batch * p->k_len * p->kv_heads;
    double weights =
        (double)layer->compressed_keys * p->k_len * (layer->key_mix_input == layer->value_mix_input ? 1 : 2);
    *flops = 2.0 * layer->compressed_keys * (queries + keys) * (p->dim + p->value_dim);
    *bytes = queries * (2 * p->dim + p->value_dim * lc_out_element_bytes(p)) + keys * 2 * (p->dim + p->value_dim) +
             4 * weights;
    return LACUNA_OK;
}

const lc_operation lc_compressed_attention = {list_choices, generate, least_work};
