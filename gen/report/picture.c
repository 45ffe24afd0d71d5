/* Drawing a mask in time that follows the picture's size, and not the sequence's.
 *
 * Intervals decide the empty and the full cells. The others are sampled. Samples miss a line that is one token wide, so
 * a cell where they found nothing is searched for a single pair: first along the lines through pairs found elsewhere,
 * then by halving it. */
#include "gen/report/picture.h"

#include <math.h>
#include <stb_ds.h>

#include "gen/lower/lower.h"
#include "templates/base/random.h"

/* Nodes of the mask to evaluate for all the samples, and again for all the searches. Each cell gets an equal share. */
static const double EFFORT = 1e8;
enum { MOST_SAMPLES = 256, MOST_SEARCH_STEPS = 1 << 14, UNDECIDED = -1 };

typedef struct {
    lc_tokens queries, keys;
} rectangle;

typedef struct {
    int q, k;
    bool found;
} witness;

typedef struct {
    lc_classifier *classifier;
    lc_tape *mask;
    lc_point at;
    int rows, columns;
    float *cells;
    int64_t undecided;
    int samples, search_steps; /* for each undecided cell */
    bool scans_edges;
    witness *on_column; /* a pair of the last query, for each column */
    witness *latest;    /* the last pair found in each column, and a spare */
} drawing;

static int length_of(lc_tokens run) { return run.end - run.begin; }

/* The tokens under some cells of a side. With more cells than tokens, a token spans several. */
static lc_tokens tokens_under(lc_tokens cells, int cell_count, int64_t first, int64_t tokens) {
    const int begin = first + cells.begin * tokens / cell_count, end = first + cells.end * tokens / cell_count;
    const int last_begin = first + (cells.end - 1) * tokens / cell_count;
    return (lc_tokens){begin, end > last_begin ? end : last_begin + 1};
}

static rectangle pairs_under(const drawing *d, rectangle cells) {
    const int64_t q_len = d->at.variables[LC_Q_LEN].integer, k_len = d->at.variables[LC_K_LEN].integer;
    return (rectangle){tokens_under(cells.queries, d->rows, k_len - q_len, q_len),
                       tokens_under(cells.keys, d->columns, 0, k_len)};
}

/* Cuts the longer side. */
static void halve(rectangle whole, rectangle halves[2]) {
    halves[0] = halves[1] = whole;
    if (length_of(whole.queries) > length_of(whole.keys))
        halves[0].queries.end = halves[1].queries.begin = whole.queries.begin + length_of(whole.queries) / 2;
    else
        halves[0].keys.end = halves[1].keys.begin = whole.keys.begin + length_of(whole.keys) / 2;
}

static int64_t area_of(rectangle r) { return (int64_t)length_of(r.queries) * length_of(r.keys); }

static void decide_cells(drawing *d, rectangle cells) {
    const rectangle pairs = pairs_under(d, cells);
    const lc_class class = lc_class_rectangle(d->classifier, &d->at, pairs.queries, pairs.keys);
    if (class == LC_MASKED && area_of(cells) > 1) {
        rectangle halves[2];
        halve(cells, halves);
        decide_cells(d, halves[0]);
        decide_cells(d, halves[1]);
        return;
    }
    d->undecided += class == LC_MASKED;
    for (int64_t row = cells.queries.begin; row < cells.queries.end; row++)
        for (int column = cells.keys.begin; column < cells.keys.end; column++)
            d->cells[row * d->columns + column] = class == LC_MASKED ? UNDECIDED : class == LC_FULL;
}

static witness test_pair(drawing *d, int q, int k) {
    const uint64_t changed = (q != d->at.variables[LC_Q].integer ? LC_BIT(LC_Q) : 0) | LC_BIT(LC_K);
    d->at.variables[LC_Q].integer = q;
    d->at.variables[LC_K].integer = k;
    return (witness){q, k, lc_tape_run(d->mask, &d->at, changed)->integer > 0};
}

/* One pair from each of some equal stretches of the cell, which is every pair of a small cell. */
static float sample(drawing *d, rectangle cell) {
    const int64_t area = area_of(cell), count = area < d->samples ? area : d->samples, width = length_of(cell.keys);
    const int64_t seed = lc_random_hash(cell.queries.begin, cell.keys.begin), stretch = area / count;
    int hits = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t index =
            i * stretch + (lc_random_hash(seed, i) << 31 | lc_random_hash(seed, ~i)) % (stretch + area % count);
        hits += test_pair(d, cell.queries.begin + index / width, cell.keys.begin + index % width).found;
    }
    return (float)hits / count;
}

static witness search(drawing *d, rectangle r, int *steps) {
    if (area_of(r) == 1)
        return test_pair(d, r.queries.begin, r.keys.begin);
    if (--*steps < 0 || lc_class_rectangle(d->classifier, &d->at, r.queries, r.keys) == LC_EMPTY)
        return (witness){0};
    rectangle halves[2];
    halve(r, halves);
    const witness first = search(d, halves[0], steps);
    return first.found ? first : search(d, halves[1], steps);
}

/* Tests the first pair of the cell on the line through `from`, which runs in steps of (q_step, k_step). */
static witness follow_line(drawing *d, rectangle cell, witness from, int q_step, int k_step) {
    const int up = q_step ? from.q - (cell.queries.end - 1) : 0;
    const int across = k_step < 0 ? from.k - (cell.keys.end - 1) : k_step > 0 ? cell.keys.begin - from.k : 0;
    const int steps = up > across ? up : across, q = from.q + steps * q_step, k = from.k + steps * k_step;
    return from.found && q >= cell.queries.begin && k >= cell.keys.begin ? test_pair(d, q, k) : (witness){0};
}

/* The first pair on a line of one query or of one key. */
static witness scan(drawing *d, rectangle line) {
    witness hit = {0};
    for (int q = line.queries.begin; !hit.found && q < line.queries.end; q++)
        for (int k = line.keys.begin; !hit.found && k < line.keys.end; k++)
            hit = test_pair(d, q, k);
    return hit;
}

/* The last query and the first key cross most lines, also those that depend on data which intervals cannot see. So the
 * rows are shaded from the last, and each from its first key. */
static void shade_row(drawing *d, int row) {
    witness on_row = {0};
    for (int column = 0; column < d->columns; column++) {
        float *share = &d->cells[(int64_t)row * d->columns + column];
        if (*share != UNDECIDED)
            continue;
        const rectangle cell = pairs_under(d, (rectangle){{row, row + 1}, {column, column + 1}});
        if (area_of(cell) <= d->samples) {
            *share = sample(d, cell);
            continue;
        }
        if (d->scans_edges && row == d->rows - 1)
            d->on_column[column] = scan(d, (rectangle){{cell.queries.end - 1, cell.queries.end}, cell.keys});
        if (d->scans_edges && column == 0)
            on_row = scan(d, (rectangle){cell.queries, {0, 1}});
        if ((*share = sample(d, cell)) > 0)
            continue;
        int steps = d->search_steps;
        witness hit;
        if ((hit = follow_line(d, cell, d->on_column[column], -1, 0)).found ||
            (hit = follow_line(d, cell, on_row, 0, 1)).found ||
            (hit = follow_line(d, cell, d->latest[column + 1], -1, -1)).found ||
            (hit = search(d, cell, &steps)).found) {
            *share = 1 / (float)area_of(cell);
            d->latest[column] = hit;
        }
    }
}

/* Of one evaluation, in nodes. A look-up in a list reads the whole row, at some entries for the price of a node. */
static double cost_of(lc_expr mask, const lc_point *at) {
    lc_expr *nodes = lc_nodes(1, &mask);
    double cost = 0;
    for (int i = 0; i < arrlen(nodes); i++)
        cost += 1 + (nodes[i]->op == LC_LIST_HAS ? at->inputs[nodes[i]->index].columns / 4.0 : 0);
    arrfree(nodes);
    return cost;
}

void lc_draw_picture(const lc_pattern *pattern, const lc_point *at, int rows, int columns, float *cells) {
    drawing d = {
        lc_classifier_new(pattern, false), lc_tape_new(pattern->graph, 1, &pattern->mask), *at, rows, columns, cells};
    decide_cells(&d, (rectangle){{0, rows}, {0, columns}});

    const double evaluations = EFFORT / cost_of(pattern->mask, at), for_a_cell = evaluations / fmax(d.undecided, 1);
    d.samples = fmin(fmax(for_a_cell, 1), MOST_SAMPLES);
    d.search_steps = fmin(for_a_cell, MOST_SEARCH_STEPS);
    d.scans_edges = at->variables[LC_Q_LEN].integer + at->variables[LC_K_LEN].integer <= evaluations;

    for (int column = 0; column <= columns; column++) {
        arrput(d.on_column, (witness){0});
        arrput(d.latest, (witness){0});
    }
    for (int row = rows - 1; row >= 0; row--)
        shade_row(&d, row);
    arrfree(d.on_column);
    arrfree(d.latest);
    lc_tape_free(d.mask);
    lc_classifier_free(d.classifier);
}
