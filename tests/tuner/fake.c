/* The stand-ins of fake.h. */
#include "tests/tuner/fake.h"

#include <stb_ds.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/error.h"
#include "gen/embedded/embedded.h"
#include "gen/generate.h"
#include "tuner/worker.h"

fake_world fake;
lacuna_compiler *fake_compiler;
lacuna_pattern *fake_dense;
const lacuna_problem fake_problem = {.pattern = "dense", .heads = 1, .dim = 32, .batch = 1, .q_len = 32, .k_len = 8};

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names. */
__typeof__(lc_list_choices) __real_lc_list_choices;
__typeof__(lc_generate) __real_lc_generate;
__typeof__(lacuna_device_describe) __real_lacuna_device_describe;
__typeof__(lc_worker_time) __real_lc_worker_time;

lacuna_status __wrap_lc_list_choices(const lc_pattern *pattern, const lacuna_problem *problem, const lc_target *target,
                                     lc_choices **out, lacuna_error *err) {
    fake.listings++;
    if (!fake.candidates[0])
        return __real_lc_list_choices(pattern, problem, target, out, err);
    lc_choices choices = {"fake", 1};
    for (const int *keys = fake.candidates; *keys; keys++)
        arrput(choices.candidates[0], ((lc_candidate){{{[LC_KNOB_KEYS] = (int16_t)*keys}}}));
    *out = NULL;
    arrput(*out, choices);
    return LACUNA_OK;
}

lacuna_status __wrap_lc_generate(const lc_pattern *pattern, const lacuna_problem *problem, const lc_target *target,
                                 const lc_variant *variant, lc_program **out, lacuna_error *err) {
    if (strcmp(variant->lowering, "fake") != 0)
        return __real_lc_generate(pattern, problem, target, variant, out, err);
    int keys = variant->passes[0].values[LC_KNOB_KEYS];
    if (keys == fake.retired)
        return lc_fail(err, LACUNA_INVALID, "no such variant");
    char *kernel = lc_test_read(FIXTURE_FOLDER "/fake.cu", NULL), *text;
    cr_assert_gt(asprintf(&text, "// %d %s\n#define VARIANT %d\n%s", fake.revision, pattern->hash, keys, kernel), 0);
    lc_program *program = *out = calloc(1, sizeof *program);
    program->manifest =
        (lc_manifest){.unit_count = 1, .launch_count = 1, .launches = {{0, "attend", 32, 0, 1, {{{1}}}}}};
    program->sources[0] = lc_expand_includes(text);
    snprintf(program->arch[0], sizeof program->arch[0], "sm_%d", target->arch);
    free(text);
    free(kernel);
    return LACUNA_OK;
}

lacuna_status __wrap_lacuna_device_describe(int device, lacuna_device_info *out, lacuna_error *err) {
    lacuna_status status = __real_lacuna_device_describe(device, out, err);
    if (fake.gpu) {
        snprintf(out->name, sizeof out->name, "%s", fake.gpu);
        out->simulated = false;
    }
    return status;
}

lacuna_status __wrap_lc_worker_time(lc_worker *worker, int count, const lc_hash *programs, lc_effort effort,
                                    double *median_us, lacuna_error *err) {
    LC_TRY(__real_lc_worker_time(worker, count, programs, effort, median_us, err));
    bool final = effort.most_rounds > 100;
    for (int i = 0; fake.gpu && i < count; i++)
        median_us[i] = final ? fake.finals_us[i] : fake.heats_us[fake.timings];
    fake.timings += !final;
    return LACUNA_OK;
}
/* NOLINTEND(bugprone-reserved-identifier) */

void fake_begin(void) {
    lc_test_enter_scratch();
    LC_ASSERT_OK(lacuna_compiler_open(&(lacuna_compiler_options){"test.db"}, &fake_compiler, &err));
    fake_dense = lc_test_pattern("dense", NULL);
    fake = (fake_world){{SOUND_A, SOUND_B}};
}

void fake_end(void) {
    lacuna_pattern_free(fake_dense);
    lacuna_compiler_close(fake_compiler);
    lc_test_leave_scratch();
}

int keys_of(const char *variant) { return (int)strtol(strstr(variant, "keys=") + strlen("keys="), NULL, 10); }

int fake_tune(void) {
    lacuna_tuning *tuning;
    LC_ASSERT_OK(lacuna_tune(fake_compiler, fake_dense, &fake_problem, NULL, &tuning, &err));
    int keys = keys_of(tuning->trials[0].variant);
    lacuna_tuning_free(tuning);
    return keys;
}
