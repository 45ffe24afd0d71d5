/* Finding NVRTC, compiling one unit, and reading what ptxas says of it. */
#include "tuner/nvrtc.h"

#include <dlfcn.h>
#include <limits.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/error.h"

#define NVRTC_FUNCTIONS(X)                                                                                             \
    X(nvrtcVersion)                                                                                                    \
    X(nvrtcGetErrorString)                                                                                             \
    X(nvrtcCreateProgram)                                                                                              \
    X(nvrtcDestroyProgram)                                                                                             \
    X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)

#define NVRTC_FIELD(name) __typeof__(name) *(name);
#define NVRTC_ROW(name) {#name, offsetof(lc_nvrtc, name)},

struct lc_nvrtc {
    NVRTC_FUNCTIONS(NVRTC_FIELD)
    int major, minor;
};

static const struct {
    const char *symbol;
    size_t offset;
} functions[] = {NVRTC_FUNCTIONS(NVRTC_ROW)};

static const char *const sonames[] = {"libnvrtc.so.13", "libnvrtc.so.12"};

/* -lineinfo keeps the PTX in the cubin, for profilers and for the simulator, and does not change the machine code. */
static const char *const kernel_options[] = {"-std=c++17", "-default-device", "-diag-suppress=177", "-lineinfo",
                                             "--ptxas-options=-v"};

/* `folder` is "" to let the loader search. */
static void *open_in(const char *folder) {
    void *library = NULL;
    for (int i = 0; !library && i < LC_COUNT(sonames); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s%s", folder, *folder ? "/" : "", sonames[i]);
        library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    return library;
}

static void *open_library(const char *path) {
    struct stat facts;
    if (path && *path)
        return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode) ? open_in(path) : dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *library = open_in("");
    library = library ? library : open_in(LC_NVRTC_FOLDER);
    return library ? library : open_in("/usr/local/cuda/lib64");
}

/* NVRTC opens its builtins by their bare name, which fails in a folder that the loader does not search unless they are
 * loaded already. If they are not beside it, the loader may still find them. */
static void preload_builtins(const lc_nvrtc *nvrtc) {
    Dl_info library;
    const char *slash = dladdr((void *)nvrtc->nvrtcVersion, &library) ? strrchr(library.dli_fname, '/') : NULL;
    if (!slash)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - library.dli_fname), library.dli_fname,
             nvrtc->major, nvrtc->minor);
    dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

lacuna_status lc_nvrtc_load(const char *path, lc_nvrtc **out, lacuna_error *err) {
    *out = NULL;
    void *library = open_library(path ? path : getenv("LACUNA_NVRTC"));
    if (!library)
        return lc_fail(err, LACUNA_IO,
                       "cannot load NVRTC (%s). Install the CUDA toolkit or the nvidia-cuda-nvrtc wheel, "
                       "and set LACUNA_NVRTC to the folder that holds libnvrtc",
                       dlerror());
    lc_nvrtc nvrtc = {0};
    for (int i = 0; i < LC_COUNT(functions); i++) {
        void *address = dlsym(library, functions[i].symbol);
        if (!address)
            return lc_fail(err, LACUNA_IO, "the library given as NVRTC has no %s", functions[i].symbol);
        memcpy((char *)&nvrtc + functions[i].offset, &address, sizeof address);
    }
    nvrtc.nvrtcVersion(&nvrtc.major, &nvrtc.minor);
    preload_builtins(&nvrtc);
    if (!(*out = malloc(sizeof nvrtc)))
        return lc_no_memory(err);
    **out = nvrtc;
    return LACUNA_OK;
}

lc_hash lc_cubin_key(const lc_nvrtc *nvrtc, const char *source, const char *arch) {
    lc_hash key = lc_hash_of(source, strlen(source));
    for (int i = 0; i < LC_COUNT(kernel_options); i++)
        key = lc_hash_format("%s %s", key.text, kernel_options[i]);
    return lc_hash_format("%s %s %d.%d", key.text, arch, nvrtc ? nvrtc->major : 0, nvrtc ? nvrtc->minor : 0);
}

/* ptxas writes "N bytes spill stores" for each function, and "wgmma.mma_async instructions are serialized". */
static void read_ptxas_report(const char *log, lc_cubin *cubin) {
    for (const char *phrase = log; (phrase = strstr(phrase, " bytes spill stores")); phrase++) {
        const char *number = phrase;
        while (number > log && number[-1] >= '0' && number[-1] <= '9')
            number--;
        cubin->spill_bytes += (int)strtol(number, NULL, 10);
    }
    cubin->serialised = strstr(log, "instructions are serialized") != NULL;
}

static nvrtcResult run_compiler(const lc_nvrtc *nvrtc, nvrtcProgram program, const char *arch) {
    char target[32];
    snprintf(target, sizeof target, "-arch=%s", arch);
    const char *options[LC_COUNT(kernel_options) + 2] = {target};
    memcpy(options + 1, kernel_options, sizeof kernel_options);
    int count = 1 + LC_COUNT(kernel_options);
    /* NVRTC's own cache would start the driver, and on a hit would give no ptxas report. */
    if (nvrtc->major * 100 + nvrtc->minor >= 1209)
        options[count++] = "--no-cache";
    return nvrtc->nvrtcCompileProgram(program, count, options);
}

static lacuna_status compile(const lc_nvrtc *nvrtc, nvrtcProgram program, const char *arch, lc_cubin *out,
                             lacuna_error *err) {
    nvrtcResult result = run_compiler(nvrtc, program, arch);
    size_t log_bytes = 0;
    nvrtc->nvrtcGetProgramLogSize(program, &log_bytes);
    char *log = calloc(log_bytes + 1, 1);
    if (!log)
        return lc_no_memory(err);
    nvrtc->nvrtcGetProgramLog(program, log);
    read_ptxas_report(log, out);
    if (result == NVRTC_SUCCESS)
        result = nvrtc->nvrtcGetCUBINSize(program, &out->bytes);
    lacuna_status status = LACUNA_OK;
    if (result != NVRTC_SUCCESS)
        status = lc_fail(err, result == NVRTC_ERROR_OUT_OF_MEMORY ? LACUNA_NO_MEMORY : LACUNA_COMPILE,
                         "NVRTC %d.%d cannot compile for %s (%s):\n%s", nvrtc->major, nvrtc->minor, arch,
                         nvrtc->nvrtcGetErrorString(result), log);
    else if (!(out->data = malloc(out->bytes)))
        status = lc_no_memory(err);
    else
        nvrtc->nvrtcGetCUBIN(program, out->data);
    free(log);
    return status;
}

lacuna_status lc_nvrtc_compile(const lc_nvrtc *nvrtc, const char *source, const char *arch, lc_cubin *out,
                               lacuna_error *err) {
    *out = (lc_cubin){0};
    nvrtcProgram program;
    if (nvrtc->nvrtcCreateProgram(&program, source, "lacuna.cu", 0, NULL, NULL) != NVRTC_SUCCESS)
        return lc_no_memory(err);
    lacuna_status status = compile(nvrtc, program, arch, out, err);
    nvrtc->nvrtcDestroyProgram(&program);
    return status;
}
