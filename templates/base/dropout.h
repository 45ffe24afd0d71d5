/* Which weights dropout keeps: a hash of the seed, the sequence, the head and both tokens, so that every view, the
 * backward pass and the CPU reference agree. This file is both C and CUDA. */
#ifndef LC_DROPOUT_H
#define LC_DROPOUT_H

#include "templates/base/random.h"

/* The draws of one head of one sequence. */
typedef struct {
    unsigned start, salt;
    unsigned threshold; /* a draw below it drops the weight */
} lc_dropout;

/* `chance` is at least 0 and below 1. */
LC_RANDOM_FUNCTION lc_dropout lc_dropout_for(unsigned long long seed, int batch, int head, float chance) {
    lc_dropout dropout;
    unsigned sequence = lc_random_mix(lc_random_mix((unsigned)seed + 0x9e3779b9u) ^ (unsigned)batch);
    dropout.start = lc_random_mix(sequence + (unsigned)(seed >> 32) + (unsigned)head * 0x7f4a7c15u);
    dropout.salt = lc_random_mix(dropout.start ^ sequence);
    dropout.threshold = (unsigned)(chance * 4294967296.0f);
    return dropout;
}

/* The first step is linear, so that a tile's counters are one sum and constants, whichever token its rows are. */
LC_RANDOM_FUNCTION int lc_dropout_keeps(lc_dropout dropout, int q, int k) {
    unsigned counter = dropout.start + (unsigned)q * 0x9e3779b1u + (unsigned)k * 0xc13fa9a9u;
    unsigned long long product = (unsigned long long)(counter ^ dropout.salt) * 0xd2511f53u;
    return ((unsigned)product ^ (unsigned)(product >> 32)) * 0xcd9e8d57u >= dropout.threshold;
}

#endif
