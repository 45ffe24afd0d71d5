/* Loading the NVIDIA driver, and describing and opening its devices. */
#include "runtime/driver.h"

#include <dlfcn.h>
#include <string.h>

#include "common/error.h"

#define DRIVER_ROW(field, symbol, version) {#symbol, version, offsetof(lc_driver, field)},

static const struct {
    const char *symbol;
    int version;
    size_t offset;
} functions[] = {LC_DRIVER_FUNCTIONS(DRIVER_ROW)};

static const char *error_name(const lc_driver *driver, CUresult result) {
    const char *name = NULL;
    return driver->error_name(result, &name) == CUDA_SUCCESS && name ? name : "an unknown error";
}

lacuna_status lc_cuda(const lc_driver *driver, CUresult result, const char *action, lacuna_error *err) {
    if (result == CUDA_SUCCESS)
        return LACUNA_OK;
    return lc_fail(err, result == CUDA_ERROR_OUT_OF_MEMORY ? LACUNA_NO_MEMORY : LACUNA_CUDA, "cannot %s: %s (%d)",
                   action, error_name(driver, result), result);
}

/* The driver is never unloaded: it keeps threads of its own. */
static lacuna_status load_driver(lc_driver *driver, int *device_count, lacuna_error *err) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return lc_fail(err, LACUNA_NO_DRIVER, "no NVIDIA driver was found (%s)", dlerror());
    PFN_cuGetProcAddress_v12000 find = (PFN_cuGetProcAddress_v12000)dlsym(library, "cuGetProcAddress_v2");
    if (!find)
        return lc_fail(err, LACUNA_NO_DRIVER, "the NVIDIA driver is too old: Lacuna needs one for CUDA 12 or later");
    for (int i = 0; i < LC_COUNT(functions); i++) {
        void *address = NULL;
        CUdriverProcAddressQueryResult found;
        CUresult result =
            find(functions[i].symbol, &address, functions[i].version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found);
        if (result != CUDA_SUCCESS || !address)
            return lc_fail(err, LACUNA_NO_DRIVER, "libcuda.so.1 is not a working NVIDIA driver: it has no %s",
                           functions[i].symbol);
        memcpy((char *)driver + functions[i].offset, &address, sizeof address);
    }
    CUresult result = driver->init(0);
    if (result == CUDA_SUCCESS)
        result = driver->device_count(device_count);
    if (result != CUDA_SUCCESS || *device_count == 0)
        return lc_fail(err, LACUNA_NO_DRIVER, "the NVIDIA driver found no usable GPU (%s)", error_name(driver, result));
    return LACUNA_OK;
}

bool lc_is_simulator(const char *gpu_name) { return strcasestr(gpu_name, "simulat") != NULL; }

static lacuna_status describe(int ordinal, lc_device *device, lacuna_error *err) {
    *device = (lc_device){0};
    const lc_driver *driver = &device->driver;
    int count = 0;
    LC_TRY(load_driver(&device->driver, &count, err));
    if (ordinal < 0 || ordinal >= count)
        return lc_fail(err, LACUNA_INVALID, "there is no device %d: they count from 0 to %d", ordinal, count - 1);

    lacuna_device_info *info = &device->info;
    int major = 0, minor = 0;
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } facts[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &info->sm_count},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &info->shared_bytes_per_block},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, &info->shared_bytes_per_sm},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &info->l2_bytes},
    };
    CUresult result = driver->device_get(&device->handle, ordinal);
    if (result == CUDA_SUCCESS)
        result = driver->device_name(info->name, sizeof info->name - 1, device->handle);
    for (int i = 0; i < LC_COUNT(facts) && result == CUDA_SUCCESS; i++)
        result = driver->device_attribute(facts[i].value, facts[i].attribute, device->handle);
    info->arch = 10 * major + minor;
    info->simulated = lc_is_simulator(info->name);
    return lc_cuda(driver, result, "describe the GPU", err);
}

lacuna_status lacuna_device_count(int *count, lacuna_error *err) {
    lc_driver driver;
    *count = 0;
    return load_driver(&driver, count, err);
}

lacuna_status lacuna_device_describe(int device, lacuna_device_info *out, lacuna_error *err) {
    lc_device described;
    lacuna_status status = describe(device, &described, err);
    *out = described.info;
    return status;
}

lacuna_status lc_device_open(int ordinal, lc_device *out, lacuna_error *err) {
    LC_TRY(describe(ordinal, out, err));
    CUcontext context;
    LC_TRY(lc_cuda(&out->driver, out->driver.context_retain(&context, out->handle), "open the GPU", err));
    out->context = context;
    return LACUNA_OK;
}

void lc_device_close(lc_device *device) {
    if (device->context)
        device->driver.context_release(device->handle);
    device->context = NULL;
}

lacuna_status lc_device_enter(const lc_device *device, lacuna_error *err) {
    return lc_cuda(&device->driver, device->driver.context_push(device->context), "use the GPU's context", err);
}

void lc_device_leave(const lc_device *device) {
    CUcontext popped;
    device->driver.context_pop(&popped);
}
