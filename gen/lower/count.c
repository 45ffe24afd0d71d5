/* Counting visible pairs row by row through a lowering, so that the time follows the rows and not the pairs. Where even
 * that takes too many steps, a sample of the rows gives an estimate. */
#include "gen/lower/host.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "templates/base/random.h"

/* A step is one row, box, position or entry of a list. */
enum { FEW_POSITIONS = 4, ROWS_FOR_A_QUERY = 4, STEPS_FOR_A_SLICE = 256, EXACT_STEPS = 1 << 25 };
enum {
    SAMPLED_HEADS = 16,
    SAMPLED_SEQUENCES = 4,
    SAMPLED_ROWS = 4096,
    STEPS_FOR_A_ROW = 1024,
    SAMPLED_POSITIONS = 128
};

typedef struct {
    int64_t first[LC_AXES], last[LC_AXES];
} box;

typedef struct {
    const lc_pass *pass;
    lc_pass_tapes tapes;
    lc_host *host;
    lc_tape *likeness; /* of what the count of a row depends on */
    lc_value *like;    /* its values for the last row that was counted, as an stb_ds array */
    int64_t last_count, steps_left;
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
    for (at[2] = b->first[2]; at[2] <= b->last[2]; at[2]++)
        for (at[1] = b->first[1]; at[1] <= b->last[1]; at[1]++)
            for (at[0] = b->first[0]; at[0] <= b->last[0]; at[0]++)
                count += lc_sees(c->host, &c->tapes, part, at);
    return count;
}

static int64_t estimate_box(counter *c, int part, const box *b) {
    int64_t hits = 0, at[LC_AXES], seed = lc_random_hash(lc_get(c->host, LC_Q), b->first[0]);
    for (int i = 0; i < SAMPLED_POSITIONS; i++) {
        for (int a = 0; a < LC_AXES; a++)
            at[a] = b->first[a] + lc_random_hash(seed, i * LC_AXES + a) % (b->last[a] - b->first[a] + 1);
        hits += lc_sees(c->host, &c->tapes, part, at);
    }
    return volume_of(b) * hits / SAMPLED_POSITIONS;
}

static int64_t count_box(counter *c, int index, const box *b) {
    const lc_part *part = &c->pass->parts[index];
    int64_t volume = volume_of(b);
    lc_class found = lc_is(part->rest, true) ? LC_FULL : lc_classify(c->host, &c->tapes, index, b->first, b->last);
    if (found != LC_MASKED)
        return found == LC_FULL ? volume : 0;
    bool undecidable = volume <= FEW_POSITIONS || (lc_is(part->may, true) && lc_is(part->must, false));
    c->steps_left -= undecidable ? volume : 2;
    if (c->steps_left < 0 && volume > SAMPLED_POSITIONS)
        return estimate_box(c, index, b);
    if (undecidable)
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
    c->last_count = c->steps_left < 0 ? -1 : count; /* so that one estimate's luck is not repeated */
    return count;
}

typedef struct {
    int64_t pairs, empty_rows;
    int64_t times;        /* the sequences and heads that the one being counted stands for */
    int64_t steps_left;   /* of an exact count, which is given up below 0 */
    int64_t sampled_rows; /* for each pass of each slice; 0 in an exact count */
    bool overflowed;
    lc_row_counter *visit; /* may be NULL */
    void *data;
} tally;

/* One of some things, and how many of them it stands for. */
typedef struct {
    int64_t index, weight;
} pick;

/* A random one of `count` things, from stretch `i` of some equal stretches. */
static pick pick_from(int64_t i, int64_t stretches, int64_t count) {
    if (stretches == count)
        return (pick){i, 1};
    int64_t from = count * i / stretches, to = count * (i + 1) / stretches;
    return (pick){from + lc_random_hash(i, count) % (to - from), to - from};
}

/* The steps that building a row's lists takes, for each query. */
static double list_steps(const lc_lowering *lowering) {
    double steps = 0;
    for (const lc_prepared *list = lowering->prepared; list < lowering->prepared + lowering->prepared_count; list++)
        steps += list->kind == LC_SORTED_LIST ? (double)list->entries / list->query_block : 0;
    return steps;
}

/* Counts one head of one sequence. An exact count also sets the bit of each row that sees a key. */
static int64_t count_pass(counter *c, tally *t, uint64_t *seen) {
    lc_host *host = c->host;
    int64_t pairs = 0, tiles = lc_tape_run(c->tapes.tiles, &host->point, LC_EVERYTHING)->integer;
    int64_t rows = tiles * c->pass->view.residues, counted = t->sampled_rows ? lc_least(t->sampled_rows, rows) : rows;
    t->steps_left -= t->sampled_rows ? 0 : rows;
    for (int64_t i = 0; i < counted && t->steps_left >= 0; i++) {
        pick one = pick_from(i, counted, rows);
        lc_set(host, LC_RESIDUE, one.index / tiles);
        lc_set(host, LC_TILE, one.index % tiles);
        c->steps_left = t->sampled_rows ? STEPS_FOR_A_ROW : t->steps_left;
        int64_t count = lc_go_to_row(host, &c->tapes, 0) ? count_row(c) * one.weight : 0,
                row = lc_get(host, LC_Q) - lc_get(host, LC_ROW_BEGIN);
        t->steps_left = t->sampled_rows ? 0 : c->steps_left;
        if (count > 0 && seen)
            seen[row / 64] |= UINT64_C(1) << row % 64;
        if (count > 0 && t->visit)
            t->visit(row, (double)count * (double)t->times, t->data);
        pairs += count;
    }
    return pairs;
}

static void add_times(tally *t, int64_t count, int64_t *sum) {
    t->overflowed |= __builtin_mul_overflow(count, t->times, &count) || __builtin_add_overflow(*sum, count, sum);
}

/* Adds one head of one sequence. */
static void add_slice(lc_host *host, tally *t) {
    int64_t empty = lc_get(host, LC_Q_LEN), words = empty / 64 + 1;
    uint64_t *seen = t->sampled_rows ? NULL : calloc(words, sizeof *seen);
    for (int i = 0; i < arrlen(host->lowering->passes); i++) {
        counter c = open_counter(&host->lowering->passes[i], host);
        add_times(t, count_pass(&c, t, seen), &t->pairs);
        close_counter(&c);
    }
    for (int64_t i = 0; seen && i < words; i++)
        empty -= __builtin_popcountll(seen[i]);
    add_times(t, seen ? empty : 0, &t->empty_rows);
    free(seen);
}

/* Sequences or heads: `count` groups from `first` on, each of `alike` that the mask cannot tell apart. */
typedef struct {
    int first, count, alike;
} groups;

static groups groups_of(int only, int count, int alike) {
    return only >= 0 ? (groups){only, 1, 1} : (groups){0, count / alike, alike};
}

static void add_slices(lc_host *host, groups batches, groups heads, int head_ratio, bool exact, tally *t) {
    int64_t batch_picks = exact ? batches.count : lc_least(batches.count, SAMPLED_SEQUENCES);
    int64_t head_picks = exact ? heads.count : lc_least(heads.count, SAMPLED_HEADS), slices = batch_picks * head_picks;
    double queries = (double)slices * (double)lc_get(host, LC_Q_LEN);
    double left = EXACT_STEPS - (double)slices * STEPS_FOR_A_SLICE - queries * list_steps(host->lowering);
    t->steps_left = !exact ? 0 : left < queries ? -1 : (int64_t)left;
    t->sampled_rows = exact ? 0 : SAMPLED_ROWS / slices;
    for (int64_t i = 0; i < slices && t->steps_left >= 0; i++) {
        pick batch = pick_from(i / head_picks, batch_picks, batches.count);
        pick head = pick_from(i % head_picks, head_picks, heads.count);
        lc_set(host, LC_BATCH, batches.first + batch.index * batches.alike);
        lc_set(host, LC_HEAD, heads.first + head.index * heads.alike);
        lc_set(host, LC_KV_HEAD, lc_get(host, LC_HEAD) / head_ratio);
        t->times = batch.weight * batches.alike * head.weight * heads.alike;
        add_slice(host, t);
    }
}

/* A view walks whole slices of a grid and every residue, however few queries there are. A sample would miss those. */
static bool is_mostly_absent(const lc_lowering *lowering, const lacuna_problem *problem, const lacuna_input *inputs) {
    lc_host host;
    lc_host_open(&host, lowering, problem, inputs);
    int64_t most_rows = 0;
    for (int i = 0; i < arrlen(lowering->passes); i++) {
        const lc_pass *pass = &lowering->passes[i];
        int64_t tiles = lc_evaluate(lowering->graph, pass->tiles, &host.point).integer;
        most_rows = lc_most(most_rows, tiles * pass->view.residues);
    }
    lc_host_close(&host);
    return most_rows > SAMPLED_ROWS + (int64_t)problem->q_len * ROWS_FOR_A_QUERY;
}

static lacuna_status count_slices(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_input *inputs,
                                  int batch, int head, tally *t, lacuna_error *err) {
    lc_lowering *lowering = lc_lower_with(pattern, &lc_boxes, false, true);
    if (!lowering || is_mostly_absent(lowering, problem, inputs)) {
        lc_lowering_free(lowering);
        lowering = lc_lower_with(pattern, &lc_plain, false, true);
    }
    lc_host host;
    lc_host_open(&host, lowering, problem, inputs);
    int ratio = problem->heads / problem->kv_heads;
    int like_heads = lc_uses(pattern->mask, LC_HEAD) ? 1 : lc_uses(pattern->mask, LC_KV_HEAD) ? ratio : problem->heads;
    groups batches = groups_of(batch, problem->batch, lc_uses(pattern->mask, LC_BATCH) ? 1 : problem->batch);
    groups heads = groups_of(head, problem->heads, like_heads);
    /* A visit cannot be taken back, so the first try makes none. */
    tally first_try = {0};
    add_slices(&host, batches, heads, ratio, true, &first_try);
    bool exact = first_try.steps_left >= 0;
    if (exact && !t->visit)
        *t = first_try;
    else
        add_slices(&host, batches, heads, ratio, exact, t);
    t->empty_rows = exact ? t->empty_rows : -1;
    lc_host_close(&host);
    lc_lowering_free(lowering);
    return t->overflowed ? lc_fail(err, LACUNA_INVALID, "'%s' has more than 2^63 pairs at these sizes", pattern->name)
                         : LACUNA_OK;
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

lacuna_status lc_estimate_pairs(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_input *inputs,
                                double *pairs, bool *sampled, lacuna_error *err) {
    tally t = {0};
    lacuna_status status = count_slices(pattern, problem, inputs, -1, -1, &t, err);
    *pairs = (double)t.pairs, *sampled = t.empty_rows < 0;
    return status;
}
