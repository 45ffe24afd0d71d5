/* The simulated driver's state. Like the real driver's it belongs to the process; one lock guards all of it, and
 * work runs at once on the calling thread. */
#pragma once

#include "tests/sim/machine/machine.h"

#include <pthread.h>
#include <stb_ds.h>

enum { MAX_DEVICES = 8, REGISTERS_PER_SM = 65536, DEFAULT_SHARED_LIMIT = 48 * 1024 };
#define DEVICE_MEMORY_BYTES (80ull << 30)

typedef struct {
    int number; /* 90 for sm_90. */
    int shared_bytes_per_sm, threads_per_sm, blocks_per_sm;
} architecture;

/* A device and its primary context, which is its only one. */
struct CUctx_st {
    int ordinal, retains;
    const architecture *architecture;
    CUresult sticky_error;
    u64 clock_ns, allocated_bytes;
};

struct CUfunc_st {
    const ptx_kernel *kernel;
    CUmodule module;
    int dynamic_shared_limits[MAX_DEVICES];
};

/* A module, or with no context a library. */
struct CUmod_st {
    ptx_module contents;
    CUcontext context;
    struct CUfunc_st *functions;
    u64 number; /* From 1, in order of loading. */
};

/* What a stream can do, and so what a graph can hold. */
typedef struct {
    enum { OPERATION_LAUNCH, OPERATION_COPY, OPERATION_SET } kind;
    launch launch;
    CUfunction function;
    u32 parameter_bytes;
    char *to;
    const char *from;
    size_t bytes;
    u32 value, value_bytes;
} operation;

struct CUgraph_st {
    operation *operations;
    /* While it is being captured: */
    CUstream origin;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool invalidated;
};

struct CUstream_st {
    CUcontext context;
    unsigned flags;
    CUgraph capture;
};

typedef struct {
    pthread_mutex_t lock;
    bool forked;
    struct CUctx_st devices[MAX_DEVICES];
    int device_count, sm_count; /* No devices before cuInit. */
    bool skips_work, reaches_host_memory;
    CUmodule *modules;
    CUstream *streams;
    u64 launches, modules_loaded; /* Never reset: faults are chosen by these. */
    lacuna_sim_counts counts;
} driver_state;

extern driver_state lc_driver;

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        CUresult result_ = (call);                                                                                     \
        if (result_)                                                                                                   \
            return result_;                                                                                            \
    } while (0)

static inline void unlock_driver(const int *locked) {
    (void)locked;
    pthread_mutex_unlock(&lc_driver.lock);
}

/* Each holds the lock until the function returns. The second needs cuInit, the third a healthy current context. */
#define LOCK() __attribute__((cleanup(unlock_driver), unused)) int locked_ = pthread_mutex_lock(&lc_driver.lock)
#define ENTER()                                                                                                        \
    LOCK();                                                                                                            \
    TRY(lc_check_initialised())
#define ENTER_CONTEXT()                                                                                                \
    ENTER();                                                                                                           \
    TRY(lc_check_context(lc_current_context()))

CUresult lc_check_initialised(void);
CUresult lc_check_device(CUdevice device);
CUresult lc_check_context(CUcontext context);
CUcontext lc_current_context(void);
int lc_shared_limit(const architecture *a);
/* Says on stderr what was wrong with a call, which the real driver does not, and returns `result`. */
CUresult lc_refuse(CUresult result, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* With no context, the memory serves every device. Returns 0 if there is none. */
u64 lc_allocate(CUcontext context, size_t bytes);
CUresult lc_release(u64 address);
void lc_release_context_memory(CUcontext context);
void lc_unload_context_modules(CUcontext context);
CUresult lc_check_function(CUfunction function, CUcontext context);
int lc_thread_limit(const ptx_kernel *k);

static inline bool is_default_stream(CUstream stream) { return (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD; }
CUresult lc_stream_context(CUstream stream, CUcontext *context);
/* Does the operation, or adds it to the stream's capture. */
CUresult lc_submit(CUstream stream, const operation *op);
void lc_perform(CUcontext context, const operation *op);
void lc_run_launch(CUcontext context, const operation *op);
/* Gives the graph that the stream is capturing, or NULL; fails if the stream's use conflicts with a capture. */
CUresult lc_use_stream(CUstream stream, CUgraph *capture);
/* For allocation and the like: fails, and voids the capture, if one forbids this thread such calls. */
CUresult lc_check_unsafe_call(const char *name);
/* Does nothing, and succeeds, if `capture` is NULL. */
CUresult lc_void_capture(CUgraph capture, CUresult result, const char *cause);

/* The first versions, whose names cuda.h maps to later ones. */
#undef cuEventElapsedTime
#undef cuGetProcAddress
#pragma GCC visibility push(default)
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);
CUresult cuGetProcAddress(const char *symbol, void **function, int version, cuuint64_t flags);
#pragma GCC visibility pop
