/* The knob table, and variants as text. */
#include "gen/knobs.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "gen/variant.h"
#include "runtime/error.h"

#define CHOICES(...)                                                                                                   \
    LC_COUNT(((int[]){__VA_ARGS__})), { __VA_ARGS__ }

const lc_knob lc_knob_table[LC_KNOB_COUNT] = {
    [LC_KNOB_TEMPLATE] = {"template", CHOICES(LC_HOPPER, LC_PORTABLE),
                          "1 for Hopper's wgmma, 2 for the portable mma.sync"},
    [LC_KNOB_ROWS] = {"rows", CHOICES(16, 32, 64, 128, 192), "rows of a tile: its queries times its heads"},
    [LC_KNOB_KEYS] = {"keys", CHOICES(32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 256), "keys of a tile"},
    [LC_KNOB_WARPS] = {"warps", CHOICES(2, 4, 8), "warps in a block of the portable template"},
    [LC_KNOB_STAGES] = {"stages", CHOICES(2, 3, 4), "buffers of keys and values"},
    [LC_KNOB_Q_STAGES] = {"q_stages", CHOICES(1, 2, 3), "buffers of queries, which the output also passes through"},
    [LC_KNOB_PACK] = {"pack", CHOICES(1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 24, 32, 64, 128),
                      "query heads of one group that share a tile"},
    [LC_KNOB_TMA] = {"tma", CHOICES(0, 1), "1 to load with the tensor copy engine where the view allows, 0 to gather"},
    [LC_KNOB_SPLIT] = {"split", CHOICES(0, 1, 2, 3, 4, 8), "split keys into this many items for each multiprocessor"},
    [LC_KNOB_TURNS] = {"turns", CHOICES(0, 1), "1 to make warpgroups take turns at the tensor cores"},
    [LC_KNOB_SKIP_MASKED] = {"skip_masked", CHOICES(0, 1), "1 to skip the softmax of columns that a whole warp hides"},
    [LC_KNOB_NEAR_HEADS] = {"near_heads", CHOICES(1, 4), "key heads that run side by side"},
    [LC_KNOB_LOADER_REGISTERS] = {"loader_registers", CHOICES(56, 72, 88), "registers of each loading thread"},
    [LC_KNOB_CHUNK] = {"chunk", CHOICES(16, 32, 64), "tokens that a linear layer takes at a time"},
    [LC_KNOB_SLICE] = {"slice", CHOICES(16, 32, 64, 128, 256), "value channels of a linear layer in one block"},
    [LC_KNOB_WARP_SLICE] = {"warp_slice", CHOICES(4, 8, 16, 32), "value channels of a linear layer in one warp"},
    [LC_KNOB_HEAD_LOOP] = {"head_loop", CHOICES(0, 1),
                           "1 to let one tile of keys take its group's query heads in turn"},
    [LC_KNOB_ROLES] = {"roles", CHOICES(0, 1), "1 to give the gradients of k and of v warps of their own"},
};

bool lc_knob_allows(lc_knob_id knob, int value) {
    for (int i = 0; i < lc_knob_table[knob].choice_count; i++)
        if (lc_knob_table[knob].choices[i] == value)
            return true;
    return value == 0;
}

bool lc_knob_combination(const lc_knob_id *list, int number, lc_knobs *knobs) {
    for (; *list != LC_KNOB_COUNT; list++) {
        const lc_knob *knob = &lc_knob_table[*list];
        knobs->values[*list] = (int16_t)knob->choices[number % knob->choice_count];
        number /= knob->choice_count;
    }
    return number == 0;
}

static int by_estimate(const void *a, const void *b) {
    const lc_candidate *x = a, *y = b;
    return x->estimate_us != y->estimate_us ? (x->estimate_us > y->estimate_us ? 1 : -1)
                                            : memcmp(&x->knobs, &y->knobs, sizeof x->knobs);
}

void lc_keep_best_candidates(lc_candidate **candidates, size_t count) {
    if (!*candidates)
        return;
    qsort(*candidates, arrlenu(*candidates), sizeof **candidates, by_estimate);
    if (arrlenu(*candidates) > count)
        arrsetlen(*candidates, count);
}

char *lc_variant_text(const lc_variant *variant) {
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    fprintf(out, "%s:", variant->lowering);
    for (int pass = 0; pass < variant->pass_count; pass++) {
        fputs(pass ? " |" : "", out);
        for (int knob = 0; knob < LC_KNOB_COUNT; knob++)
            if (variant->passes[pass].values[knob])
                fprintf(out, " %s=%d", lc_knob_table[knob].name, variant->passes[pass].values[knob]);
    }
    fclose(out);
    return text;
}

/* Reads one "name=value" of `length` bytes. */
static bool parse_setting(const char *word, size_t length, lc_knobs *knobs) {
    size_t name_length = strcspn(word, "=");
    for (int knob = 0; name_length + 1 < length && knob < LC_KNOB_COUNT; knob++) {
        const char *name = lc_knob_table[knob].name;
        if (strlen(name) != name_length || strncmp(name, word, name_length) != 0)
            continue;
        char *end;
        long value = strtol(word + name_length + 1, &end, 10);
        knobs->values[knob] = (int16_t)value;
        return end == word + length && value == knobs->values[knob] && lc_knob_allows(knob, (int)value);
    }
    return false;
}

lacuna_status lc_variant_parse(const char *text, lc_variant *out, lacuna_error *err) {
    *out = (lc_variant){.pass_count = 1};
    size_t length = strcspn(text, ":");
    if (!text[length] || length >= sizeof out->lowering)
        return lc_fail(err, LACUNA_INVALID, "a variant starts with its lowering and a colon, but this is '%.80s'",
                       text);
    memcpy(out->lowering, text, length);
    for (const char *at = text + length + 1; *(at += strspn(at, " ")); at += length) {
        length = *at == '|' ? 1 : strcspn(at, " |");
        if (*at == '|' && ++out->pass_count > LC_MAX_PASSES)
            return lc_fail(err, LACUNA_INVALID, "a variant has at most %d passes", LC_MAX_PASSES);
        if (*at != '|' && !parse_setting(at, length, &out->passes[out->pass_count - 1]))
            return lc_fail(err, LACUNA_INVALID, "'%.*s' is not a knob with one of its values", (int)length, at);
    }
    return LACUNA_OK;
}
