/* Stream capture and its rules. A graph, and an executable graph, is a list of operations. */
#include "tests/sim/driver/driver.h"

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult lc_void_capture(CUgraph capture, CUresult result, const char *cause) {
    if (!capture)
        return CUDA_SUCCESS;
    capture->invalidated = true;
    return lc_refuse(result, "%s is not allowed during a capture", cause);
}

CUresult lc_check_unsafe_call(const char *name) {
    for (int i = 0; i < arrlen(lc_driver.streams) && thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED; i++) {
        CUgraph capture = lc_driver.streams[i]->capture;
        if (!capture || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED)
            continue;
        if (pthread_equal(capture->thread, pthread_self()) ||
            (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL))
            return lc_void_capture(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, name);
    }
    return CUDA_SUCCESS;
}

/* The legacy stream waits for every blocking stream of its context. */
static CUgraph capture_behind(CUstream stream, CUcontext context) {
    for (int i = 0; i < arrlen(lc_driver.streams) && (!stream || stream == CU_STREAM_LEGACY); i++) {
        CUstream other = lc_driver.streams[i];
        if (other->capture && other->context == context && !(other->flags & CU_STREAM_NON_BLOCKING))
            return other->capture;
    }
    return NULL;
}

CUresult lc_use_stream(CUstream stream, CUgraph *capture) {
    CUcontext context;
    TRY(lc_stream_context(stream, &context));
    TRY(lc_void_capture(capture_behind(stream, context), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                        "using the legacy stream"));
    *capture = is_default_stream(stream) ? NULL : stream->capture;
    return *capture && (*capture)->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

static void append(CUgraph graph, operation op) {
    if (op.kind == OPERATION_LAUNCH)
        op.launch.parameters = memcpy(malloc(op.parameter_bytes + 1), op.launch.parameters, op.parameter_bytes);
    arrput(graph->operations, op);
}

CUresult lc_submit(CUstream stream, const operation *op) {
    CUcontext context;
    CUgraph capture;
    TRY(lc_stream_context(stream, &context));
    TRY(lc_use_stream(stream, &capture));
    if (op->kind == OPERATION_LAUNCH)
        TRY(lc_check_function(op->function, context)); /* A graph may outlive its modules. */
    if (capture)
        append(capture, *op);
    else
        lc_perform(context, op);
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
    ENTER();
    CUcontext context;
    TRY(lc_stream_context(hStream, &context));
    if (capture_behind(hStream, context))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    CUgraph capture = is_default_stream(hStream) ? NULL : hStream->capture;
    *captureStatus = !capture               ? CU_STREAM_CAPTURE_STATUS_NONE
                     : capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                            : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    ENTER();
    CUcontext context;
    TRY(lc_stream_context(hStream, &context));
    if (is_default_stream(hStream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (hStream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    hStream->capture = calloc(1, sizeof *hStream->capture);
    *hStream->capture = (struct CUgraph_st){.origin = hStream, .mode = mode, .thread = pthread_self()};
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph) {
    if (!hGraph)
        return CUDA_ERROR_INVALID_VALUE;
    for (int i = 0; i < arrlen(hGraph->operations); i++)
        free(hGraph->operations[i].launch.parameters);
    arrfree(hGraph->operations);
    free(hGraph);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    ENTER();
    CUcontext context;
    TRY(lc_stream_context(hStream, &context));
    CUgraph capture = is_default_stream(hStream) ? NULL : hStream->capture;
    *phGraph = NULL;
    if (!capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->origin != hStream)
        return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !pthread_equal(capture->thread, pthread_self()))
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    for (int i = 0; i < arrlen(lc_driver.streams); i++)
        if (lc_driver.streams[i]->capture == capture)
            lc_driver.streams[i]->capture = NULL;
    if (capture->invalidated) {
        cuGraphDestroy(capture);
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    *phGraph = capture;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode *nodes, size_t *numNodes) {
    if (nodes)
        return lc_refuse(CUDA_ERROR_NOT_SUPPORTED, "a graph's nodes can only be counted");
    *numNodes = arrlenu(hGraph->operations);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags) {
    ENTER_CONTEXT();
    (void)flags;
    if (!hGraph)
        return CUDA_ERROR_INVALID_VALUE;
    CUgraph copy = calloc(1, sizeof *copy);
    for (int i = 0; i < arrlen(hGraph->operations); i++)
        append(copy, hGraph->operations[i]);
    *phGraphExec = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    ENTER();
    CUgraph graph = (CUgraph)hGraphExec;
    if (!graph)
        return CUDA_ERROR_INVALID_VALUE;
    for (int i = 0; i < arrlen(graph->operations); i++)
        TRY(lc_submit(hStream, &graph->operations[i]));
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) { return cuGraphDestroy((CUgraph)hGraphExec); }
