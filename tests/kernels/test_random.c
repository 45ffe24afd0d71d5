/* Seeded random masks, shapes, lowerings and knobs. LACUNA_TEST_SEEDS=first,count runs other seeds. */
#include <criterion/parameterized.h>
#include <stb_ds.h>
#include <stdlib.h>

#include "gen/attention/attention.h"
#include "tests/kernels/harness.h"

/* In each, `size` is from 2 to 41, and `reach` from 1 to 200. */
static const char *const terms[] = {
    "math.abs(q - k + size) <= reach",
    "k < size and q > reach",
    "q // size == k // size and k - q < reach",
    "(q - k) % size == 0 and q - k < 3 * reach",
    "k % size < 2 and k > reach",
    "q % size == 1 and k >= reach",
    "chosen[k] and (k > size or q > reach)",
    "chosen[q] and k ~= size + reach",
    "doc[q] == doc[k] and k - doc.start[k] < size + reach",
    "ids[q] == ids[k] and k > q - size - reach",
    "k // size == random.draw(9, reach, q // size, 0) or k // size == random.draw(9, reach, q // size, 1)",
    "list:has(q, k) and k > size - reach",
    "math.abs(q % size - k % size) <= 2 and math.abs(q // size - k // size) <= reach % 4",
    "(q * k + head) % size == 0 and k < reach",
    "q - k < (head % 3 + 1) * size and k < q + reach",
    "k >= info.k_len - size and q % 2 == reach % 2",
};

static char *random_script(uint64_t *seed) {
    char *text;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    fputs("local chosen, doc, ids = input.flags('chosen'), input.segments('doc'), input.integers('ids')\n"
          "local list = input.blocks('list', { query_block = 24, key_block = 16, entries = 3 })\n"
          "local function one(holds) return holds and 1 or 0 end\n"
          "return { mask = function(q, k, head, info)\n",
          out);
    bool counts = draw(seed, 5) == 0;
    fputs(draw(seed, 2) ? "  if k > q then return false end\n  return " : "  return ", out);
    for (int i = draw(seed, 3); i >= 0; i--) {
        fputs(counts ? "one(" : "(", out);
        int term = draw(seed, sizeof terms / sizeof *terms), size = 2 + draw(seed, 40), reach = 1 + draw(seed, 200);
        fprintf(out, "(function(size, reach) return %s end)(%d, %d)", terms[term], size, reach);
        fputs(i == 0 ? ")\nend" : counts ? ") + " : ") or ", out);
    }
    fputs(draw(seed, 4) ? "}" : ", score = function(s, q, k, head) return s * 0.7 + (k % 5 - head) / 4 end }", out);
    fclose(out);
    return text;
}

static void draw_knobs(const lc_knob_id *list, uint64_t *seed, lc_knobs *knobs) {
    for (; *list != LC_KNOB_COUNT; list++)
        knobs->values[*list] = lc_knob_table[*list].choices[draw(seed, lc_knob_table[*list].choice_count)];
}

/* Any setting that fits, not only one that the cost model likes. */
static lc_knobs random_knobs(const lc_step *step, uint64_t *seed) {
    for (;;) {
        lc_knobs knobs = {0};
        draw_knobs((lc_knob_id[]){LC_KNOB_TEMPLATE, LC_KNOB_ROWS, LC_KNOB_KEYS, LC_KNOB_PACK, LC_KNOB_COUNT}, seed,
                   &knobs);
        draw_knobs(step->model->knobs[knobs.values[LC_KNOB_TEMPLATE]], seed, &knobs);
        draw_knobs(step->model->switches[knobs.values[LC_KNOB_TEMPLATE]], seed, &knobs);
        knobs.values[LC_KNOB_SPLIT] *= draw(seed, 2);
        lc_pass_facts facts;
        lc_resources resources;
        if (!lc_why_shape_unfit(step, &knobs, &facts) && !lc_why_unfit(step, &knobs, &facts, &resources))
            return knobs;
    }
}

static void check_lowering(const lc_job *job, const lc_lowering *lowering, uint64_t *seed) {
    lc_variant variant = {.pass_count = lc_step_count(job, lowering)};
    snprintf(variant.lowering, sizeof variant.lowering, "%s", lc_lowering_name(lowering));
    for (int i = 0; i < variant.pass_count; i++) {
        lc_step step = lc_step_at(job, &lc_forward_model, lowering, i);
        variant.passes[i] = random_knobs(&step, seed);
    }
    char *text = lc_variant_text(&variant);
    lacuna_problem problem = job->problem;
    lacuna_plan *plan = lc_test_plan(job->pattern, &problem, text);
    for (int round = 0; round < 3; round++) {
        problem.k_len = 1 + draw(seed, 600);
        problem.q_len = round == 0 ? problem.k_len : 1 + draw(seed, round == 1 ? 20 : 300);
        lc_workload work;
        LC_ASSERT_OK(lc_workload_make(job->pattern, &problem, *seed, &work, &err));
        int32_t lengths[] = {problem.k_len, draw(seed, problem.k_len + 1)};
        work.call.keys.lengths = lengths;
        lc_test_run(plan, &work);
        lc_workload_free(&work);
    }
    lacuna_plan_close(plan);
    free(text);
}

ParameterizedTestParameters(random, every_lowering_matches_the_reference) {
    static int seeds[1000];
    const char *range = getenv("LACUNA_TEST_SEEDS");
    char *comma;
    int first = (int)strtol(range ? range : "1,12", &comma, 10), count = (int)strtol(comma + 1, NULL, 10) % 1000;
    for (int i = 0; i < count; i++)
        seeds[i] = first + i;
    return cr_make_param_array(int, seeds, count);
}

ParameterizedTest(int *number, random, every_lowering_matches_the_reference) {
    uint64_t seed = *number;
    char *script = random_script(&seed);
    cr_log_info("seed %d:\n%s", *number, script);
    lacuna_pattern *pattern = lc_test_pattern(script, NULL);
    lacuna_problem problem = {.kv_heads = 1 + draw(&seed, 2)};
    problem.heads = problem.kv_heads * (1 + draw(&seed, 3));
    problem.dtype = draw(&seed, 2);
    problem.dim = 32 * (1 + draw(&seed, 3));
    problem.batch = 1 + draw(&seed, 2);
    problem.page_size = draw(&seed, 4) ? 0 : 1 + draw(&seed, 20);

    lacuna_device_info gpu;
    lc_target target;
    lc_job job;
    lc_lowering **lowerings;
    LC_ASSERT_OK(lacuna_device_describe(0, &gpu, &err));
    LC_ASSERT_OK(lc_target_for(gpu.arch, &target, &err));
    LC_ASSERT_OK(lc_job_for(pattern, &problem, &target, &job, &err));
    LC_ASSERT_OK(lc_lower(pattern, false, &lowerings, &err));
    for (int i = 0; i < arrlen(lowerings); i++)
        check_lowering(&job, lowerings[i], &seed);
    lc_lowerings_free(lowerings);
    lacuna_pattern_free(pattern);
    free(script);
}
