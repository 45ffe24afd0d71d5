/* The census: templates/pass/rows.cuh and templates/pass/walk.cuh on the host, counting tiles instead of running them.
 */
#include "gen/lower/host.h"

#include <math.h>
#include <stb_ds.h>

#include "templates/base/random.h"

/* In a sampled census, a part that has had this many runs classed is finished on a few tiles of each other run. */
enum { RUNS_FOR_A_PART = 1024, SAMPLED_TILES = 16 };
enum { USUAL_NODES = 3000 }; /* A pass with more of them gets a smaller sample. */

typedef struct {
    const lc_pass *pass;
    lc_boxes_of_pass boxes;
    lc_pass_tapes tapes;
    lc_host host;
    lc_tile_shape shape;
    int pack, head_ratio;
    int64_t runs_left;
} walker;

/* The grid of a part's tiles. */
typedef struct {
    int part, axes;
    int64_t low[LC_AXES], high[LC_AXES], start[LC_AXES], tiles[LC_AXES];
} grid;

/* Returns whether the item has a row. */
static bool take_hull(walker *w, int first_head) {
    lc_host *host = &w->host;
    int values = arrlen(w->pass->values), heads = 1;
    for (int i = 0; i < values; i++) {
        host->lows[i] = LC_NO_LOW, host->highs[i] = -LC_NO_LOW;
        heads = lc_uses(w->pass->values[i], LC_HEAD) ? w->pack : heads;
    }
    bool has_rows = false;
    for (int index = 0; index < w->shape.tokens; index++) {
        lc_set(host, LC_HEAD, first_head);
        if (!lc_go_to_row(host, &w->tapes, index))
            continue;
        has_rows = true;
        for (int head = first_head; head < first_head + heads; head++) {
            lc_set(host, LC_HEAD, head);
            lc_read_values(host, w->pass, &w->tapes);
            for (int i = 0; i < values; i++) {
                host->lows[i] = lc_least(host->lows[i], host->values[i]);
                host->highs[i] = lc_most(host->highs[i], host->values[i]);
            }
        }
    }
    lc_set(host, LC_HEAD, first_head);
    return has_rows;
}

/* Classes `run` tiles from number `index` on as one rectangle, and counts its positions inside the hull. */
static lc_class class_of(walker *w, const grid *g, int64_t index, int64_t run, double *positions) {
    const lc_part *part = &w->pass->parts[g->part];
    int64_t first[LC_AXES] = {0}, last[LC_AXES] = {0};
    bool in_every_range = true;
    *positions = 1;
    for (int a = 0; a < g->axes; a++) {
        int64_t extent = w->boxes.keys[g->part][a], from = g->start[a] + index % g->tiles[a] * extent,
                to = from + run * extent;
        index /= g->tiles[a];
        first[a] = lc_most(from, g->low[a]), last[a] = lc_least(to, g->high[a]) - 1;
        in_every_range &= from >= w->host.highs[part->range + 2 * a] && to <= w->host.lows[part->range + 2 * a + 1];
        *positions *= (double)(last[a] - first[a] + 1);
    }
    lc_class rest = lc_classify(&w->host, &w->tapes, g->part, first, last);
    return rest == LC_FULL && !in_every_range ? LC_MASKED : rest;
}

/* Halves a run until it is decided. What a run's class proves, the class of each of its tiles proves too. */
static void count_run(walker *w, const grid *g, int64_t index, int64_t run, double weight, lc_census *census) {
    const lc_part *part = &w->pass->parts[g->part];
    double positions = 0;
    lc_class found = run == 1 || g->axes == 1 ? class_of(w, g, index, run, &positions) : LC_MASKED;
    bool undecidable = g->axes == 1 && lc_is(part->may, true) && lc_is(part->must, false);
    bool splits = found == LC_MASKED && run > 1 && !undecidable;
    census->halvings += splits && !lc_is(part->may, true) ? weight : 0;
    if (--w->runs_left < 0 && splits && run > SAMPLED_TILES) {
        for (int i = 0; i < SAMPLED_TILES; i++)
            count_run(w, g, index + lc_random_hash(index, i) % run, 1, (double)run / SAMPLED_TILES, census);
    } else if (splits) {
        count_run(w, g, index, run / 2, weight, census);
        count_run(w, g, index + run / 2, run - run / 2, weight, census);
    } else if (found != LC_EMPTY) {
        double masked = found == LC_MASKED ? weight * (double)run : 0;
        census->tiles += weight * (double)run;
        census->masked_tiles += masked;
        census->loaded_keys += weight * positions;
        census->tested_elements += masked * part->test_cost * w->shape.tokens * w->pack * w->shape.keys;
    }
}

static void count_part(walker *w, int index, lc_census *census) {
    const lc_part *part = &w->pass->parts[index];
    grid g = {index, part->view.axes};
    int64_t tiles = 1;
    for (int a = 0; a < g.axes; a++) {
        g.low[a] = w->host.lows[part->range + 2 * a], g.high[a] = w->host.highs[part->range + 2 * a + 1];
        if (g.high[a] <= g.low[a])
            return;
        g.start[a] = g.low[a] - (a == 0 ? lc_floor_mod(g.low[a], w->boxes.align[index]) : 0);
        g.tiles[a] = lc_ceil_div(g.high[a] - g.start[a], w->boxes.keys[index][a]);
        tiles *= g.tiles[a];
    }
    w->runs_left = w->host.estimates ? RUNS_FOR_A_PART : INT64_MAX;
    count_run(w, &g, 0, tiles, 1, census);
}

static void count_item(walker *w, int64_t item, int64_t tiles, double weight, lc_census *census) {
    int head = (int)(item / tiles / w->pass->view.residues) * w->pack;
    lc_set(&w->host, LC_TILE, item % tiles);
    lc_set(&w->host, LC_RESIDUE, item / tiles % w->pass->view.residues);
    lc_set(&w->host, LC_KV_HEAD, head / w->head_ratio);
    lc_census one = {0};
    if (take_hull(w, head))
        for (int part = 0; part < w->pass->part_count; part++)
            count_part(w, part, &one);
    census->live_items += one.tiles > 0 ? weight : 0;
    census->tiles += one.tiles * weight;
    census->masked_tiles += one.masked_tiles * weight;
    census->loaded_keys += one.loaded_keys * weight;
    census->tested_elements += one.tested_elements * weight;
    census->halvings += one.halvings * weight;
    census->longest_item_tiles = fmax(census->longest_item_tiles, one.tiles);
}

/* Counts items 0 to count - 1. A sample has the first tile and the last, where global rows lie, and one item from each
 * of some equal stretches between. */
static void count_items(walker *w, int64_t count, int64_t tiles, int64_t samples, double weight, lc_census *census) {
    if (samples <= 0 || count <= samples + 2) {
        for (int64_t item = 0; item < count; item++)
            count_item(w, item, tiles, weight, census);
        return;
    }
    int64_t groups = count / tiles, ends = tiles > 2 ? 2 : 0, inner = groups * (tiles - ends);
    for (int end = 0; end < ends; end++)
        count_item(w, end * (tiles - 1), tiles, weight * (double)groups, census);
    samples = lc_least(samples, inner);
    for (int64_t i = 0; i < samples; i++) {
        int64_t from = inner * i / samples, to = inner * (i + 1) / samples,
                pick = from + lc_random_hash(i, 0) % (to - from);
        count_item(w, pick % groups * tiles + ends / 2 + pick / groups, tiles, weight * (double)(to - from), census);
    }
}

static int affordable_samples(const lc_pass *pass, int samples) {
    int64_t count = 0;
    for (int i = 0; i < pass->part_count; i++) {
        lc_expr *nodes = lc_nodes(2, (lc_expr[]){pass->parts[i].must, pass->parts[i].may});
        count += arrlen(nodes);
        arrfree(nodes);
    }
    return (int)lc_ceil_div((int64_t)samples * USUAL_NODES, lc_most(count, USUAL_NODES));
}

lc_census lc_take_census(const lc_pass *pass, lc_tile_shape shape, int pack, const lacuna_problem *problem,
                         const lacuna_input *inputs, int samples) {
    lc_census census = {0};
    walker w = {pass, .shape = shape, .pack = pack, .head_ratio = problem->heads / problem->kv_heads};
    if (!lc_choose_boxes(pass, shape, &w.boxes))
        return census;
    samples = affordable_samples(pass, samples);
    w.tapes = lc_pass_tapes_new(pass);
    lc_host_open(&w.host, pass->lowering, problem, inputs);
    w.host.estimates = samples > 0;
    for (int a = 0; a < LC_AXES; a++)
        lc_set(&w.host, LC_QUERY_BOX + a, w.boxes.query[a]);

    /* Sequences and heads that the pass cannot tell apart are counted once. */
    uint64_t variables = lc_pass_variables(pass);
    int all_batches = variables & LC_BIT(LC_BATCH) ? problem->batch : 1;
    int batches = samples > 0 ? (int)lc_least(all_batches, LC_SAMPLED_SEQUENCES) : all_batches;
    int all_packs = problem->heads / pack, packs = variables & (LC_BIT(LC_HEAD) | LC_BIT(LC_KV_HEAD)) ? all_packs : 1;
    double weight = (double)problem->batch / batches * all_packs / packs;
    for (int batch = 0; batch < batches; batch++) {
        lc_set(&w.host, LC_BATCH, batch);
        int64_t tiles = lc_tape_run(w.tapes.tiles, &w.host.point, LC_EVERYTHING)->integer;
        int64_t count = tiles * pass->view.residues * packs;
        /* With fewer rows than residues, most items are empty and a sample would miss the others. */
        int64_t rows = lc_get(&w.host, LC_ROW_END) - lc_get(&w.host, LC_ROW_BEGIN);
        bool sparse = rows < pass->view.residues, skips = sparse && w.boxes.facts.query_stride == pass->view.residues;
        census.items += (double)(skips ? tiles * rows * packs : count) * weight;
        census.distinct_rows += (double)count * shape.tokens * all_batches / batches;
        count_items(&w, count, tiles, sparse ? 0 : lc_ceil_div(samples, batches), weight, &census);
    }
    lc_pass_tapes_free(&w.tapes);
    lc_host_close(&w.host);
    return census;
}
