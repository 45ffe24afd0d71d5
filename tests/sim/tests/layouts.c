/* Checks matrix instructions and TMA against address formulas. Those for bf16 operands agreed with an H200. */
#include "tests/sim/tests/harness.h"

#include <stdio.h>

enum { IMAGE_ELEMENTS = 16384 };

typedef struct {
    int start, leading, stride, swizzle;
    bool transposed;
    int pitch; /* If set, the matrix lies in plain rows of this many bytes. */
} layout;

static CUmodule module;
static int8_t values[IMAGE_ELEMENTS];
static uint16_t *bf16_image, *f16_image;
static float *out;

static void set_up(void) {
    static const uint16_t f16_of[] = {0, 0x3c00, 0x4000, 0x4200, 0x4400, 0x4500, 0x4600, 0x4700, 0x4800};
    open_simulator("sm_90");
    module = load("#include \"layouts.cu\"", "sm_90a");
    bf16_image = device_memory(2 * IMAGE_ELEMENTS);
    f16_image = device_memory(2 * IMAGE_ELEMENTS);
    out = device_memory(128 * 20 * sizeof *out);
    for (int i = 0; i < IMAGE_ELEMENTS; i++) {
        values[i] = (int8_t)(lrand48() % 17 - 8);
        bf16_image[i] = truncate_to_bf16(values[i]);
        f16_image[i] = f16_of[abs(values[i])] | (values[i] < 0) << 15;
    }
}

TestSuite(layouts, .init = set_up);

static int swizzle(int address, int bytes) { return address ^ (address >> 7) % (bytes / 16) << 4; }

static int operand_address(layout l, int row, int k) {
    if (l.pitch)
        return l.start + (l.transposed ? k * l.pitch + row * 2 : row * l.pitch + k * 2);
    if (!l.swizzle)
        return l.start + row / 8 * l.stride + k / 8 * l.leading +
               (l.transposed ? k % 8 * 16 + row % 8 * 2 : row % 8 * 16 + k % 8 * 2);
    if (l.transposed)
        return swizzle(l.start + row * 2 / l.swizzle * l.leading + row * 2 % l.swizzle + k / 8 * l.stride +
                           k % 8 * l.swizzle,
                       l.swizzle);
    return swizzle(l.start + row / 8 * l.stride + row % 8 * l.swizzle + k * 2, l.swizzle);
}

static uint64_t descriptor(layout l) {
    uint64_t mode = l.swizzle == 128 ? 1 : l.swizzle == 64 ? 2 : l.swizzle == 32 ? 3 : 0;
    return l.start >> 4 | (l.leading >> 4) << 16 | (uint64_t)(l.stride >> 4) << 32 | mode << 62;
}

static void check_product(const char *name, uint16_t *image, int threads, int registers, layout a, layout b) {
    uint64_t *descriptors = device_memory(16);
    descriptors[0] = descriptor(a), descriptors[1] = descriptor(b);
    OK(run(function_in(module, name), 1, threads, image, out, descriptors));
    for (int thread = 0; thread < threads; thread++)
        for (int i = 0; i < registers; i++) {
            int row = thread / 32 * 16 + thread % 32 / 4 + i / 2 % 2 * 8, column = i / 4 * 8 + thread % 4 * 2 + i % 2;
            int sum = 0;
            for (int k = 0; k < 16; k++)
                sum += values[operand_address(a, row, k) / 2] * values[operand_address(b, column, k) / 2];
            if (out[thread * registers + i] != (float)sum)
                cr_assert_fail("%s, swizzle %d: row %d, column %d", name, a.swizzle, row, column);
        }
}

/* An operand that is not transposed starts one step of k into its swizzled rows. */
static layout wgmma_layout(int origin, int swizzle_bytes, bool transposed) {
    return (layout){origin + (swizzle_bytes > 32 && !transposed ? 32 : 0), swizzle_bytes ? 2048 : 128, 1024,
                    swizzle_bytes, transposed};
}

static void check_wgmma(void) {
    for (int bytes = 0; bytes <= 128; bytes = bytes ? 2 * bytes : 32)
        for (int transposes = 0; transposes < 4; transposes++) {
            char name[32];
            snprintf(name, sizeof name, "wgmma_%d", transposes);
            layout a = wgmma_layout(0, bytes, transposes / 2), b = wgmma_layout(16384, bytes, transposes % 2);
            check_product(name, bf16_image, 128, 20, a, b);
            if (!transposes)
                check_product("wgmma_f16", f16_image, 128, 20, a, b);
        }
}

static void check_mma(void) {
    const layout a = {0, .pitch = 32}, b = {512, .pitch = 32}, b_transposed = {512, .pitch = 16, .transposed = true};
    check_product("mma_plain", bf16_image, 32, 4, a, b);
    check_product("mma_tf32", bf16_image, 32, 4, a, b);
    check_product("mma_f16", f16_image, 32, 4, a, b);
    check_product("mma_trans", bf16_image, 32, 4, a, b_transposed);
    check_product("mma_moved", bf16_image, 32, 4, a, b_transposed);
}

/* The box hangs over the top and right edges. */
static void check_tma(int row_bytes, CUtensorMapSwizzle mode) {
    enum { PITCH = 128, WIDTH = 100, HEIGHT = 64, TOP = -2 };
    CUtensorMap *map = device_memory(sizeof *map);
    uint16_t *tensor = device_memory(2 * PITCH * HEIGHT), *box = (uint16_t *)out;
    int *corner = device_memory(8), columns = row_bytes / 2, rows = 1024 / row_bytes;
    memcpy(tensor, bf16_image, 2 * PITCH * HEIGHT);
    corner[0] = 104 - columns, corner[1] = TOP;
    OK(cuTensorMapEncodeTiled(map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, tensor, (cuuint64_t[]){WIDTH, HEIGHT},
                              (cuuint64_t[]){2 * PITCH}, (cuuint32_t[]){columns, rows}, (cuuint32_t[]){1, 1}, 0, mode,
                              0, 0));
    OK(run(function_in(module, "tma"), 1, 1, map, box, corner));
    for (int i = 0; i < rows * columns; i++) {
        int x = corner[0] + i % columns, y = TOP + i / columns, stored = (y + 8) * PITCH + x;
        uint16_t expected = x < WIDTH && y >= 0 ? bf16_image[y * PITCH + x] : 0;
        if (box[swizzle(2 * i, mode ? row_bytes : 16) / 2] != expected ||
            tensor[stored] != (x < WIDTH ? expected : bf16_image[stored]))
            cr_assert_fail("rows of %d bytes: element (%d, %d)", row_bytes, x, y);
    }
}

Test(layouts, agree_with_the_formulas) {
    check_wgmma();
    check_mma();
    check_tma(64, CU_TENSOR_MAP_SWIZZLE_NONE);
    check_tma(32, CU_TENSOR_MAP_SWIZZLE_32B);
    check_tma(64, CU_TENSOR_MAP_SWIZZLE_64B);
    check_tma(128, CU_TENSOR_MAP_SWIZZLE_128B);
}
