/* Conversions of bf16, fp16 and e4m3, written once over the widths of their fields. */
#include "common/half.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct {
    int exponent_bits, fraction_bits;
    unsigned overflow; /* the code of a number that is too large; the codes above it are NaN */
    bool has_infinity;
} format;

static const format halves[] = {[LACUNA_BF16] = {8, 7, 0x7f80, true}, [LACUNA_FP16] = {5, 10, 0x7c00, true}};
static const format e4m3 = {4, 3, 0x7e, false};

static unsigned sign_bit(format f) { return 1u << (f.exponent_bits + f.fraction_bits); }
static int least_exponent(format f) { return 2 - (1 << (f.exponent_bits - 1)); }

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double result;
    memcpy(&result, &bits, sizeof result);
    return result;
}

/* The exponent that x has in the format, or would have with more exponent bits. */
static int exponent_of(format f, double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    return exponent < least_exponent(f) ? least_exponent(f) : exponent;
}

static inline float decode(format f, unsigned bits) {
    unsigned code = bits & (sign_bit(f) - 1), field = code >> f.fraction_bits, steps = field ? field - 1 : 0;
    double size = (code - (steps << f.fraction_bits)) * power_of_two((int)steps + least_exponent(f) - f.fraction_bits);
    if (code > f.overflow)
        size = NAN;
    else if (code == f.overflow && f.has_infinity)
        size = INFINITY;
    return (float)(bits & sign_bit(f) ? -size : size);
}

static inline unsigned encode(format f, double x) {
    if (isnan(x))
        return sign_bit(f) - 1;
    double size = fabs(x) < 0x1p200 ? fabs(x) : 0x1p200;
    int exponent = exponent_of(f, size);
    /* A fraction that rounds up to the next power of two carries into the exponent. */
    unsigned code = ((unsigned)(exponent - least_exponent(f)) << f.fraction_bits) +
                    (unsigned)lrint(size * power_of_two(f.fraction_bits - exponent));
    return (code < f.overflow ? code : f.overflow) | (signbit(x) ? sign_bit(f) : 0);
}

float lc_half_to_float(lacuna_dtype dtype, uint16_t bits) { return decode(halves[dtype], bits); }
uint16_t lc_half_from_double(lacuna_dtype dtype, double x) { return (uint16_t)encode(halves[dtype], x); }
double lc_half_round(lacuna_dtype dtype, double x) { return decode(halves[dtype], encode(halves[dtype], x)); }

/* The reference spends its time here, so this moves the fields into a float's with operations that vectorise. */
void lc_halves_to_doubles(lacuna_dtype dtype, const uint16_t *bits, int count, double *values) {
    format f = halves[dtype];
    int shift = FLT_MANT_DIG - 1 - f.fraction_bits, infinity = (int)f.overflow;
    double rebias = power_of_two(least_exponent(f) - (FLT_MIN_EXP - 1));
#pragma omp simd
    for (int i = 0; i < count; i++) {
        int code = bits[i] & 0x7fff;
        uint32_t word =
            (uint32_t)(bits[i] & 0x8000) << 16 | (uint32_t)code << shift | (code >= infinity ? 0x7f800000 : 0);
        float moved;
        memcpy(&moved, &word, sizeof moved);
        values[i] = moved * rebias;
    }
}

double lc_half_spacing(lacuna_dtype dtype, double x) {
    return power_of_two(exponent_of(halves[dtype], x) - halves[dtype].fraction_bits);
}

float lc_e4m3_to_float(uint8_t bits) { return decode(e4m3, bits); }
uint8_t lc_e4m3_from_double(double x) { return (uint8_t)encode(e4m3, x); }

double lc_load_element(lacuna_dtype dtype, int element_bytes, const void *array, int64_t index) {
    if (element_bytes == 1)
        return lc_e4m3_to_float(((const uint8_t *)array)[index]);
    return element_bytes == 2 ? lc_half_to_float(dtype, ((const uint16_t *)array)[index])
                              : ((const float *)array)[index];
}

void lc_store_element(lacuna_dtype dtype, int element_bytes, void *array, int64_t index, double value) {
    if (element_bytes == 1)
        ((uint8_t *)array)[index] = lc_e4m3_from_double(value);
    else if (element_bytes == 2)
        ((uint16_t *)array)[index] = lc_half_from_double(dtype, value);
    else
        ((float *)array)[index] = (float)value;
}
