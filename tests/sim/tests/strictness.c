/* Each kernel of kernels/mistakes.cu must fail, with the driver's error and a message that says why. */
#include "tests/sim/tests/harness.h"

#include <stdio.h>

static void *compile_mistake(const char *name) {
    char source[128];
    snprintf(source, sizeof source, "#define MISTAKE %s\n#include \"mistakes.cu\"", name);
    open_simulator("sm_90");
    capture_stderr();
    return compile(source, "sm_90a");
}

static void expect_failure(const char *name, CUresult error, const char *message) {
    CUmodule module;
    void *cubin = compile_mistake(name);
    OK(cuModuleLoadData(&module, cubin));
    free(cubin);
    void *zeros = memset(device_memory(100), 0, 100);
    OK(cuLaunchKernel(function_in(module, "mistake"), 1, 1, 1, 128, 1, 1, 4096, NULL, (void *[]){&zeros}, NULL));
    EXPECT_RESULT(cuStreamSynchronize(NULL), error);
    EXPECT_RESULT(cuMemsetD8((CUdeviceptr)zeros, 0, 1), error);
    expect_on_stderr(message);
}

#define REPORTS(name, error, message)                                                                                  \
    Test(strictness, name) { expect_failure(#name, CUDA_ERROR_##error, message); }

REPORTS(read_before_the_start, ILLEGAL_ADDRESS, "offset -4 of an allocation of 100 bytes")
REPORTS(misaligned_vector, MISALIGNED_ADDRESS, "must be a multiple of 16")
REPORTS(past_shared, ILLEGAL_ADDRESS, "offset 4096 of 4096 bytes of shared memory")
REPORTS(misaligned_shared, MISALIGNED_ADDRESS, "misaligned shared address")
REPORTS(past_local, ILLEGAL_ADDRESS, "offset 4000 of local memory")
REPORTS(trap, LAUNCH_FAILED, "trapped")
REPORTS(lonely_barrier, LAUNCH_TIMEOUT, "warp 3, lanes 0xffffffff, waits for barrier 2, which 2 of 4 warps")
REPORTS(lane_outside_its_mask, ILLEGAL_INSTRUCTION, "lane 16 is not in its member mask")
REPORTS(too_many_registers, LAUNCH_TIMEOUT, "but the block's pool has 0")
REPORTS(uninitialised_mbarrier, ILLEGAL_INSTRUCTION, "is not initialised")
REPORTS(missing_bytes, LAUNCH_TIMEOUT, "lacks 0 of 1 arrivals and 48 bytes")
REPORTS(no_proxy_fence, LAUNCH_FAILED, "no fence.proxy.async")
REPORTS(no_wgmma_fence, ILLEGAL_INSTRUCTION, "no wgmma.fence")
REPORTS(overwritten_operand, LAUNCH_FAILED, "overwrites operand A")
REPORTS(abandoned_copy, LAUNCH_FAILED, "ended with this copy in flight")

Test(strictness, names_the_source_line_and_its_callers) {
    expect_failure("write_past_the_end", CUDA_ERROR_ILLEGAL_ADDRESS, "offset 100 of an allocation of 100 bytes");
    expect_on_stderr("mistakes.cu:6\n      inlined at mistakes.cu:");
}

Test(strictness, refuses_an_instruction_that_it_lacks) {
    CUmodule module;
    void *cubin = compile_mistake("unknown_instruction");
    EXPECT_RESULT(cuModuleLoadData(&module, cubin), CUDA_ERROR_INVALID_PTX);
    expect_on_stderr("unsupported instruction 'dp4a.s32.s32'");
    free(cubin);
}
