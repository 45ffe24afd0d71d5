/* Copies and fills. The synchronous forms are the asynchronous ones on the legacy stream. */
#include "tests/sim/driver/driver.h"

void lc_perform(CUcontext context, const operation *op) {
    enum { BYTES_PER_NS = 128, FIXED_NS = 1000 };
    context->clock_ns += FIXED_NS + op->bytes / BYTES_PER_NS;
    if (op->kind == OPERATION_LAUNCH)
        lc_run_launch(context, op);
    else if (op->kind == OPERATION_COPY)
        memmove(op->to, op->from, op->bytes);
    else if (op->value_bytes == 1)
        memset(op->to, (int)op->value, op->bytes);
    else
        for (size_t at = 0; at < op->bytes; at += op->value_bytes)
            memcpy(op->to + at, &op->value, op->value_bytes);
}

static CUresult check_range(CUstream stream, const void *start, size_t bytes) {
    CUcontext context;
    address_range range;
    TRY(lc_stream_context(stream, &context));
    if (!bytes || lc_find_device_range(context->ordinal, (u64)start, bytes, &range))
        return CUDA_SUCCESS;
    char where[160];
    lc_describe_address(context->ordinal, (u64)start, where, sizeof where);
    return lc_refuse(CUDA_ERROR_INVALID_VALUE, "out of bounds: a copy or fill of %zu bytes at %p, %s", bytes, start,
                     where);
}

enum { TO_DEVICE = 1, FROM_DEVICE = 2 };

static CUresult copy(void *to, const void *from, size_t bytes, int direction, CUstream stream) {
    ENTER();
    TRY(check_range(stream, to, direction & TO_DEVICE ? bytes : 0));
    TRY(check_range(stream, from, direction & FROM_DEVICE ? bytes : 0));
    return bytes ? lc_submit(stream, &(operation){OPERATION_COPY, .to = to, .from = from, .bytes = bytes})
                 : CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, u32 value, u32 value_bytes, size_t count, CUstream stream) {
    ENTER();
    if (to % value_bytes)
        return lc_refuse(CUDA_ERROR_INVALID_VALUE, "a fill starts at the misaligned address %#llx", to);
    operation op = {OPERATION_SET, .to = (char *)to, .bytes = count * value_bytes, .value = value,
                    .value_bytes = value_bytes};
    TRY(check_range(stream, op.to, op.bytes));
    return lc_submit(stream, &op);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount, CUstream hStream) {
    return copy((void *)dstDevice, srcHost, ByteCount, TO_DEVICE, hStream);
}
CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
    return copy(dstHost, (void *)srcDevice, ByteCount, FROM_DEVICE, hStream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
    return copy((void *)dstDevice, (void *)srcDevice, ByteCount, TO_DEVICE | FROM_DEVICE, hStream);
}
CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream) {
    return copy((void *)dst, (void *)src, ByteCount, 0, hStream);
}
CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
    return fill(dstDevice, uc, 1, N, hStream);
}
CUresult cuMemsetD16Async(CUdeviceptr dstDevice, unsigned short us, size_t N, CUstream hStream) {
    return fill(dstDevice, us, 2, N, hStream);
}
CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream) {
    return fill(dstDevice, ui, 4, N, hStream);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount) {
    return cuMemcpyHtoDAsync(dstDevice, srcHost, ByteCount, NULL);
}
CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
    return cuMemcpyDtoHAsync(dstHost, srcDevice, ByteCount, NULL);
}
CUresult cuMemcpyDtoD(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount) {
    return cuMemcpyDtoDAsync(dstDevice, srcDevice, ByteCount, NULL);
}
CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount) {
    return cuMemcpyAsync(dst, src, ByteCount, NULL);
}
CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N) { return fill(dstDevice, uc, 1, N, NULL); }
CUresult cuMemsetD16(CUdeviceptr dstDevice, unsigned short us, size_t N) { return fill(dstDevice, us, 2, N, NULL); }
CUresult cuMemsetD32(CUdeviceptr dstDevice, unsigned ui, size_t N) { return fill(dstDevice, ui, 4, N, NULL); }
