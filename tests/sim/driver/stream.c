/* Streams and events. Work is done when it is submitted, so these only check their use and read the device's clock. */
#include "tests/sim/driver/driver.h"

struct CUevent_st {
    CUcontext context;
    unsigned flags;
    bool recorded;
    u64 time_ns;
    CUgraph capture; /* The one that it was last recorded in. */
};

static int index_of(CUstream stream) {
    int i = (int)arrlen(lc_driver.streams) - 1;
    while (i >= 0 && lc_driver.streams[i] != stream)
        i--;
    return i;
}

CUresult lc_stream_context(CUstream stream, CUcontext *context) {
    if (!is_default_stream(stream) && index_of(stream) < 0)
        return CUDA_ERROR_INVALID_HANDLE;
    *context = is_default_stream(stream) ? lc_current_context() : stream->context;
    return lc_check_context(*context);
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    ENTER_CONTEXT();
    *phStream = calloc(1, sizeof **phStream);
    **phStream = (struct CUstream_st){lc_current_context(), Flags};
    arrput(lc_driver.streams, *phStream);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
    ENTER();
    int index = index_of(hStream);
    if (index < 0)
        return CUDA_ERROR_INVALID_HANDLE;
    arrdel(lc_driver.streams, index);
    free(hStream);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx) {
    ENTER();
    return lc_stream_context(hStream, pctx);
}

CUresult cuStreamGetCtx_v2(CUstream hStream, CUcontext *pCtx, CUgreenCtx *pGreenCtx) {
    if (pGreenCtx)
        *pGreenCtx = NULL;
    return cuStreamGetCtx(hStream, pCtx);
}

CUresult cuStreamSynchronize(CUstream hStream) {
    ENTER();
    CUgraph capture;
    TRY(lc_use_stream(hStream, &capture));
    return lc_void_capture(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "synchronising or querying the stream");
}

CUresult cuStreamQuery(CUstream hStream) { return cuStreamSynchronize(hStream); }

/* Returns the capture that the event is part of, if that is still going on. */
static CUgraph capture_of(CUevent event) {
    for (int i = 0; i < arrlen(lc_driver.streams); i++)
        if (event->capture && lc_driver.streams[i]->capture == event->capture)
            return event->capture;
    return NULL;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
    ENTER();
    (void)Flags;
    CUgraph capture, joined = capture_of(hEvent);
    TRY(lc_use_stream(hStream, &capture));
    if (joined && is_default_stream(hStream))
        return lc_void_capture(joined, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "making the legacy stream wait");
    if (capture && capture != joined && hEvent->recorded)
        return lc_void_capture(capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "waiting for work outside it");
    if (joined)
        hStream->capture = joined;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    ENTER_CONTEXT();
    *phEvent = calloc(1, sizeof **phEvent);
    **phEvent = (struct CUevent_st){lc_current_context(), Flags};
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
    ENTER();
    free(hEvent);
    return hEvent ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    ENTER();
    CUcontext context;
    TRY(lc_stream_context(hStream, &context));
    if (!hEvent || hEvent->context != context)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(lc_use_stream(hStream, &hEvent->capture));
    hEvent->recorded = true;
    hEvent->time_ns = context->clock_ns;
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent) {
    ENTER();
    TRY(lc_check_context(hEvent->context));
    return lc_void_capture(capture_of(hEvent), CUDA_ERROR_CAPTURED_EVENT, "synchronising or querying its event");
}

CUresult cuEventQuery(CUevent hEvent) { return cuEventSynchronize(hEvent); }

static bool has_time(CUevent event) {
    return event->recorded && !event->capture && !(event->flags & CU_EVENT_DISABLE_TIMING);
}

/* The real call need not report a kernel's failure, so this one does not. */
CUresult cuEventElapsedTime_v2(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    ENTER();
    if (!has_time(hStart) || !has_time(hEnd) || hStart->context != hEnd->context)
        return CUDA_ERROR_INVALID_HANDLE;
    *pMilliseconds = (float)((double)(s64)(hEnd->time_ns - hStart->time_ns) * 1e-6);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return cuEventElapsedTime_v2(milliseconds, start, end);
}
