/* Encodes tensor maps, within the limits that cuda.h documents. */
#include "tests/sim/machine/tensor_map.h"
#include "tests/sim/driver/driver.h"

#define REQUIRE(condition, what)                                                                                       \
    if (!(condition))                                                                                                  \
    return lc_refuse(CUDA_ERROR_INVALID_VALUE, "a tensor map needs %s", what)

static CUresult check_addresses(const CUtensorMap *map, const void *address) {
    if (lc_current_context()->architecture->number < 90)
        return lc_refuse(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need sm_90 or later");
    REQUIRE(map && (uintptr_t)map % 64 == 0, "to be stored at a multiple of 64 bytes");
    REQUIRE(address && (uintptr_t)address % 16 == 0, "a base address that is a multiple of 16");
    return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType, cuuint32_t tensorRank,
                                void *globalAddress, const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                const cuuint32_t *boxDim, const cuuint32_t *elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion l2Promotion, CUtensorMapFloatOOBfill oobFill) {
    static const u8 element_bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4}; /* By CUtensorMapDataType. */
    ENTER_CONTEXT();
    TRY(check_addresses(tensorMap, globalAddress));
    REQUIRE(tensorDataType < COUNT_OF(element_bytes) && !interleave && swizzle <= CU_TENSOR_MAP_SWIZZLE_128B,
            "whole bytes, no interleaving and a plain swizzle in the simulator");
    REQUIRE(tensorRank >= 1 && tensorRank <= MAX_TENSOR_RANK, "a rank from 1 to 5");
    REQUIRE(l2Promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "a known L2 promotion");
    REQUIRE(!oobFill || tensorDataType >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16, "a float type to fill with NaN");
    tensor_map map = {(u64)globalAddress,
                      .mark = TENSOR_MAP_MARK,
                      .rank = tensorRank,
                      .element_bytes = element_bytes[tensorDataType],
                      .swizzle_bytes = swizzle ? 16 << swizzle : 0,
                      .fills_with_nan = oobFill};
    u64 box_bytes = map.element_bytes;
    for (u32 axis = 0; axis < tensorRank; axis++) {
        map.sizes[axis] = globalDim[axis];
        map.stride_bytes[axis] = axis ? globalStrides[axis - 1] : 0;
        REQUIRE(map.sizes[axis] - 1 <= UINT32_MAX, "sizes from 1 to 2^32");
        REQUIRE(map.stride_bytes[axis] % 16 == 0 && map.stride_bytes[axis] < 1ull << 40,
                "strides that are multiples of 16 below 2^40");
        REQUIRE(boxDim[axis] - 1 < 256, "box sizes from 1 to 256");
        REQUIRE(elementStrides[axis] - 1 < 8, "element strides from 1 to 8");
        map.steps[axis] = axis ? elementStrides[axis] : 1;
        map.box[axis] = round_up(boxDim[axis], map.steps[axis]) / map.steps[axis];
        box_bytes *= map.box[axis];
    }
    u32 row_bytes = boxDim[0] * map.element_bytes;
    REQUIRE(row_bytes % 16 == 0, "a box whose rows are a multiple of 16 bytes");
    REQUIRE(!swizzle || row_bytes <= map.swizzle_bytes, "a box that is no wider than its swizzle");
    REQUIRE(box_bytes <= (u64)lc_current_context()->architecture->shared_bytes_per_sm,
            "a box that fits in shared memory");
    memset((void *)tensorMap, 0, sizeof *tensorMap);
    memcpy((void *)tensorMap, &map, sizeof map);
    return CUDA_SUCCESS;
}

CUresult cuTensorMapReplaceAddress(CUtensorMap *tensorMap, void *globalAddress) {
    ENTER_CONTEXT();
    TRY(check_addresses(tensorMap, globalAddress));
    tensor_map *map = (tensor_map *)tensorMap;
    REQUIRE(map->mark == TENSOR_MAP_MARK, "to be encoded before its address is replaced");
    map->address = (u64)globalAddress;
    return CUDA_SUCCESS;
}
