// Dense bf16 attention for one head of size 32, a lane to each column. VARIANT picks a fault; fake.h names them.
#include "templates/base/base.cuh"

DEVICE uint16_t *element(const lacuna_tensor &tensor, int token) {
    return (uint16_t *)tensor.data + token * tensor.token_stride + threadIdx.x;
}

DEVICE float load(const lacuna_tensor &tensor, int token) { return __uint_as_float(*element(tensor, token) << 16); }

#if VARIANT == 192
// Values that are all live at once, in more registers than the launch bounds leave.
#define BOUNDS 1024, 2
DEVICE float crowd(float sum) {
    float held[96];
    UNROLL
    for (int i = 0; i < 96; i++)
        held[i] = sum = __shfl_xor_sync(ALL_LANES, sum * sum, 1);
    UNROLL
    for (int i = 96; i-- > 0;)
        sum = sum * sum + held[i];
    return sum;
}
#else
#define BOUNDS 32, 1
DEVICE float crowd(float) { return 0; }
#endif

extern "C" __global__ void __launch_bounds__(BOUNDS) attend(const __grid_constant__ lc_params params) {
    const lacuna_call &call = params.call;
    const int rows = call.queries.capacity;
    if (VARIANT == 144)
        __trap();
    while (VARIANT == 160 && *(volatile uint16_t *)call.q.data != 0xffff)
        continue;
#if VARIANT == 176
    this does not compile;
#endif
    NO_UNROLL
    for (int row = VARIANT == 112 ? rows / 2 : 0; row < (VARIANT == 96 ? rows / 2 : rows); row++) {
        float total = 0, sum = call.batch < 0 ? crowd(load(call.q, row)) : 0;
        NO_UNROLL
        for (int key = 0; key < call.keys.capacity; key++) {
            float score = load(call.q, row) * load(call.k, key);
            for (int step = 1; step < 32; step *= 2)
                score += __shfl_xor_sync(ALL_LANES, score, step);
            float weight = fast_exp2(score * call.scale * LOG2_E);
            total += weight;
            sum += weight * load(call.v, key);
        }
        float result = __fdividef(sum, total) * (VARIANT == 80 ? 1.1f : 1);
        *element(call.out, row) = (__float_as_uint(result) + 0x8000) >> 16;
        if (threadIdx.x == 0)
            ((float *)call.lse.data)[row * call.lse.token_stride] = __log2f(total) * LN_2;
    }
    if (VARIANT == 128)
        *element(call.out, rows) = 0;
}
