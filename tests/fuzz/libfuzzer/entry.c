/* What libFuzzer calls. LACUNA_FUZZ_TARGET names the target. */
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "templates/base/random.h"
#include "tests/fuzz/targets.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t most_bytes);

/* Changed bytes seldom leave a script or JSON well-formed. A word swapped for another of its kind does. */
static const char *const numbers[] = {"0",
                                      "1",
                                      "2",
                                      "3",
                                      "7",
                                      "64",
                                      "255",
                                      "1000",
                                      "65536",
                                      "65537",
                                      "16777216",
                                      "1073741824",
                                      "1073741825",
                                      "2147483647",
                                      "2147483648",
                                      "4294967296",
                                      "4611686018427387904",
                                      "9223372036854775807",
                                      "-1",
                                      "-64",
                                      "-2147483648",
                                      "-9223372036854775807",
                                      "0.5",
                                      "1e308",
                                      "1e999",
                                      NULL};
static const char *const operators[] = {"+", "-", "*", "/", "//", "%", "^", "&", "|", "~", "<<", ">>", NULL};
static const char *const comparisons[] = {"<", "<=", ">", ">=", "==", "~=", NULL};
static const char *const joiners[] = {"and", "or", "and not", "or not", NULL};
static const char *const positions[] = {
    "q",         "k",       "head",    "info.k_len",  "info.batch",     "(q - k)", "(q + k)",
    "(q // 64)", "(k % 8)", "(k * 2)", "math.abs(k)", "math.min(q, k)", NULL};
static const char *const *const kinds[] = {numbers, operators, comparisons, joiners, positions};

static const lc_fuzz_target *chosen_target(void) {
    const char *name = getenv("LACUNA_FUZZ_TARGET");
    const lc_fuzz_target *target = lc_fuzz_targets;
    while (target->name && (!name || strcmp(name, target->name) != 0))
        target++;
    lc_fuzz_require(target->name, "LACUNA_FUZZ_TARGET names a target");
    return target;
}

/* Another word of the same kind, or NULL. */
static const char *draw_like(const char *word, size_t length, int64_t draw) {
    for (int i = 0; i < LC_COUNT(kinds); i++) {
        bool alike = kinds[i] == numbers && *word >= '0' && *word <= '9';
        int count = 0;
        for (; kinds[i][count]; count++)
            alike |= strlen(kinds[i][count]) == length && memcmp(kinds[i][count], word, length) == 0;
        if (alike && count)
            return kinds[i][draw % count];
    }
    return NULL;
}

/* Between the settings of a text, an equals sign is no part of a word. */
static bool parts_words(const char *text, size_t at) {
    return strchr(" \n,:()[]{}\"", text[at]) ||
           (text[at] == '=' && at > 0 && text[at - 1] >= 'a' && text[at - 1] <= 'z');
}

/* Returns the new length, or 0 if the seed points at no word that can be swapped. */
static size_t swap_word(char *text, size_t bytes, size_t most_bytes, int64_t seed) {
    size_t begin = seed % bytes, end = begin;
    while (begin > 0 && !parts_words(text, begin - 1))
        begin--;
    while (end < bytes && !parts_words(text, end))
        end++;
    const char *word = end > begin ? draw_like(text + begin, end - begin, lc_random_hash(seed, 0)) : NULL;
    size_t length = word ? strlen(word) : 0, total = bytes - (end - begin) + length;
    if (!word || total > most_bytes)
        return 0;
    memmove(text + begin + length, text + end, bytes - end);
    memcpy(text + begin, word, length); /* NOLINT(bugprone-not-null-terminated-result): it lies inside the text */
    return total;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t most_bytes, unsigned seed) {
    enum { TRIES = 32 };
    size_t swapped = 0;
    for (int i = 0; chosen_target()->is_text && bytes && seed % 2 && !swapped && i < TRIES; i++)
        swapped = swap_word((char *)data, bytes, most_bytes, lc_random_hash(seed, i));
    return swapped ? swapped : LLVMFuzzerMutate(data, bytes, most_bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    lc_fuzz(chosen_target(), data, bytes);
    return 0;
}
