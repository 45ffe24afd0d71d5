/* See harness.h. Criterion runs each test in a process of its own, so each has a fresh driver. */
#include "tests/sim/tests/harness.h"

#include <nvrtc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void open_simulator(const char *architectures) {
    CUcontext context;
    setenv("LACUNA_SIM_ARCH", architectures, 1);
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
}

void *compile(const char *source, const char *target) {
    const char *options[] = {"-arch", target, "-lineinfo", "--no-cache", "-default-device", "-I", KERNEL_FOLDER};
    nvrtcProgram program;
    size_t bytes;
    nvrtcCreateProgram(&program, source, "test.cu", 0, NULL, NULL);
    nvrtcResult result = nvrtcCompileProgram(program, sizeof options / sizeof *options, options);
    (result ? nvrtcGetProgramLogSize : nvrtcGetCUBINSize)(program, &bytes);
    char *output = malloc(bytes);
    (result ? nvrtcGetProgramLog : nvrtcGetCUBIN)(program, output);
    cr_assert_eq(result, NVRTC_SUCCESS, "%s", output);
    nvrtcDestroyProgram(&program);
    return output;
}

CUmodule load(const char *source, const char *target) {
    CUmodule module;
    void *cubin = compile(source, target);
    OK(cuModuleLoadData(&module, cubin));
    free(cubin);
    return module;
}

CUfunction function_in(CUmodule module, const char *name) {
    CUfunction function;
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

void *device_memory(size_t bytes) {
    CUdeviceptr address;
    OK(cuMemAlloc(&address, bytes));
    return (void *)address;
}

CUresult run(CUfunction function, unsigned blocks, unsigned threads, void *a, void *b, void *c) {
    OK(cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, NULL, (void *[]){&a, &b, &c}, NULL));
    return cuCtxSynchronize();
}

char *read_kernel(const char *name) {
    char path[4096], *text = NULL;
    size_t capacity = 0;
    snprintf(path, sizeof path, "%s/%s", KERNEL_FOLDER, name);
    FILE *file = fopen(path, "r");
    cr_assert(file && getdelim(&text, &capacity, 0, file) > 0, "cannot read %s", path);
    fclose(file);
    return text;
}

void capture_stderr(void) { dup2(memfd_create("stderr", 0), STDERR_FILENO); }

void expect_on_stderr(const char *text) {
    char written[16384] = "";
    cr_assert_geq(pread(STDERR_FILENO, written, sizeof written - 1, 0), 0);
    cr_assert(strstr(written, text), "'%s' is not in:\n%s", text, written);
}

typedef union {
    float value;
    uint32_t bits;
} float_bits;

float from_bf16(uint16_t bits) { return (float_bits){.bits = (uint32_t)bits << 16}.value; }
uint16_t truncate_to_bf16(float value) { return (float_bits){value}.bits >> 16; }
