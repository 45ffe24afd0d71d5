/* What the backward kernels take of a GPU, and what they do for a row and a column. */
#include <sys/param.h>

#include "gen/backward/backward.h"

static const double PAIR_WORK_FLOPS =
    250; /* an estimate of what a score function or a draw costs beside the products */

/* With all 255 registers, ptxas can squeeze this many more accumulators into the portable kernel without spilling, but
 * only before sm_100. */
enum { PORTABLE_EASY_REGISTERS = 168, PORTABLE_SQUEEZE = 24 };

bool lc_leaves_copies(const lc_step *step, const lc_knobs *knobs) {
    return step->model->transposed && !KNOB(HEAD_LOOP) && step->job.problem.heads > step->job.problem.kv_heads;
}

/* The sizes of an OperandPair, of the exchange tiles, and of ColumnNotes with a Message and its barriers. */
static int operand_bytes(const lacuna_problem *problem, int height) {
    return roundup(height * problem->dim * 2, 1024) + roundup(height * problem->value_dim * 2, 1024);
}

static int exchange_bytes(const lc_model *model, const lc_knobs *knobs) {
    return model->fused ? KNOB(ROWS) * KNOB(KEYS) * 2 * (model->transposed ? 1 : 2) : 16;
}

static int note_bytes(const lc_model *model, const lc_knobs *knobs) {
    return KNOB(KEYS) * (8 * model->transposed + 4 * model->fused) + 80;
}

/* Whether each pair takes a score function or a draw. */
static bool works_on_pairs(const lc_job *job) {
    return job->pattern->score->op != LC_VARIABLE || job->pattern->mask->type != LC_BOOL ||
           job->problem.options & LACUNA_DROPOUT;
}

/* For a strip of `keys` columns: its rows' gradients, its scores and the gradient of its weights. */
static int strip_registers(const lc_step *step, const lc_knobs *knobs, int keys) {
    const lacuna_problem *problem = &step->job.problem;
    int held = (problem->dim + (step->model->transposed && !KNOB(ROLES) ? problem->value_dim : 0)) / 2;
    /* ptxas needs more room for a score function or dropout, and to pack a wide strip. */
    held += 8 * (works_on_pairs(&step->job) + (keys >= 96));
    /* Once the scores are packed, a piece of the columns' gradient takes their place. */
    return held + MAX(keys, step->model->fused ? keys / 2 + lc_swizzle_bytes(problem->dim * 2) / 4 : 0);
}

static const char *why_knobs_unfit(const lc_step *step, const lc_knobs *knobs) {
    const lacuna_problem *problem = &step->job.problem;
    if (KNOB(TURNS) || KNOB(SKIP_MASKED) || KNOB(POLYNOMIAL) || KNOB(HELD_QUERIES))
        return "the backward kernels take no turns, skip_masked, polynomial or held_queries";
    if (KNOB(HEAD_LOOP) && (problem->heads == problem->kv_heads || lc_uses(step->job.pattern->mask, LC_HEAD)))
        return "head_loop needs a group of heads that share their mask";
    return NULL;
}

static const char *fit_hopper(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts, lc_resources *r) {
    const lacuna_problem *problem = &step->job.problem;
    if (step->model->fused && KNOB(KEYS) % 64)
        return "a fused kernel on Hopper takes keys by 64";
    r->tables = KNOB(Q_STAGES) + 1;
    r->shared_bytes = KNOB(Q_STAGES) * (operand_bytes(problem, KNOB(ROWS)) + 16) +
                      KNOB(STAGES) * (operand_bytes(problem, KNOB(KEYS)) + note_bytes(step->model, knobs)) +
                      2 * exchange_bytes(step->model, knobs) + r->tables * (lc_row_table_bytes(knobs, facts) + 16) + 16;
    r->shared_bytes = roundup(r->shared_bytes, 1024);
    const char *reason = why_knobs_unfit(step, knobs);
    return reason ? reason
                  : lc_fit_hopper_block(step, knobs, strip_registers(step, knobs, KNOB(KEYS)), problem->dim, r);
}

static const char *fit_portable(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts,
                                lc_resources *r) {
    const lacuna_problem *problem = &step->job.problem;
    lc_warp_shares shares = lc_share_tile(knobs);
    int handover_bytes = roundup((shares.key_warps > 1 ? KNOB(WARPS) : 1) * problem->dim * 64, 1024);
    r->shared_bytes = operand_bytes(problem, KNOB(ROWS)) +
                      MAX(KNOB(STAGES) * operand_bytes(problem, KNOB(KEYS)), handover_bytes) +
                      exchange_bytes(step->model, knobs) + KNOB(STAGES) * note_bytes(step->model, knobs) +
                      lc_row_table_bytes(knobs, facts) + 16;
    r->shared_bytes = roundup(r->shared_bytes, 1024);
    int registers = shares.strips * strip_registers(step, knobs, shares.warp_keys);
    if (step->job.target->arch < 100)
        registers = MIN(registers, MAX(registers - PORTABLE_SQUEEZE, PORTABLE_EASY_REGISTERS));
    const char *reason = why_knobs_unfit(step, knobs);
    return reason ? reason : lc_fit_portable_block(step, knobs, registers, r);
}

static lc_work work(const lc_step *step, const lc_knobs *knobs) {
    const lacuna_problem *p = &step->job.problem;
    bool transposed = step->model->transposed, fused = step->model->fused, copies = lc_leaves_copies(step, knobs);
    double both = p->dim + p->value_dim, owned = transposed ? both : p->dim,
           added = !fused       ? 0
                   : transposed ? p->dim
                                : both;
    double queries = (double)p->batch * p->q_len * p->heads, keys = (double)p->batch * p->k_len * p->kv_heads;
    lc_work w = {.pair_flops = 2 * (both + owned + added + KNOB(ROLES) * p->dim) +
                               works_on_pairs(&step->job) * PAIR_WORK_FLOPS * (1 + KNOB(ROLES)),
                 .rows = !transposed ? queries
                         : copies    ? keys * p->heads / p->kv_heads
                                     : keys,
                 .columns = transposed ? queries : keys,
                 .row_bytes = both * 2 + owned * (step->last && !copies ? lc_out_element_bytes(p) : 4),
                 .column_bytes = both * 2,
                 .added_bytes = added * 4,
                 .result_floats = owned};
    /* Atomic sums are cleared first. A last kernel reads them, or the copies, and rounds them. */
    w.other_bytes = copies * w.rows * both * 4;
    if (step->last)
        w.other_bytes +=
            w.columns * added * (8 + lc_out_element_bytes(p)) + copies * keys * both * lc_out_element_bytes(p);
    return w;
}

static const lc_knob_id hopper_knobs[] = {LC_KNOB_STAGES, LC_KNOB_Q_STAGES,         LC_KNOB_TMA,
                                          LC_KNOB_SPLIT,  LC_KNOB_LOADER_REGISTERS, LC_KNOB_HEAD_LOOP,
                                          LC_KNOB_ROLES,  LC_KNOB_NEAR_HEADS,       LC_KNOB_COUNT};
static const lc_knob_id portable_knobs[] = {LC_KNOB_WARPS, LC_KNOB_STAGES,     LC_KNOB_SPLIT, LC_KNOB_HEAD_LOOP,
                                            LC_KNOB_ROLES, LC_KNOB_NEAR_HEADS, LC_KNOB_COUNT};

static const lc_knob_id hopper_switches[] = {LC_KNOB_FIXED_ORDER, LC_KNOB_COUNT}, portable_switches[] = {LC_KNOB_COUNT};

#define MODEL(transposed, fused)                                                                                       \
    {                                                                                                                  \
        transposed, fused, {[LC_HOPPER] = hopper_knobs, [LC_PORTABLE] = portable_knobs},                               \
            {[LC_HOPPER] = hopper_switches, [LC_PORTABLE] = portable_switches},                                        \
            {[LC_HOPPER] = fit_hopper, [LC_PORTABLE] = fit_portable}, work                                             \
    }

const lc_model lc_backward_models[2][2] = {{MODEL(false, false), MODEL(false, true)},
                                           {MODEL(true, false), MODEL(true, true)}};
