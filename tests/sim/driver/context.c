/* Primary contexts, and each thread's stack of current ones. */
#include "tests/sim/driver/driver.h"

enum { MAX_CONTEXT_DEPTH = 64 };

static _Thread_local CUcontext stack[MAX_CONTEXT_DEPTH];
static _Thread_local int depth;

CUcontext lc_current_context(void) { return depth ? stack[depth - 1] : NULL; }

static bool is_context(CUcontext context) {
    return context >= lc_driver.devices && context < lc_driver.devices + lc_driver.device_count;
}

CUresult lc_check_context(CUcontext context) {
    if (!is_context(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    return context->retains ? context->sticky_error : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    ENTER();
    TRY(lc_check_device(dev));
    *pctx = &lc_driver.devices[dev];
    (*pctx)->retains++;
    return CUDA_SUCCESS;
}

/* The last release destroys the context's resources. A sticky error lasts until the process ends. */
CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    ENTER();
    TRY(lc_check_device(dev));
    CUcontext context = &lc_driver.devices[dev];
    if (!context->retains)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!--context->retains) {
        lc_unload_context_modules(context);
        lc_release_context_memory(context);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active) {
    ENTER();
    TRY(lc_check_device(dev));
    *flags = 0;
    *active = lc_driver.devices[dev].retains > 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    ENTER();
    if (!is_context(ctx))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth == MAX_CONTEXT_DEPTH)
        return lc_refuse(CUDA_ERROR_INVALID_VALUE, "%d contexts were pushed and not popped", depth);
    stack[depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    ENTER();
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (pctx)
        *pctx = lc_current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
    ENTER();
    if (ctx && !is_context(ctx))
        return CUDA_ERROR_INVALID_CONTEXT;
    depth -= depth > 0;
    if (ctx)
        stack[depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    ENTER();
    *pctx = lc_current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext ctx) {
    ENTER();
    ctx = ctx ? ctx : lc_current_context();
    if (!is_context(ctx))
        return CUDA_ERROR_INVALID_CONTEXT;
    *device = ctx->ordinal;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) { return cuCtxGetDevice_v2(device, NULL); }

CUresult cuCtxSynchronize_v2(CUcontext ctx) {
    ENTER();
    ctx = ctx ? ctx : lc_current_context();
    TRY(lc_check_context(ctx));
    for (int i = 0; i < arrlen(lc_driver.streams); i++)
        if (lc_driver.streams[i]->context == ctx)
            TRY(lc_void_capture(lc_driver.streams[i]->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                "synchronising the context"));
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) { return cuCtxSynchronize_v2(NULL); }
