/* Walks every item, tile and element of a lowering as a kernel would, and adds up how often each pair counts. */
#include "tests/lower/cover.h"

#include <criterion/criterion.h>
#include <stb_ds.h>

#include "common/error.h"
#include "gen/lower/host.h"
#include "templates/base/random.h"

char *lc_test_describe(const lc_lowering *lowering) {
    char *text;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    for (int p = 0; p < lc_pass_count(lowering); p++) {
        lc_describe_pass(out, lc_pass_at(lowering, p));
        for (int part = 0; part < lc_part_count(lc_pass_at(lowering, p)); part++) {
            fputs("\n  ", out);
            lc_describe_part(out, lc_pass_at(lowering, p), part);
        }
        fputc('\n', out);
    }
    fclose(out);
    return text;
}

typedef struct {
    const lc_pattern *pattern;
    const lacuna_problem *problem;
    const lacuna_input *inputs;
    int batch, head, seed;
    int64_t *counts; /* [query][key]: what the mask says, less what the lowering has counted so far */
} slice;

typedef struct {
    slice *slice;
    const lc_pass *pass;
    lc_pass_tapes tapes;
    lc_boxes_of_pass boxes;
    lc_tile_shape shape;
    lc_host host;
    int *visits;   /* for each row */
    int64_t *rows; /* the item's tokens, each followed by its values */
} walk;

static void expect(const walk *w, bool condition, const char *fault) {
    const lc_lowering *lowering = w->host.lowering;
    if (!condition)
        cr_assert_fail("%s: seed %d, %s%s, %d x %d tokens, head %d, row %ld, column %ld\n%s", fault, w->slice->seed,
                       lowering->transposed ? "transposed " : "", lc_lowering_name(lowering), w->slice->problem->q_len,
                       w->slice->problem->k_len, w->slice->head, lc_get(&w->host, LC_Q), lc_get(&w->host, LC_K),
                       lc_test_describe(lowering));
}

static void count_element(walk *w, int index, const int64_t *position, lc_class found) {
    const lc_part *part = &w->pass->parts[index];
    lc_host *host = &w->host;
    for (int a = 0; a < part->view.axes; a++)
        if (position[a] < host->values[part->range + 2 * a] || position[a] >= host->values[part->range + 2 * a + 1])
            return;
    bool sees = lc_sees(host, &w->tapes, index, position);
    int64_t row = lc_get(host, LC_Q), column = lc_get(host, LC_K);
    expect(w, found != (sees ? LC_EMPTY : LC_FULL), "a tile's class is wrong");
    bool present = column >= lc_get(host, LC_COLUMN_BEGIN) && column < lc_get(host, LC_COLUMN_END);
    expect(w, present || (!sees && part->view.axes > 1), "a range leaves the columns");
    if (!sees)
        return;
    const lacuna_problem *p = w->slice->problem;
    int64_t query = (host->lowering->transposed ? column : row) - (p->k_len - p->q_len),
            key = host->lowering->transposed ? row : column;
    w->slice->counts[query * p->k_len + key] -= lc_evaluate(host->lowering->graph, part->weight, &host->point).integer;
}

static void walk_tile(walk *w, int index, const int64_t *first, const int64_t *last) {
    lc_class found = lc_classify(&w->host, &w->tapes, index, first, last);
    int64_t at[LC_AXES], values = arrlen(w->pass->values);
    for (const int64_t *row = w->rows; row < w->rows + arrlen(w->rows); row += 1 + values) {
        lc_set(&w->host, LC_Q, row[0]);
        memcpy(w->host.values, row + 1, values * sizeof *row);
        for (at[2] = first[2]; at[2] <= last[2]; at[2]++)
            for (at[1] = first[1]; at[1] <= last[1]; at[1]++)
                for (at[0] = first[0]; at[0] <= last[0]; at[0]++)
                    count_element(w, index, at, found);
    }
}

/* Lays tiles along the axes from `axis` down. */
static void walk_part(walk *w, int index, int axis, int64_t *first, int64_t *last) {
    if (axis < 0) {
        walk_tile(w, index, first, last);
        return;
    }
    int at = w->pass->parts[index].range + 2 * axis, extent = w->boxes.keys[index][axis];
    for (first[axis] = w->host.lows[at]; first[axis] < w->host.highs[at + 1]; first[axis] += extent) {
        last[axis] = lc_least(first[axis] + extent, w->host.highs[at + 1]) - 1;
        walk_part(w, index, axis - 1, first, last);
    }
}

static void walk_item(walk *w) {
    lc_host *host = &w->host;
    for (int index = 0; index < w->shape.tokens; index++) {
        if (!lc_go_to_row(host, &w->tapes, index))
            continue;
        int stride = w->boxes.facts.query_stride;
        expect(w, !stride || lc_get(host, LC_Q) == lc_get(host, LC_FIRST_ROW) + stride * index,
               "the query stride is wrong");
        w->visits[lc_get(host, LC_Q) - lc_get(host, LC_ROW_BEGIN)]++;
        lc_read_values(host, w->pass, &w->tapes);
        bool is_first = !w->rows;
        arrput(w->rows, lc_get(host, LC_Q));
        for (int i = 0; i < arrlen(w->pass->values); i++) {
            host->lows[i] = is_first ? host->values[i] : lc_least(host->lows[i], host->values[i]);
            host->highs[i] = is_first ? host->values[i] : lc_most(host->highs[i], host->values[i]);
            arrput(w->rows, host->values[i]);
        }
    }
    for (int part = 0; part < w->pass->part_count && w->rows; part++)
        walk_part(w, part, w->pass->parts[part].view.axes - 1, (int64_t[LC_AXES]){0}, (int64_t[LC_AXES]){0});
    arrfree(w->rows);
}

static void place(lc_point *point, const slice *s) {
    point->variables[LC_BATCH].integer = s->batch;
    point->variables[LC_HEAD].integer = s->head;
    point->variables[LC_KV_HEAD].integer = s->head / (s->problem->heads / s->problem->kv_heads);
}

static void walk_pass(slice *s, const lc_pass *pass, lc_tile_shape shape, bool is_last) {
    walk w = {s, pass, lc_pass_tapes_new(pass), .shape = shape};
    cr_assert(lc_choose_boxes(pass, shape, &w.boxes));
    lc_host_open(&w.host, pass->lowering, s->problem, s->inputs);
    place(&w.host.point, s);
    for (int a = 0; a < LC_AXES; a++)
        lc_set(&w.host, LC_QUERY_BOX + a, w.boxes.query[a]);
    int64_t rows = lc_get(&w.host, LC_ROW_END) - lc_get(&w.host, LC_ROW_BEGIN);
    int64_t tiles = lc_tape_run(w.tapes.tiles, &w.host.point, LC_EVERYTHING)->integer;
    w.visits = calloc(rows, sizeof *w.visits);
    for (int64_t item = 0; item < tiles * pass->view.residues; item++) {
        lc_set(&w.host, LC_RESIDUE, item / tiles);
        lc_set(&w.host, LC_TILE, item % tiles);
        walk_item(&w);
    }
    for (int64_t row = 0; row < rows; row++)
        expect(&w, w.visits[row] == 1 || (w.visits[row] == 0 && !is_last), "a row is not visited once");
    for (int64_t i = 0; is_last && i < (int64_t)s->problem->q_len * s->problem->k_len; i++) {
        lc_set(&w.host, LC_Q, i / s->problem->k_len);
        lc_set(&w.host, LC_K, i % s->problem->k_len);
        expect(&w, s->counts[i] == 0, s->counts[i] > 0 ? "a pair is missed" : "a pair counts too often");
    }
    free(w.visits);
    lc_pass_tapes_free(&w.tapes);
    lc_host_close(&w.host);
}

static int64_t *counts_of(const slice *s) {
    const lacuna_problem *p = s->problem;
    lc_point point = {.inputs = s->inputs};
    place(&point, s);
    point.variables[LC_HEADS].integer = p->heads;
    point.variables[LC_Q_LEN].integer = p->q_len, point.variables[LC_K_LEN].integer = p->k_len;
    int64_t *counts = calloc((size_t)p->q_len * p->k_len, sizeof *counts), pairs = 0, empty_rows = 0, counted[2];
    lc_tape *tape = lc_tape_new(s->pattern->graph, 1, &s->pattern->mask);
    for (int query = 0; query < p->q_len; query++) {
        int64_t before = pairs;
        point.variables[LC_Q].integer = query + p->k_len - p->q_len;
        for (int key = 0; key < p->k_len; key++) {
            point.variables[LC_K].integer = key;
            int64_t count = lc_most(lc_tape_run(tape, &point, key ? LC_BIT(LC_K) : LC_EVERYTHING)->integer, 0);
            counts[query * p->k_len + key] = count;
            pairs += count > 0;
        }
        empty_rows += pairs == before;
    }
    lc_tape_free(tape);
    cr_assert_eq(lc_count_slice(s->pattern, p, s->inputs, s->batch, s->head, &counted[0], &counted[1], NULL),
                 LACUNA_OK);
    cr_assert(counted[0] == pairs && counted[1] == empty_rows, "seed %d: counted %ld pairs, not %ld", s->seed,
              counted[0], pairs);
    return counts;
}

void lc_test_cover(const lc_pattern *pattern, const lacuna_problem *problem, int seed) {
    static const lc_tile_shape shapes[] = {{16, 16}, {1, 8}, {6, 24}, {32, 32}, {8, 16}};
    lacuna_input inputs[LACUNA_MAX_INPUTS] = {0};
    lacuna_error err;
    cr_assert_eq(lc_sample_inputs(pattern, problem, inputs, &err), LACUNA_OK, "%s", err.message);
    slice s = {pattern,
               problem,
               inputs,
               (int)(lc_random_hash(seed, 0) % problem->batch),
               (int)(lc_random_hash(seed, 1) % problem->heads),
               seed};
    size_t bytes = (size_t)problem->q_len * problem->k_len * sizeof *s.counts;
    int64_t *wanted = counts_of(&s);
    s.counts = malloc(bytes);
    for (int transposed = 0; transposed < 2; transposed++) {
        lc_lowering **lowerings;
        cr_assert_eq(lc_lower(pattern, transposed, &lowerings, &err), LACUNA_OK, "%s", err.message);
        cr_assert_str_eq(lc_lowering_name(arrlast(lowerings)), "plain");
        for (int i = 0; i < arrlen(lowerings); i++) {
            memcpy(s.counts, wanted, bytes);
            for (int p = 0, passes = lc_pass_count(lowerings[i]); p < passes; p++)
                walk_pass(&s, lc_pass_at(lowerings[i], p), shapes[lc_random_hash(seed, 2 + i + p) % LC_COUNT(shapes)],
                          p + 1 == passes);
        }
        lc_lowerings_free(lowerings);
    }
    free(wanted);
    free(s.counts);
    lc_sample_inputs_free(inputs);
}
