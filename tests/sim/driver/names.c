/* Finds functions and errors by name. */
#include "tests/sim/driver/driver.h"

#include <dlfcn.h>
#include <stdio.h>

/* The functions whose second version came late. For any other that has one, every caller gets the second. */
static const struct {
    const char *name;
    int second_version;
} revisions[] = {
    {"cuGetProcAddress", 12000}, {"cuStreamGetCtx", 12050},   {"cuEventElapsedTime", 12080},
    {"cuCtxGetDevice", 13000},   {"cuCtxSynchronize", 13000},
};

CUresult cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *symbolStatus) {
    if (cudaVersion > CUDA_VERSION || flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
        return CUDA_ERROR_INVALID_VALUE;
    bool second = true;
    for (size_t i = 0; i < COUNT_OF(revisions); i++)
        if (!strcmp(symbol, revisions[i].name))
            second = cudaVersion >= revisions[i].second_version;
    char versioned[128];
    snprintf(versioned, sizeof versioned, "%s%s", symbol, strcmp(symbol, "cuGraphInstantiate") ? "_v2" : "WithFlags");
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    *pfn = second ? dlsym(self, versioned) : NULL;
    if (!*pfn && !strstr(symbol, "_v2"))
        *pfn = dlsym(self, symbol);
    dlclose(self);
    if (symbolStatus)
        *symbolStatus = *pfn ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *symbol, void **function, int version, cuuint64_t flags) {
    return cuGetProcAddress_v2(symbol, function, version, flags, NULL);
}

/* NVRTC asks for the driver's private cache unless it is given --no-cache. */
CUresult cuGetExportTable(const void **ppExportTable, const CUuuid *pExportTableId) {
    (void)pExportTableId;
    *ppExportTable = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

#define ERROR(name, text)                                                                                              \
    { CUDA_ERROR_##name, "CUDA_ERROR_" #name, text }

static const struct {
    CUresult code;
    const char *name, *text;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "the driver is not initialised"),
    ERROR(NO_DEVICE, "no device"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_IMAGE, "invalid kernel image"),
    ERROR(INVALID_CONTEXT, "invalid context"),
    ERROR(NO_BINARY_FOR_GPU, "no kernel image for this device"),
    ERROR(INVALID_PTX, "the PTX is not supported"),
    ERROR(INVALID_HANDLE, "invalid handle"),
    ERROR(ILLEGAL_STATE, "not possible in the present state"),
    ERROR(NOT_FOUND, "symbol not found"),
    ERROR(ILLEGAL_ADDRESS, "illegal memory access"),
    ERROR(LAUNCH_OUT_OF_RESOURCES, "too many resources for a launch"),
    ERROR(LAUNCH_TIMEOUT, "the kernel did not end"),
    ERROR(CONTEXT_IS_DESTROYED, "the context is destroyed"),
    ERROR(ASSERT, "an assertion failed in a kernel"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "the host memory is not registered"),
    ERROR(ILLEGAL_INSTRUCTION, "illegal instruction"),
    ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    ERROR(INVALID_PC, "invalid program counter"),
    ERROR(LAUNCH_FAILED, "the kernel failed"),
    ERROR(NOT_SUPPORTED, "not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error voided the capture"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "the capture began in another stream"),
    ERROR(STREAM_CAPTURE_ISOLATION, "a capture cannot depend on work outside it"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    ERROR(CAPTURED_EVENT, "the event was recorded in a capture"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread"),
};

static CUresult describe(CUresult code, bool as_name, const char **out) {
    *out = NULL;
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (errors[i].code == code)
            *out = as_name ? errors[i].name : errors[i].text;
    return *out ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **pStr) { return describe(error, true, pStr); }
CUresult cuGetErrorString(CUresult error, const char **pStr) { return describe(error, false, pStr); }
