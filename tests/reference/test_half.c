/* The narrow float formats. */
#include <criterion/criterion.h>
#include <math.h>

#include "common/half.h"

Test(half, has_the_known_numbers) {
    cr_expect(lc_half_to_float(LACUNA_BF16, 0x3f80) == 1 && lc_half_to_float(LACUNA_BF16, 0xc049) == -3.140625F);
    cr_expect(lc_half_to_float(LACUNA_FP16, 0x7bff) == 65504 && lc_half_to_float(LACUNA_FP16, 1) == 0x1p-24F);
    cr_expect(lc_half_round(LACUNA_FP16, 65519) == 65504 && lc_half_round(LACUNA_FP16, -65520) == -INFINITY);
    cr_expect(lc_half_spacing(LACUNA_BF16, 300) == 2 && lc_half_spacing(LACUNA_FP16, 0) == 0x1p-24);
    cr_expect(lc_e4m3_to_float(0x7e) == 448 && lc_e4m3_to_float(0x81) == -0x1p-9F && isnan(lc_e4m3_to_float(0x7f)));
    cr_expect(lc_e4m3_from_double(1e9) == 0x7e && lc_e4m3_from_double(NAN) == 0x7f && lc_e4m3_from_double(17) == 0x58);
    for (int bits = 0; bits < 0x7f; bits++)
        cr_expect_eq(lc_e4m3_from_double(lc_e4m3_to_float((uint8_t)bits)), bits);
}

Test(half, every_number_reads_back_and_ties_go_to_even) {
    int wrong = 0;
    for (lacuna_dtype dtype = LACUNA_BF16; dtype <= LACUNA_FP16; dtype++) {
        for (int code = 0; code <= UINT16_MAX; code++) {
            uint16_t bits = (uint16_t)code;
            double value = lc_half_to_float(dtype, bits), next = lc_half_to_float(dtype, bits + 1), in_bulk;
            lc_halves_to_doubles(dtype, &bits, 1, &in_bulk);
            wrong += isnan(value) ? !isnan(in_bulk) : in_bulk != value || lc_half_from_double(dtype, value) != bits;
            wrong += isfinite(value + next) && lc_half_from_double(dtype, (value + next) / 2) != bits + bits % 2;
        }
    }
    cr_expect_eq(wrong, 0);
}
