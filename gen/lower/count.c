/* Counting visible pairs exactly, row by row through a lowering, so that the time follows the rows and not the pairs.
 */
#include "gen/lower/host.h"

#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/error.h"
#include "templates/random.h"

enum { FEW_POSITIONS = 4 };
/* An estimate is exact if that takes a few seconds, as judged from some rows. A step tests one pair or one box. */
enum { TRIAL_ROWS = 32, MOST_EXACT_STEPS = 200000000, SAMPLED_STEPS = 20000000 };

typedef struct {
    int64_t first[LC_AXES], last[LC_AXES];
} box;

typedef struct {
    const lc_pass *pass;
    lc_pass_tapes tapes;
    lc_host *host;
    lc_tape *likeness; /* of what the count of a row depends on */
    lc_value *like;    /* its values for the last row that was counted, as an stb_ds array */
    int64_t last_count, steps;
} counter;

/* What the parts read of a row: their ranges, and the largest pieces of their tokens and rests that stay the same along
 * it. The rows of a block tend to agree on all of them. */
static counter open_counter(const lc_pass *pass, lc_host *host) {
    lc_expr *roots = NULL;
    for (const lc_part *part = pass->parts; part < pass->parts + pass->part_count; part++) {
        for (int i = 0; i < 2 * part->view.axes; i++)
            arrput(roots,
                   lc_call(pass->lowering->graph, &lc_row_value, part->range + i, INT32_MIN, INT32_MAX, 0, NULL));
        lc_expr *nodes = lc_nodes(2, (lc_expr[]){part->token, part->rest});
        for (int i = 0; i < arrlen(nodes); i++)
            for (int arg = 0; arg < nodes[i]->count && lc_varies_along_row(nodes[i]); arg++)
                if (!lc_varies_along_row(nodes[i]->args[arg]) && nodes[i]->args[arg]->variables)
                    arrput(roots, nodes[i]->args[arg]);
        if (!lc_varies_along_row(part->rest))
            arrput(roots, part->rest);
        arrfree(nodes);
    }
    counter c = {pass, lc_pass_tapes_new(pass), host, lc_tape_new(pass->lowering->graph, arrlen(roots), roots),
                 .last_count = -1};
    arrsetlen(c.like, arrlenu(roots));
    arrfree(roots);
    return c;
}

static void close_counter(counter *c) {
    lc_pass_tapes_free(&c->tapes);
    lc_tape_free(c->likeness);
    arrfree(c->like);
}

/* Notes the row, and returns whether it is like the last. */
static bool repeats(counter *c) {
    const lc_value *now = lc_tape_run(c->likeness, &c->host->point, LC_EVERYTHING);
    bool same = c->last_count >= 0;
    for (int i = 0; i < arrlen(c->like); i++) {
        same = same && c->like[i].integer == now[i].integer;
        c->like[i] = now[i];
    }
    return same;
}

static int64_t volume_of(const box *b) {
    int64_t volume = 1;
    for (int a = 0; a < LC_AXES; a++)
        volume *= lc_most(b->last[a] - b->first[a] + 1, 0);
    return volume;
}

static int64_t count_one_by_one(counter *c, int part, const box *b) {
    int64_t count = 0, at[LC_AXES];
    c->steps += volume_of(b);
    for (at[2] = b->first[2]; at[2] <= b->last[2]; at[2]++)
        for (at[1] = b->first[1]; at[1] <= b->last[1]; at[1]++)
            for (at[0] = b->first[0]; at[0] <= b->last[0]; at[0]++)
                count += lc_sees(c->host, &c->tapes, part, at);
    return count;
}

static int64_t count_box(counter *c, int index, const box *b) {
    const lc_part *part = &c->pass->parts[index];
    int64_t volume = volume_of(b);
    c->steps++;
    lc_class found = lc_is(part->rest, true) ? LC_FULL : lc_classify(c->host, &c->tapes, index, b->first, b->last);
    if (found != LC_MASKED)
        return found == LC_FULL ? volume : 0;
    if (volume <= FEW_POSITIONS || (lc_is(part->may, true) && lc_is(part->must, false)))
        return count_one_by_one(c, index, b);
    int axis = LC_AXES - 1;
    while (b->first[axis] == b->last[axis])
        axis--;
    /* If the rest is made of bounds, they are among the values, and cutting there decides both sides. */
    int64_t cut = b->first[axis] + (b->last[axis] - b->first[axis] + 1) / 2;
    for (int i = 0; i < arrlen(c->pass->values); i++)
        if (c->host->values[i] > b->first[axis] && c->host->values[i] <= b->last[axis])
            cut = c->host->values[i];
    box before = *b, after = *b;
    before.last[axis] = cut - 1, after.first[axis] = cut;
    return count_box(c, index, &before) + count_box(c, index, &after);
}

static int64_t count_row(counter *c) {
    lc_host *host = c->host;
    lc_read_values(host, c->pass, &c->tapes);
    if (repeats(c))
        return c->last_count;
    memcpy(host->lows, host->values, arrlen(c->pass->values) * sizeof *host->values);
    memcpy(host->highs, host->values, arrlen(c->pass->values) * sizeof *host->values);
    int64_t count = 0;
    for (int i = 0; i < c->pass->part_count; i++) {
        const int64_t *range = host->values + c->pass->parts[i].range;
        box b = {0};
        for (int a = 0; a < c->pass->parts[i].view.axes; a++)
            b.first[a] = range[2 * a], b.last[a] = range[2 * a + 1] - 1;
        count += range[0] < range[1] ? count_box(c, i, &b) : 0;
    }
    return c->last_count = count;
}

typedef struct {
    int64_t pairs, empty_rows, steps;
    int64_t one_in;        /* above 1, only one row in that many is counted */
    int64_t times;         /* the sequences and heads that each one counted stands for */
    lc_row_counter *visit; /* may be NULL */
    void *data;
} tally;

/* Counts one head of one sequence, and sets the bit of each row that sees a key. */
static int64_t count_pass(counter *c, const tally *t, uint64_t *seen) {
    lc_host *host = c->host;
    int64_t pairs = 0, tiles = lc_tape_run(c->tapes.tiles, &host->point, LC_EVERYTHING)->integer;
    int64_t slice = lc_random_hash(lc_get(host, LC_BATCH), lc_get(host, LC_HEAD));
    for (int residue = 0; residue < c->pass->view.residues; residue++)
        for (int64_t tile = 0; tile < tiles; tile++) {
            int64_t at = residue * tiles + tile;
            if (t->one_in > 1 && lc_random_hash(slice, at / t->one_in) % t->one_in != at % t->one_in)
                continue;
            lc_set(host, LC_RESIDUE, residue);
            lc_set(host, LC_TILE, tile);
            int64_t count = lc_go_to_row(host, &c->tapes, 0) ? count_row(c) : 0,
                    row = lc_get(host, LC_Q) - lc_get(host, LC_ROW_BEGIN);
            if (count > 0)
                seen[row / 64] |= UINT64_C(1) << row % 64;
            if (count > 0 && t->visit)
                t->visit(row, (double)count * (double)t->times, t->data);
            pairs += count;
        }
    return pairs;
}

/* Adds one head of one sequence. Returns false if the sum overflows. */
static bool add_slice(lc_host *host, tally *t) {
    int64_t empty = lc_get(host, LC_Q_LEN), words = empty / 64 + 1, found = 0;
    uint64_t *seen = calloc(words, sizeof *seen);
    for (int i = 0; i < arrlen(host->lowering->passes); i++) {
        counter c = open_counter(&host->lowering->passes[i], host);
        found += count_pass(&c, t, seen);
        t->steps += c.steps;
        close_counter(&c);
    }
    for (int64_t i = 0; i < words; i++)
        empty -= __builtin_popcountll(seen[i]);
    free(seen);
    return !__builtin_mul_overflow(found, t->times, &found) && !__builtin_add_overflow(t->pairs, found, &t->pairs) &&
           !__builtin_mul_overflow(empty, t->times, &empty) &&
           !__builtin_add_overflow(t->empty_rows, empty, &t->empty_rows);
}

static lacuna_status count_slices(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_input *inputs,
                                  int batch, int head, tally *t, lacuna_error *err) {
    lc_lowering *lowering = lc_lower_with(pattern, &lc_boxes, false, true);
    lowering = lowering ? lowering : lc_lower_with(pattern, &lc_plain, false, true);
    lc_host host;
    lc_host_open(&host, lowering, problem, inputs);
    /* Sequences and heads that the mask cannot tell apart are counted once. */
    int ratio = problem->heads / problem->kv_heads;
    int like_batches = batch >= 0 || lc_uses(pattern->mask, LC_BATCH) ? 1 : problem->batch;
    int like_heads = head >= 0 || lc_uses(pattern->mask, LC_HEAD) ? 1
                     : lc_uses(pattern->mask, LC_KV_HEAD)         ? ratio
                                                                  : problem->heads;
    bool fits = true;
    t->times = (int64_t)like_batches * like_heads;
    for (int b = batch < 0 ? 0 : batch; b < (batch < 0 ? problem->batch : batch + 1); b += like_batches)
        for (int h = head < 0 ? 0 : head; h < (head < 0 ? problem->heads : head + 1); h += like_heads) {
            lc_set(&host, LC_BATCH, b);
            lc_set(&host, LC_HEAD, h);
            lc_set(&host, LC_KV_HEAD, h / ratio);
            fits &= add_slice(&host, t);
        }
    lc_host_close(&host);
    lc_lowering_free(lowering);
    return fits ? LACUNA_OK
                : lc_fail(err, LACUNA_INVALID, "'%s' has more than 2^63 pairs at these sizes", pattern->name);
}

lacuna_status lc_count_slice(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_input *inputs,
                             int batch, int head, int64_t *pairs, int64_t *empty_rows, lacuna_error *err) {
    tally t = {0};
    lacuna_status status = count_slices(pattern, problem, inputs, batch, head, &t, err);
    *pairs = t.pairs, *empty_rows = t.empty_rows;
    return status;
}

lacuna_status lc_count_rows(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_input *inputs,
                            lc_row_counter *visit, void *data, lacuna_error *err) {
    return count_slices(pattern, problem, inputs, -1, -1, &(tally){.visit = visit, .data = data}, err);
}

lacuna_status lc_count_pairs(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_input *inputs,
                             int64_t *pairs, int64_t *empty_rows, lacuna_error *err) {
    return lc_count_slice(pattern, problem, inputs, -1, -1, pairs, empty_rows, err);
}

lacuna_status lc_estimate_pairs(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_input *inputs,
                                double *pairs, bool *sampled, lacuna_error *err) {
    tally t = {.one_in = lc_most(problem->q_len / TRIAL_ROWS, 1)};
    LC_TRY(count_slices(pattern, problem, inputs, -1, -1, &t, err));
    if (t.one_in > 1) {
        double steps = (double)t.steps * (double)t.one_in;
        t = (tally){.one_in = steps > MOST_EXACT_STEPS ? (int64_t)fmin(steps / SAMPLED_STEPS, (double)t.one_in) : 1};
        LC_TRY(count_slices(pattern, problem, inputs, -1, -1, &t, err));
    }
    *pairs = (double)t.pairs * (double)t.one_in, *sampled = t.one_in > 1;
    return LACUNA_OK;
}
