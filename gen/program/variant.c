/* Ranking candidates, and variants as text. */
#include "gen/program/variant.h"

#include <stb_ds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"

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

void lc_choices_free(lc_choices *choices) {
    for (int i = 0; i < arrlen(choices); i++)
        for (int pass = 0; pass < choices[i].pass_count; pass++)
            arrfree(choices[i].candidates[pass]);
    arrfree(choices);
}

lc_variant lc_first_choice(const lc_choices *choices) {
    lc_variant variant = {.pass_count = choices->pass_count};
    memcpy(variant.lowering, choices->lowering, sizeof variant.lowering);
    for (int pass = 0; pass < choices->pass_count; pass++)
        variant.passes[pass] = choices->candidates[pass][0].knobs;
    return variant;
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
