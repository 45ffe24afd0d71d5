/* A stand-in for the generator, whose tiny kernels compile in a moment and go wrong on demand; and a stand-in for a
 * real GPU's name and clock. The linker puts them in the place of the real functions. */
#ifndef LC_TEST_FAKE_H
#define LC_TEST_FAKE_H

#include "tests/support/support.h"

/* Values of the knob `keys`. Each kernel is dense attention, but for its fault. */
enum {
    SOUND_A = 32,
    SOUND_B = 48,
    SOUND_C = 64,
    WRONG = 80,
    FIRST_HALF = 96,
    SECOND_HALF = 112,
    OVERRUN = 128,
    TRAP = 144,
    HANG = 160,
    SYNTAX = 176,
    SPILL = 192
};

typedef struct {
    int candidates[12];    /* best first, ending with 0; with none, the real generator is used */
    int revision;          /* changes every kernel's text */
    int retired;           /* a variant that the generator no longer knows */
    const char *gpu;       /* if not NULL, the GPU has this name and passes for real */
    double heats_us[12];   /* its short timings, in order */
    double finals_us[6];   /* and the interleaved ones, by standing */
    int listings, timings; /* counts of calls */
} fake_world;

extern fake_world fake;
extern const lacuna_problem fake_problem;

/* The suite's .init and .fini: a scratch folder with a compiler on test.db, and the dense pattern. */
void fake_begin(void);
void fake_end(void);
extern lacuna_compiler *fake_compiler;
extern lacuna_pattern *fake_dense;

/* The value of `keys` in a variant's text. */
int keys_of(const char *variant);

/* Tunes fake_problem, and returns the winner's `keys`. */
int fake_tune(void);

#endif
