/* Lowerings in plain words. */
#include "gen/lower/parts.h"

#include <inttypes.h>
#include <stb_ds.h>

static void describe_box(FILE *out, const lc_view *view, const char *tokens) {
    fprintf(out, "%s box by box, in a grid of any", tokens);
    bool dilated = false;
    for (int a = view->axes - 1; a >= 0; a--) {
        if (view->axis[a].top)
            fprintf(out, " x %" PRId64, view->axis[a].top / view->axis[a].stride);
        dilated |= view->axis[a].period > 1;
    }
    for (int a = view->axes - 1; a >= 0 && dilated; a--)
        fprintf(out, "%s%" PRId64, a == view->axes - 1 ? " dilated by " : " x ", view->axis[a].period);
}

static void describe_view(FILE *out, const lc_lowering *lowering, const lc_view *view, bool of_rows) {
    const char *tokens = of_rows != lowering->transposed ? "queries" : "keys";
    const lc_axis *axis = &view->axis[0];
    const lc_prepared *prepared = &lowering->prepared[axis->prepared];
    if (view->axes > 1) {
        describe_box(out, view, tokens);
    } else if (axis->kind == LC_COMPACTED) {
        fprintf(out, "just the %s where ", tokens);
        lc_print(out, lowering->graph, prepared->expr);
    } else if (axis->kind == LC_LISTED && prepared->inverse) {
        fprintf(out, "the %s whose lists hold the key", tokens);
    } else if (axis->kind == LC_LISTED) {
        fprintf(out, "%s through a sorted list of up to %d ", tokens, prepared->entries);
        fprintf(out, prepared->key_block > 1 ? "blocks of %d" : "tokens", prepared->key_block);
    } else if (axis->kind == LC_STRETCHES) {
        fprintf(out, "just %s of %s", axis->gap_low == axis->gap_high ? "one short run" : "two short runs", tokens);
    } else if (axis->period == 1) {
        fprintf(out, "%s in token order", tokens);
    } else {
        fprintf(out, "%" PRId64 " of every %" PRId64 " %s", axis->width, axis->period, tokens);
    }
    if (of_rows && view->residues > 1)
        fprintf(out, ", for each of %d residues", view->residues);
}

void lc_describe_pass(FILE *out, const lc_pass *pass) {
    describe_view(out, pass->lowering, &pass->view, true);
    if (pass->part_count == 0)
        fputs(", only to finish their output", out);
}

void lc_describe_part(FILE *out, const lc_pass *pass, int index) {
    const lc_part *part = &pass->parts[index];
    const lc_graph *graph = pass->lowering->graph;
    describe_view(out, pass->lowering, &part->view, false);
    if (!lc_is(part->term, true)) {
        fputs(", for ", out);
        lc_print(out, graph, part->term);
    }
    if (part->subtracts)
        fputs(", less what other parts hold", out);
    if (!lc_is(part->weight, 1)) {
        fputs(", each counted this often: ", out);
        lc_print(out, graph, part->weight);
    }
    if (part->tested_atoms > 0)
        fprintf(out, "; undecided tiles test %d condition%s on each element", part->tested_atoms,
                part->tested_atoms > 1 ? "s" : "");
}

const char *lc_lowering_fallback_reason(const lc_lowering *lowering) {
    if (lowering->too_many_terms)
        return "the mask is a union of too many terms to give each a part, so some are classed together, tile by tile";
    for (int p = 0; p < arrlen(lowering->passes); p++)
        for (int i = 0; i < lowering->passes[p].part_count; i++) {
            const lc_part *part = &lowering->passes[p].parts[i];
            if (part->tested_atoms == 0 || !lc_is_token_order(&part->view))
                continue;
            if (lc_is(part->may, true))
                return "a condition on the key is no bound, stride, grid or list, and its intervals cannot rule out a "
                       "tile, so it is tested on every element in range";
            return "a condition on the key has no view here, so tiles are classed by its intervals, and those that "
                   "stay undecided test it on every element";
        }
    return NULL;
}
