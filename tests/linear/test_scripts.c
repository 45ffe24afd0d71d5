/* What a layer's script means, what it may not say, and the calls that a layer refuses. Nothing here compiles CUDA. */
#include <math.h>
#include <stb_ds.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/half.h"
#include "gen/generate.h"
#include "gen/linear/linear.h"
#include "gen/reference/layer.h"
#include "tests/support/support.h"

static const char *const shipped[] = {"linear", "performer", "retnet", "gla", "mamba2", "rwkv6", "mamba1"};

static lacuna_status load(const char *fields, lacuna_pattern **out, lacuna_error *err) {
    char text[512];
    snprintf(text, sizeof text, "local w = %s\nreturn { recurrence = { %s } }",
             strstr(fields, "w[") ? "input.floats('w')" : "0", fields);
    return lacuna_pattern_load_text("layer.lua", text, strlen(text), NULL, out, err);
}

Test(scripts, the_decay_is_what_it_depends_on) {
    static const struct {
        const char *fields;
        lc_decay_kind kind;
        int gate_columns, weights;
    } cases[] = {
        {"scale = 2", LC_NO_DECAY},
        {"decay = -0.1", LC_HEAD_DECAY},
        {"decay = function(at) return w[at.head] end", LC_HEAD_DECAY, 0, 1},
        {"decay = function(at) return at.gate end", LC_STEP_DECAY, 1},
        {"decay = function(at) return w[at.key] end", LC_KEY_DECAY, 0, 32},
        {"decay = function(at) return at.key_gate end", LC_KEY_DECAY, 32},
        {"decay = function(at) return at.value_gate * w[at.cell] end", LC_CELL_DECAY, 64, 32 * 64},
        {"write = function(at) return w[at.value] end", LC_CELL_DECAY, 0, 64},
    };
    for (int i = 0; i < LC_COUNT(cases); i++) {
        lacuna_pattern *pattern;
        lacuna_layer_details details;
        LC_ASSERT_OK(load(cases[i].fields, &pattern, &err));
        LC_ASSERT_OK(lacuna_layer_info(
            pattern, &(lacuna_problem){LACUNA_LINEAR, .heads = 2, .dim = 32, .value_dim = 64}, &details, &err));
        cr_assert(lc_decay_kind_of(pattern->layer) == cases[i].kind &&
                      details.shape.gate_columns == cases[i].gate_columns &&
                      details.inputs[0].entries == cases[i].weights,
                  "%s", cases[i].fields);
        lacuna_pattern_free(pattern);
    }
}

Test(scripts, the_hash_follows_the_meaning) {
    static const char *const others[] = {"decay = function(at) return at.key_gate end",
                                         "decay = function(at) return at.gate end",
                                         "decay = function(at) return at.gate end, reads_first = true",
                                         "normalise = 0",
                                         "normalise = 1e-6",
                                         "scale = 1",
                                         "scale = 2"};
    char hashes[LC_COUNT(others)][33];
    lacuna_pattern *pattern, *gla = lc_test_pattern("gla", NULL);
    for (int i = 0; i < LC_COUNT(others); i++) {
        LC_ASSERT_OK(load(others[i], &pattern, &err));
        memcpy(hashes[i], pattern->hash, sizeof *hashes);
        for (int earlier = 0; earlier < i; earlier++)
            cr_assert_str_neq(hashes[earlier], hashes[i]);
        cr_assert_str_neq(hashes[i], gla->hash);
        lacuna_pattern_free(pattern);
    }
    LC_ASSERT_OK(load("scale = function(a) local root = math.sqrt(a.dim) return 1 / root end, decay = function(a) "
                      "return a['key_gate'] end",
                      &pattern, &err));
    cr_assert_str_eq(pattern->hash, gla->hash);
    lacuna_pattern_free(pattern);
    lacuna_pattern_free(gla);
}

Test(scripts, mistakes_are_named) {
    static const char *const cases[][2] = {
        {"dekay = 0", "no field 'dekay'"},
        {"decay = 'slow'", "a number or a function(at)"},
        {"decay = function(at) return at.gat end", "layer.lua:2"},
        {"feature = function(x, at) return x + at.head end", "at.head"},
        {"decay = function(at) return at.gate + at.key_gate end", "one gate"},
        {"decay = function(at) return w[at.head + 1] end", "no arithmetic"},
        {"decay = function(at) return w[at.head] * w[at.key] end", "just one of"},
        {"bonus = 1", "needs reads_first"},
        {"normalise = true", "must be a number"},
        {"normalise = 0, decay = function(at) return at.value_gate end", "cannot go with normalise"},
        {"peak = function(x) return x end", "need a projection"},
        {"projection = input.floats('p'), features = 48", "multiple of 32"},
        {"scale = input.flags('f') and 1", "input.floats"},
        {"scale = input.floats('f') and 1", "nothing reads the input 'f'"},
        {"feature = function(x) return x > 0 and x end", "boolean"},
    };
    for (int i = 0; i < LC_COUNT(cases); i++) {
        lacuna_pattern *pattern;
        LC_ASSERT_FAILS(load(cases[i][0], &pattern, &err), LACUNA_PATTERN, cases[i][1]);
    }
}

Test(scripts, a_table_limits_the_heads) {
    lacuna_pattern *pattern;
    LC_ASSERT_OK(load("decay = function(at) return ({ -1, -2, -3 })[at.head + 1] end", &pattern, &err));
    cr_assert(pattern->precondition_count == 1 && pattern->preconditions[0].size == LC_SIZE_HEADS &&
              pattern->preconditions[0].most == 3);
    lacuna_pattern_free(pattern);
}

Test(problems, a_layer_has_one_operation) {
    lacuna_pattern *layer = lc_test_pattern("mamba1", NULL), *mask = lc_test_pattern("causal", NULL);
    char *source;
#define EMIT(pattern, ...) lacuna_emit(pattern, &(lacuna_problem){__VA_ARGS__, .heads = 2}, 80, NULL, &source, &err)
    LC_ASSERT_FAILS(EMIT(layer, LACUNA_BACKWARD, .dim = 16), LACUNA_INVALID, "no gradients");
    LC_ASSERT_FAILS(EMIT(layer, LACUNA_ATTENTION, .dim = 32), LACUNA_INVALID, "its operation is 'linear'");
    LC_ASSERT_FAILS(EMIT(layer, LACUNA_LINEAR, .dim = 32, .page_size = 16), LACUNA_INVALID, "no paged");
    LC_ASSERT_FAILS(EMIT(layer, LACUNA_LINEAR, .dim = 128), LACUNA_INVALID, "at most 64");
    LC_ASSERT_FAILS(EMIT(mask, LACUNA_LINEAR, .dim = 32), LACUNA_INVALID, "describes a linear layer");
    lacuna_pattern_free(layer);
    lacuna_pattern_free(mask);
}

Test(problems, every_gpu_prefills_in_parallel_and_decodes_in_one_step) {
    static const int archs[] = {80, 86, 90, 120}, sizes[][2] = {{64, 64}, {128, 128}, {128, 256}};
    for (int i = 0; i < LC_COUNT(shipped) * LC_COUNT(archs) * LC_COUNT(sizes); i++) {
        lacuna_pattern *pattern = lc_test_pattern(shipped[i / 12], NULL);
        int usual = lc_usual_dim(pattern->layer);
        lacuna_problem problem = {LACUNA_LINEAR, .heads = 4, .dim = usual ? usual : sizes[i % 3][0],
                                  .value_dim = sizes[i % 3][1]};
        lc_target target;
        LC_ASSERT_OK(lc_target_for(archs[i / 3 % 4], &target, &err));
        for (problem.q_len = 1; problem.q_len <= 1 << 15; problem.q_len <<= 15) {
            lc_choices *choices;
            LC_ASSERT_OK(lc_list_choices(pattern, &problem, &target, &choices, &err));
            cr_assert_str_eq(choices->lowering, problem.q_len == 1 ? "step" : usual ? "scan" : "chunks");
            cr_assert((lc_first_choice(choices).passes[0].values[LC_KNOB_SPLIT] > 0) == (problem.q_len > 1));
            lc_choices_free(choices);
        }
        lacuna_pattern_free(pattern);
    }
}

/* The check must accept the reference's own results, and see a few percent in one element. */
Test(reference, the_check_is_tight) {
    for (int i = 0; i < LC_COUNT(shipped); i++) {
        lacuna_pattern *pattern = lc_test_pattern(shipped[i], NULL);
        lacuna_problem problem = {LACUNA_LINEAR, .dtype = LACUNA_FP16, .heads = 1,
                                  .dim = 16,     .value_dim = 32,      .q_len = 60};
        lc_workload w;
        LC_ASSERT_OK(lc_workload_make(pattern, &problem, 1, &w, &err));
        LC_ASSERT_OK(lacuna_reference(pattern, &problem, &w.call, &err));
        LC_ASSERT_OK(lacuna_check(pattern, &problem, &w.call, 0, NULL, &err));
        uint16_t *row = lc_element_at(&w.call.out, 0, 59, 0, 0, 2), *largest = row;
        for (int column = 0; column < problem.value_dim; column++)
            largest = (row[column] & 0x7fff) > (*largest & 0x7fff) ? row + column : largest;
        *largest = lc_half_from_double(LACUNA_FP16, 1.03 * lc_half_to_float(LACUNA_FP16, *largest));
        LC_ASSERT_FAILS(lacuna_check(pattern, &problem, &w.call, 0, NULL, &err), LACUNA_COMPILE, "token 59");
        lc_workload_free(&w);
        lacuna_pattern_free(pattern);
    }
}

Test(calls, a_call_must_have_the_layers_tensors) {
    lacuna_pattern *pattern = lc_test_pattern("rwkv6", NULL);
    lacuna_problem problem = {LACUNA_LINEAR, .heads = 2, .dim = 16, .q_len = 4};
    lc_workload w;
    LC_ASSERT_OK(lc_workload_make(pattern, &problem, 1, &w, &err));
    lacuna_call call;
#define REFUSES(change, phrase)                                                                                        \
    call = w.call, (change);                                                                                           \
    LC_ASSERT_FAILS(lacuna_reference(pattern, &problem, &call, &err), LACUNA_INVALID, phrase)
    REFUSES(call.layer = (lacuna_layer_shape){0}, "a state of 16 x 16");
    REFUSES(call.gate.data = NULL, "call.gate.data is NULL");
    REFUSES(call.out_gate = call.v, "reads none");
    REFUSES(call.inputs[0].columns = 2, "needs at least 1 x 32");
    REFUSES(call.queries.total = 8, "no shards");
    lc_workload_free(&w);
    lacuna_pattern_free(pattern);
}
