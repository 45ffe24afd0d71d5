/* Linear layers through the command, and `lacuna compare`. */
#include <math.h>
#include <string.h>

#include "common/error.h"
#include "tests/cli/harness.h"

COMMAND_SUITE(layers);

enum { TOKENS = 3, DIM = 16, BF16_ONE = 0x3f80 };

/* With q, k and v all ones, a cell of the state follows s = s / 2 + 1, and `out` is 16 s / sqrt(16). */
Test(layers, run_takes_and_returns_the_state) {
    uint16_t ones[TOKENS * DIM];
    float gate[TOKENS * DIM], state[DIM * DIM];
    for (int i = 0; i < DIM * DIM; i++)
        ones[i % LC_COUNT(ones)] = BF16_ONE, gate[i % LC_COUNT(gate)] = logf(0.5F), state[i] = 10;
    const lc_array arrays[] = {{"q", LC_ELEMENT_BF16, 4, {1, TOKENS, 1, DIM}, ones},
                               {"k", LC_ELEMENT_BF16, 4, {1, TOKENS, 1, DIM}, ones},
                               {"v", LC_ELEMENT_BF16, 4, {1, TOKENS, 1, DIM}, ones},
                               {"state", LC_ELEMENT_F32, 4, {1, 1, DIM, DIM}, state},
                               {"gate", LC_ELEMENT_F32, 4, {1, TOKENS, 1, DIM}, gate}};
    write_tensors("in.safetensors", arrays, LC_COUNT(arrays));
    succeeds("lacuna run gla --input in.safetensors --output gpu.safetensors --float32-out --check");
    succeeds("lacuna run gla --input in.safetensors --output cpu.safetensors --float32-out --reference");
    for (int i = 0; i < 2; i++) {
        lc_tensor_file *file = read_tensors(i ? "cpu.safetensors" : "gpu.safetensors");
        float out[TOKENS * DIM];
        memcpy(out, lc_tensor_file_find(file, "out")->data, sizeof out);
        memcpy(state, lc_tensor_file_find(file, "state")->data, sizeof state);
        cr_assert(fabsf(out[0] - 24) < 0.01F && fabsf(out[2 * DIM] - 12) < 0.01F && fabsf(state[17] - 3) < 0.01F);
        lc_tensor_file_free(file);
    }
    fails("lacuna run rwkv6 --input in.safetensors --check", "16 floats for each of 1 heads");
    fails("lacuna run mamba2 --input in.safetensors --check", "as [batch, token, head]");
    write_tensors("in.safetensors", arrays, LC_COUNT(arrays) - 1);
    fails("lacuna run gla --input in.safetensors --check", "no tensor 'gate'");
}

Test(layers, the_other_commands_take_a_layer) {
    cr_assert(strstr(succeeds("lacuna show rwkv6 --tokens 64"), "read before its update"));
    cr_assert(strstr(succeeds("lacuna explain mamba1"), "128 x 16"));
    cr_assert(strstr(text_at(succeeds_with_json("lacuna explain retnet --heads 4 --json"), "kernels"), "link_pieces"));
    succeeds("lacuna run linformer --set keys=8 --random --tokens 20 --heads 1 --dim 32 --reference --check");
    succeeds("lacuna tune mamba2 --tokens 1 --heads 2 --kv-heads 1 --dim 16 --candidates 2");
    const cJSON *run =
        succeeds_with_json("lacuna run mamba2 --random --tokens 1 --heads 2 --kv-heads 1 --dim 16 --check --json");
    cr_assert(cJSON_IsFalse(json_at(run, "compiled")));
    fails("lacuna build mamba1 --backward", "no gradients");
}

Test(layers, compare_counts_work_and_finds_crossovers) {
    const cJSON *report = succeeds_with_json("lacuna compare causal sliding_window:window=128 retnet mamba1 linformer "
                                             "--tokens 32..1000 --heads 2 --dim 64 --no-run --json --svg plot.svg");
    cr_assert(cJSON_GetArraySize(json_at(report, "results")) == 6 * 5 && cJSON_IsNull(json_at(report, "gpu")));
    cr_assert(number_at(report, "results.25.prefill_flops") == 1000 * 1001 / 2.0 * 2 * 4 * 64);
    cr_assert(number_at(report, "results.25.cache_bytes") == 1000 * 2 * 256);
    cr_assert(number_at(report, "results.26.cache_bytes") == 128 * 2 * 256);
    cr_assert(number_at(report, "results.27.cache_bytes") == 2 * 64 * 64 * 4);
    cr_assert(number_at(report, "results.28.cache_bytes") == 2 * 64 * 16 * 4);
    cr_assert(cJSON_IsNull(json_at(report, "results.29.decode_flops")) &&
              cJSON_IsNull(json_at(report, "results.25.prefill_us")));
    cr_assert(strstr(succeeds("cat plot.svg"), "sliding_window window=128"));

    /* A state of 64 x 64 floats is as large as 64 tokens of cache, which lies between the two lengths. */
    const char *words = succeeds("lacuna compare causal retnet --tokens 16,1k --heads 2 --dim 64 --no-run");
    cr_assert(strstr(words, "Past about 64 tokens, retnet keeps a smaller cache than causal."), "%s", words);
    fails("lacuna compare causal --tokens 4k..1k", "a range that rises");
    fails("lacuna compare sliding_window:window=1,2", "once for each");
}
