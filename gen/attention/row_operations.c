/* Merge and append: one pass over rows, with no pattern and no knobs. */
#include <stb_ds.h>

#include "common/error.h"
#include "gen/attention/attention.h"

enum { THREADS = 256 };

const lacuna_input_declaration lc_merge_input = {"sinks", LACUNA_INPUT_FLOATS};

static lacuna_status list_the_one_choice(const lc_job *job, lc_choices **out, lacuna_error *err) {
    (void)job, (void)err;
    lc_choices choices = {.lowering = "rows", .pass_count = 1};
    arrput(choices.candidates[0], (lc_candidate){0});
    arrput(*out, choices);
    return LACUNA_OK;
}

/* The kernel `name` is in templates/forward/`name`.cu. */
static void generate(const lc_job *job, const char *name, lc_formula blocks, lc_program *program) {
    lc_unit unit;
    lc_unit_begin(&unit, job, name);
    lc_emit_constant(unit.out, "THREADS", THREADS);
    fprintf(unit.out, "\n#include \"templates/forward/%s.cu\"\n", name);
    int index = lc_unit_end(&unit, program, job->target, false, 0);
    lc_add_launch(&program->manifest, name,
                  (lc_launch){index, .threads = THREADS, .blocks_per_sm = 32, .blocks = blocks});
}

static lacuna_status generate_merge(const lc_job *job, const lc_variant *variant, lc_program *program,
                                    lacuna_error *err) {
    (void)variant, (void)err;
    program->manifest.inputs[program->manifest.input_count++] = lc_merge_input;
    generate(job, "merge", (lc_formula){{{1, {{LC_SIZE_Q_ROWS, THREADS / 8}, {LC_SIZE_HEADS}}}}}, program);
    return LACUNA_OK;
}

static lacuna_status generate_append(const lc_job *job, const lc_variant *variant, lc_program *program,
                                     lacuna_error *err) {
    (void)variant, (void)err;
    generate(job, "append", (lc_formula){{{1, {{LC_SIZE_Q_ROWS, THREADS / 32}}}}}, program);
    return LACUNA_OK;
}

static lacuna_status merge_work(const lc_job *job, double *flops, double *bytes, lacuna_error *err) {
    (void)err;
    const lacuna_problem *p = &job->problem;
    double elements = (double)p->batch * p->q_len * p->heads * p->value_dim;
    *flops = 3 * elements, *bytes = 3 * elements * lc_out_element_bytes(p);
    return LACUNA_OK;
}

static lacuna_status append_work(const lc_job *job, double *flops, double *bytes, lacuna_error *err) {
    (void)err;
    const lacuna_problem *p = &job->problem;
    *flops = 0;
    *bytes = (double)p->batch * p->q_len * p->kv_heads * (p->dim + p->value_dim) * (2 + lc_cache_element_bytes(p));
    return LACUNA_OK;
}

const lc_operation lc_merge = {list_the_one_choice, generate_merge, merge_work};
const lc_operation lc_append = {list_the_one_choice, generate_append, append_work};
