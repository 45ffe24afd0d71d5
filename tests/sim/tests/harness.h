/* What the simulator's tests share: compiling CUDA text, and launching it through the driver API. */
#pragma once

#include <criterion/criterion.h>
#include <cuda.h>
#include <stdint.h>

#define EXPECT_RESULT(call, expected)                                                                                  \
    do {                                                                                                               \
        CUresult actual_ = (call);                                                                                     \
        cr_assert_eq(actual_, expected, "%s gave %d", #call, actual_);                                                 \
    } while (0)
#define OK(call) EXPECT_RESULT(call, CUDA_SUCCESS)

/* Starts the driver with these architectures, and makes the first device current. */
void open_simulator(const char *architectures);
/* The text may include the files of kernels/. The caller frees the cubin. */
void *compile(const char *source, const char *target);
CUmodule load(const char *source, const char *target);
CUfunction function_in(CUmodule module, const char *name);
/* Returns device memory, which the test may also touch directly. */
void *device_memory(size_t bytes);
/* Launches a kernel whose parameters are up to three pointers, and returns the result of waiting for it. */
CUresult run(CUfunction function, unsigned blocks, unsigned threads, void *a, void *b, void *c);
/* Returns the text of a file in kernels/, which the caller frees. */
char *read_kernel(const char *name);
/* Sends stderr to a file, and checks what has been written there. */
void capture_stderr(void);
void expect_on_stderr(const char *text);

float from_bf16(uint16_t bits);
uint16_t truncate_to_bf16(float value);
