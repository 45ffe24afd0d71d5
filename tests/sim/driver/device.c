/* Start-up, and what the simulated devices say about themselves. */
#include "tests/sim/driver/driver.h"

#include <stdarg.h>
#include <stdio.h>

driver_state lc_driver = {PTHREAD_MUTEX_INITIALIZER};

static const architecture architectures[] = {
    {80, 164 * 1024, 2048, 32}, {86, 100 * 1024, 1536, 16},  {89, 100 * 1024, 1536, 24},
    {90, 228 * 1024, 2048, 32}, {100, 228 * 1024, 2048, 32}, {120, 100 * 1024, 1536, 24},
};

int lc_shared_limit(const architecture *a) { return a->shared_bytes_per_sm - SHARED_START; }

CUresult lc_refuse(CUresult result, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("lacuna-sim: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return result;
}

/* A child of fork cannot use its parent's driver. */
static void forget_after_fork(void) {
    lc_driver.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    lc_driver.forked = true;
}

CUresult lc_check_initialised(void) {
    return lc_driver.device_count && !lc_driver.forked ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult lc_check_device(CUdevice device) {
    return device >= 0 && device < lc_driver.device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static const char *setting(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

static const architecture *find_architecture(const char *name) {
    for (size_t i = 0; i < COUNT_OF(architectures) && !strncmp(name, "sm_", 3); i++)
        if (architectures[i].number == strtol(name + 3, NULL, 10))
            return &architectures[i];
    return NULL;
}

CUresult cuInit(unsigned flags) {
    LOCK();
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (lc_driver.device_count)
        return lc_check_initialised();
    lc_driver.sm_count = (int)strtol(setting("LACUNA_SIM_SMS", "4"), NULL, 10);
    lc_driver.skips_work = strcmp(setting("LACUNA_SIM_SKIP_WORK", "0"), "0") != 0;
    lc_driver.reaches_host_memory = strcmp(setting("LACUNA_SIM_HOST_MEMORY", "0"), "0") != 0;
    if (lc_driver.sm_count < 1)
        return lc_refuse(CUDA_ERROR_NO_DEVICE, "LACUNA_SIM_SMS must be a positive number");
    int count = 0;
    char *names = strdupa(setting("LACUNA_SIM_ARCH", "sm_90"));
    for (char *name; (name = strsep(&names, ",")); count++) {
        if (count == MAX_DEVICES || !find_architecture(name))
            return lc_refuse(
                CUDA_ERROR_NO_DEVICE,
                "LACUNA_SIM_ARCH has '%s'; it takes up to %d of sm_80, sm_86, sm_89, sm_90, sm_100 and sm_120", name,
                MAX_DEVICES);
        lc_driver.devices[count] = (struct CUctx_st){count, .architecture = find_architecture(name)};
    }
    lc_driver.device_count = count;
    pthread_atfork(NULL, NULL, forget_after_fork);
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    *driverVersion = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER();
    *count = lc_driver.device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER();
    TRY(lc_check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    ENTER();
    TRY(lc_check_device(dev));
    snprintf(name, len, "Lacuna simulator (sm_%d)", lc_driver.devices[dev].architecture->number);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    ENTER();
    *bytes = DEVICE_MEMORY_BYTES;
    return lc_check_device(dev);
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    ENTER();
    TRY(lc_check_device(dev));
    const architecture *a = lc_driver.devices[dev].architecture;
#define ROW(name, value)                                                                                               \
    { CU_DEVICE_ATTRIBUTE_##name, value }
    const int rows[][2] = {
        ROW(COMPUTE_CAPABILITY_MAJOR, a->number / 10),
        ROW(COMPUTE_CAPABILITY_MINOR, a->number % 10),
        ROW(MULTIPROCESSOR_COUNT, lc_driver.sm_count),
        ROW(MAX_SHARED_MEMORY_PER_BLOCK, DEFAULT_SHARED_LIMIT),
        ROW(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, lc_shared_limit(a)),
        ROW(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, a->shared_bytes_per_sm),
        ROW(RESERVED_SHARED_MEMORY_PER_BLOCK, SHARED_START),
        ROW(MAX_THREADS_PER_MULTIPROCESSOR, a->threads_per_sm),
        ROW(MAX_BLOCKS_PER_MULTIPROCESSOR, a->blocks_per_sm),
        ROW(MAX_REGISTERS_PER_BLOCK, REGISTERS_PER_SM),
        ROW(MAX_REGISTERS_PER_MULTIPROCESSOR, REGISTERS_PER_SM),
        ROW(MAX_THREADS_PER_BLOCK, 1024),
        ROW(MAX_BLOCK_DIM_X, 1024),
        ROW(MAX_BLOCK_DIM_Y, 1024),
        ROW(MAX_BLOCK_DIM_Z, 64),
        ROW(MAX_GRID_DIM_X, INT32_MAX),
        ROW(MAX_GRID_DIM_Y, UINT16_MAX),
        ROW(MAX_GRID_DIM_Z, UINT16_MAX),
        ROW(WARP_SIZE, LANES),
        ROW(L2_CACHE_SIZE, 1 << 20),
        ROW(CLOCK_RATE, 1000000),
        ROW(MEMORY_CLOCK_RATE, 1000000),
        ROW(GLOBAL_MEMORY_BUS_WIDTH, 512),
        ROW(UNIFIED_ADDRESSING, 1),
        ROW(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1),
        ROW(TENSOR_MAP_ACCESS_SUPPORTED, a->number >= 90),
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i][0] == (int)attrib) {
            *pi = rows[i][1];
            return CUDA_SUCCESS;
        }
    return lc_refuse(CUDA_ERROR_INVALID_VALUE, "device attribute %d is not simulated", attrib);
}

void lacuna_sim_counters(lacuna_sim_counts *counts, int reset) {
    LOCK();
    if (counts)
        *counts = lc_driver.counts;
    if (reset)
        lc_driver.counts = (lacuna_sim_counts){0};
}
