/* A pass at one tile shape: the boxes that compute the least area, and the facts that loaders need. */
#include "gen/lower/host.h"

#include <math.h>
#include <stb_ds.h>
#include <string.h>

enum { TYPICAL_SLICES = 64 };

/* Positions along an axis of rows, in a grid of typical size. */
static int64_t rows_along(const lc_pass *pass, int a) {
    const lc_axis *axis = &pass->view.axis[a];
    return lc_ceil_div(lc_ceil_div(axis->top ? axis->top : pass->typical_tokens, axis->stride), axis->period);
}

/* Notes the widest range that each part gives a row in the middle of the first or the middle slice. */
static void sample_widths(lc_pass *pass) {
    const lacuna_input no_inputs[LACUNA_MAX_INPUTS] = {0};
    int32_t tokens = (int32_t)pass->typical_tokens;
    lc_host host;
    lc_host_open(&host, pass->lowering, &(lacuna_problem){.heads = 1, .q_len = tokens, .k_len = tokens}, no_inputs);
    lc_pass_tapes tapes = lc_pass_tapes_new(pass);
    for (int middle = 0; middle < 2; middle++) {
        int64_t token = 0;
        for (int a = 0; a < pass->view.axes; a++) {
            const lc_axis *axis = &pass->view.axis[a];
            token += axis->top || middle ? rows_along(pass, a) / 2 * axis->period * axis->stride : 0;
        }
        lc_set(&host, LC_Q, token);
        lc_read_values(&host, pass, &tapes);
        for (lc_part *part = pass->parts; part < pass->parts + pass->part_count; part++)
            for (int a = 0; a < LC_AXES; a++) {
                const int64_t *range = host.values + part->range + 2 * a;
                part->typical_width[a] =
                    lc_most(lc_most(part->typical_width[a], 1), a < part->view.axes ? range[1] - range[0] : 1);
            }
    }
    lc_pass_tapes_free(&tapes);
    lc_host_close(&host);
}

void lc_measure_grid(lc_pass *pass) {
    const lc_axis *outermost = &pass->view.axis[pass->view.axes - 1];
    int64_t most = lc_var(pass->lowering->graph, LC_K)->most + 1;
    pass->typical_tokens = lc_least(outermost->stride * (outermost->wrap ? outermost->wrap : TYPICAL_SLICES), most);
    sample_widths(pass);
    /* Slices that the mask does not tell apart are more likely one image than many. */
    bool bounded = outermost->wrap != 0;
    for (int i = 0; i < pass->part_count; i++) {
        lc_part *part = &pass->parts[i];
        bounded |=
            part->view.axes > 1 && part->typical_width[pass->view.axes - 1] < rows_along(pass, pass->view.axes - 1);
    }
    if (!bounded && most == LACUNA_MAX_LENGTH)
        pass->typical_tokens = outermost->stride;
}

/* Steps through the boxes of a volume, widest first. Start from zeros. */
static bool next_box(int volume, int axes, int multiple, int box[LC_AXES]) {
    if (box[0] == 0)
        box[0] = volume + 1, box[1] = 1;
    while (true) {
        if (--box[1] == 0) {
            if (--box[0] == 0)
                return false;
            box[1] = volume % box[0] == 0 && box[0] % multiple == 0 ? volume / box[0] : 1;
        }
        box[2] = volume / (box[0] * box[1]);
        if (box[0] % multiple == 0 && box[0] * box[1] * box[2] == volume && (axes > 1 || box[1] == 1) &&
            (axes > 2 || box[2] == 1))
            return true;
    }
}

/* The fewest tiles that cover what a box of queries sees of a part, and their box. */
static double fewest_tiles(const lc_pass *pass, const lc_part *part, const int query[LC_AXES], int keys,
                           int best[LC_AXES]) {
    double fewest = INFINITY;
    for (int box[LC_AXES] = {0}; next_box(keys, part->view.axes, 8, box);) {
        double tiles = 1;
        for (int a = 0; a < part->view.axes && part->view.axes > 1; a++)
            tiles *= (double)lc_ceil_div(lc_least(part->typical_width[a] + query[a] - 1, rows_along(pass, a)), box[a]);
        if (tiles < fewest) {
            fewest = tiles;
            memcpy(best, box, sizeof box);
        }
    }
    return fewest;
}

static bool depends_on_head(const lc_lowering *lowering, const lc_view *view) {
    bool depends = false;
    for (int a = 0; a < view->axes; a++) {
        const lc_axis *axis = &view->axis[a];
        depends |= lc_uses(axis->kind == LC_LISTED ? lowering->prepared[axis->prepared].head : axis->offset, LC_HEAD);
    }
    return depends;
}

static void note_facts(const lc_pass *pass, lc_boxes_of_pass *boxes) {
    const lc_axis *rows = &pass->view.axis[0];
    lc_pass_facts *facts = &boxes->facts;
    facts->views_depend_on_head = depends_on_head(pass->lowering, &pass->view);
    facts->row_values = arrlen(pass->values);
    facts->query_stride = pass->view.axes == 1 && rows->kind == LC_PERIODIC && rows->width == 1 ? (int)rows->period : 0;
    facts->part_count = pass->part_count;
    for (int i = 0; i < pass->part_count; i++) {
        const lc_axis *axis = &pass->parts[i].view.axis[0];
        bool strided = axis->kind == LC_PERIODIC && axis->width == 1;
        int64_t contiguous =
            axis->kind == LC_LISTED ? lc_listed_block(&pass->lowering->prepared[axis->prepared]) : axis->width;
        facts->views_depend_on_head |= depends_on_head(pass->lowering, &pass->parts[i].view);
        facts->parts[i].run = strided ? boxes->keys[i][0] : (int)lc_gcd(contiguous, boxes->keys[i][0]);
        facts->parts[i].stride = strided ? (int)axis->period : 1;
        boxes->align[i] = strided ? 1 : facts->parts[i].run;
    }
}

bool lc_choose_boxes(const lc_pass *pass, lc_tile_shape shape, lc_boxes_of_pass *boxes) {
    if (shape.tokens < 1 || shape.tokens > LC_MAX_TILE_TOKENS || shape.keys < 8 || shape.keys % 8 != 0)
        return false;
    double fewest = INFINITY;
    for (lc_boxes_of_pass tried = {0}; next_box(shape.tokens, pass->view.axes, 1, tried.query);) {
        double tiles = 0;
        for (int i = 0; i < pass->part_count; i++)
            tiles += fewest_tiles(pass, &pass->parts[i], tried.query, shape.keys, tried.keys[i]);
        for (int a = 0; a < pass->view.axes && pass->view.axes > 1; a++)
            tiles *= (double)lc_ceil_div(rows_along(pass, a), tried.query[a]);
        if (tiles < fewest)
            fewest = tiles, *boxes = tried;
    }
    if (fewest == INFINITY)
        return false;
    note_facts(pass, boxes);
    return true;
}

bool lc_pass_fits(const lc_pass *pass, lc_tile_shape shape, lc_pass_facts *facts) {
    lc_boxes_of_pass boxes = {0};
    if (!lc_choose_boxes(pass, shape, &boxes))
        return false;
    *facts = boxes.facts;
    return true;
}
