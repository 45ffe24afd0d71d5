/* The NVIDIA driver, loaded when it is first needed, and one device's primary context. */
#ifndef LC_DRIVER_H
#define LC_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>

#include "include/lacuna.h"

/* Field, symbol, and the version that fixes the symbol's signature. */
#define LC_DRIVER_FUNCTIONS(X)                                                                                         \
    X(init, cuInit, 2000)                                                                                              \
    X(error_name, cuGetErrorName, 6000)                                                                                \
    X(device_count, cuDeviceGetCount, 2000)                                                                            \
    X(device_get, cuDeviceGet, 2000)                                                                                   \
    X(device_name, cuDeviceGetName, 2000)                                                                              \
    X(device_attribute, cuDeviceGetAttribute, 2000)                                                                    \
    X(context_retain, cuDevicePrimaryCtxRetain, 7000)                                                                  \
    X(context_release, cuDevicePrimaryCtxRelease, 11000)                                                               \
    X(context_push, cuCtxPushCurrent, 4000)                                                                            \
    X(context_pop, cuCtxPopCurrent, 4000)                                                                              \
    X(synchronize, cuStreamSynchronize, 2000)                                                                          \
    X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010)                                                 \
    X(module_load, cuModuleLoadData, 2000)                                                                             \
    X(module_unload, cuModuleUnload, 2000)                                                                             \
    X(module_function, cuModuleGetFunction, 2000)                                                                      \
    X(function_set_attribute, cuFuncSetAttribute, 9000)                                                                \
    X(launch, cuLaunchKernelEx, 11060)                                                                                 \
    X(encode_map, cuTensorMapEncodeTiled, 12000)                                                                       \
    X(allocate, cuMemAlloc, 3020)                                                                                      \
    X(free, cuMemFree, 3020)                                                                                           \
    X(upload, cuMemcpyHtoD, 3020)                                                                                      \
    X(download, cuMemcpyDtoH, 3020)                                                                                    \
    X(fill, cuMemsetD8Async, 3020)                                                                                     \
    X(event_create, cuEventCreate, 2000)                                                                               \
    X(event_destroy, cuEventDestroy, 4000)                                                                             \
    X(event_record, cuEventRecord, 2000)                                                                               \
    X(event_elapsed, cuEventElapsedTime, 2000)

#define LC_DRIVER_FIELD(field, symbol, version) PFN_##symbol##_v##version field;

typedef struct {
    LC_DRIVER_FUNCTIONS(LC_DRIVER_FIELD)
} lc_driver;

typedef struct {
    lc_driver driver;
    lacuna_device_info info;
    CUdevice handle;
    CUcontext context;
} lc_device;

bool lc_is_simulator(const char *gpu_name);

/* Retains the device's primary context, which frameworks use too, so that their pointers and streams are valid. */
lacuna_status lc_device_open(int ordinal, lc_device *out, lacuna_error *err);
void lc_device_close(lc_device *device); /* Accepts a zeroed device, and one that failed to open. */

/* Driver calls go between these two, which leave the thread's current context as they found it. */
lacuna_status lc_device_enter(const lc_device *device, lacuna_error *err);
void lc_device_leave(const lc_device *device);

/* LACUNA_OK if the driver's `result` is success; else fails with "cannot <action>: <the driver's error>". */
lacuna_status lc_cuda(const lc_driver *driver, CUresult result, const char *action, lacuna_error *err);

#endif
