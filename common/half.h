/* The narrow float formats, on the host. Rounding is to the nearest, with ties to even. */
#ifndef LC_HALF_H
#define LC_HALF_H

#include "include/lacuna.h"

float lc_half_to_float(lacuna_dtype dtype, uint16_t bits);
uint16_t lc_half_from_double(lacuna_dtype dtype, double x); /* Too large a number becomes infinity. */
void lc_halves_to_doubles(lacuna_dtype dtype, const uint16_t *bits, int count, double *values);

/* The nearest number of the dtype, and the distance between the dtype's numbers around x. */
double lc_half_round(lacuna_dtype dtype, double x);
double lc_half_spacing(lacuna_dtype dtype, double x);

float lc_e4m3_to_float(uint8_t bits);
uint8_t lc_e4m3_from_double(double x); /* The format has no infinity: too large a number becomes 448. */

/* Element `index` of an array of e4m3, of the dtype or of float32, whose elements have 1, 2 or 4 bytes. */
double lc_load_element(lacuna_dtype dtype, int element_bytes, const void *array, int64_t index);
void lc_store_element(lacuna_dtype dtype, int element_bytes, void *array, int64_t index, double value);

#endif
