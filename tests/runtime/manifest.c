/* The manifest's JSON and arithmetic. */
#include <stdlib.h>

#include "tests/runtime/echo.h"

Test(manifest, survives_json) {
    lc_manifest manifest = echo_manifest(), back;
    manifest.input_count = 1;
    manifest.inputs[0] = (lacuna_input_declaration){"\"블록\"", LACUNA_INPUT_LIST, LACUNA_PER_KV_HEAD, 1, 64, 16};
    char *json = lc_manifest_json(&manifest);
    LC_ASSERT_OK(lc_manifest_parse(json, &back, &err));
    char *again = lc_manifest_json(&back);
    cr_assert_str_eq(json, again);
    cr_assert_str_eq(back.inputs[0].name, manifest.inputs[0].name);
    cr_assert(back.regions[1].cleared && back.launches[1].blocks.terms[0].factors[0].divisor == 16);
    cr_assert(back.launches[1].maps[0].tensor == LC_TENSOR_K && back.preconditions[0].most == 100000);
    free(json);
    free(again);
}

static void expect_wrong(const lc_manifest *manifest, const char *field) {
    lc_manifest back;
    char *json = lc_manifest_json(manifest);
    LC_ASSERT_FAILS(lc_manifest_parse(json, &back, &err), LACUNA_DATABASE, field);
    free(json);
}

Test(manifest, fields_out_of_range_are_named) {
    lc_manifest manifest = echo_manifest();
    LC_ASSERT_FAILS(lc_manifest_parse("[1,", &manifest, &err), LACUNA_DATABASE, "layout");
    manifest = echo_manifest();
    manifest.launches[1].unit = 1;
    expect_wrong(&manifest, "'unit'");
    manifest.launches[0].threads = 2048;
    expect_wrong(&manifest, "'threads'");
}

Test(manifest, formulas_round_up_and_saturate) {
    const int64_t sizes[LC_SIZE_COUNT] = {
        [LC_SIZE_Q_LEN] = 129, [LC_SIZE_HEADS] = 3, [LC_SIZE_K_ROWS] = (int64_t)1 << 60};
    cr_assert_eq(lc_formula_value(&(lc_formula){{{2, {{LC_SIZE_Q_LEN, 128}, {LC_SIZE_HEADS}}}, {5}}}, sizes), 17);
    cr_assert_eq(lc_formula_value(&(lc_formula){{{9, {{LC_SIZE_K_ROWS}, {LC_SIZE_K_ROWS}}}, {1}}}, sizes),
                 LC_FORMULA_MOST);
    cr_assert_eq(lc_formula_value(&(lc_formula){{{9, {{LC_SIZE_K_ROWS}, {LC_SIZE_BATCH}}}}}, sizes), 0);
}
