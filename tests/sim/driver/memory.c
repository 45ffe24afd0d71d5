/* Device memory, which is host memory whose exact bounds and owner are known. */
#include "tests/sim/driver/driver.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* Larger allocations stay untouched, and so read as zeros, until a kernel uses their pages. */
enum { MAX_POISONED_BYTES = 64 << 20 };
/* Keeps a short overrun from landing in a neighbour. */
enum { GAP_BYTES = 1 << 20 };

typedef struct {
    address_range range;
    CUcontext context; /* NULL if every device may use it. */
    int registrations; /* 0 for memory that the driver allocated. */
} allocation;

static allocation *allocations;

static allocation *find_allocation(u64 address, u64 bytes) {
    for (int i = (int)arrlen(allocations); i--;) {
        allocation *a = &allocations[i];
        if (address - a->range.start < a->range.bytes && bytes <= a->range.start + a->range.bytes - address)
            return a;
    }
    return NULL;
}

/* Host memory is any mapped page that is not the driver's own; those keep their exact bounds. */
static bool find_host_range(u64 address, u64 bytes, address_range *found) {
    u64 page_bytes = sysconf(_SC_PAGESIZE), start = address - address % page_bytes;
    *found = (address_range){start, round_up(address + bytes, page_bytes) - start};
    for (const allocation *a = allocations; a < allocations + arrlen(allocations); a++)
        if (!a->registrations && address - a->range.start < a->range.bytes + GAP_BYTES)
            return false;
    return msync((void *)start, found->bytes, MS_ASYNC) == 0;
}

bool lc_find_device_range(int device, u64 address, u64 bytes, address_range *found) {
    const allocation *a = find_allocation(address, bytes);
    if (!a && lc_driver.reaches_host_memory)
        return find_host_range(address, bytes, found);
    if (!a || (a->context && a->context->ordinal != device))
        return false;
    *found = a->range;
    return true;
}

static u64 distance(const allocation *a, u64 address) {
    u64 end = a->range.start + a->range.bytes;
    return address < a->range.start ? a->range.start - address : address > end ? address - end : 0;
}

void lc_describe_address(int device, u64 address, char *text, size_t capacity) {
    const allocation *near = NULL;
    for (const allocation *a = allocations; a < allocations + arrlen(allocations); a++)
        if (distance(a, address) < (near ? distance(near, address) : GAP_BYTES))
            near = a;
    if (!near)
        snprintf(text, capacity, "near no allocation");
    else if (near->context && near->context->ordinal != device)
        snprintf(text, capacity, "in memory of device %d, not of device %d", near->context->ordinal, device);
    else
        snprintf(text, capacity, "offset %ld of an allocation of %lu bytes", (s64)(address - near->range.start),
                 near->range.bytes);
}

u64 lc_allocate(CUcontext context, size_t bytes) {
    if (context && bytes > DEVICE_MEMORY_BYTES - context->allocated_bytes)
        return 0;
    char *start =
        mmap(NULL, bytes + GAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return 0;
    if (bytes <= MAX_POISONED_BYTES && !lc_driver.skips_work)
        memset(start, POISON, bytes);
    if (context)
        context->allocated_bytes += bytes;
    arrput(allocations, ((allocation){{(u64)start, bytes}, context}));
    return (u64)start;
}

CUresult lc_release(u64 address) {
    for (int i = (int)arrlen(allocations); i--;) {
        const allocation *a = &allocations[i];
        if (a->range.start != address || a->registrations)
            continue;
        munmap((void *)address, a->range.bytes + GAP_BYTES);
        if (a->context)
            a->context->allocated_bytes -= a->range.bytes;
        arrdel(allocations, i);
        return CUDA_SUCCESS;
    }
    return lc_refuse(CUDA_ERROR_INVALID_VALUE, "%#lx is not the start of an allocation", address);
}

void lc_release_context_memory(CUcontext context) {
    for (int i = (int)arrlen(allocations); i--;)
        if (allocations[i].context == context)
            lc_release(allocations[i].range.start);
}

static CUresult allocate(CUdeviceptr *address, CUcontext context, size_t bytes) {
    if (!bytes)
        return CUDA_ERROR_INVALID_VALUE;
    *address = lc_allocate(context, bytes);
    return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    ENTER_CONTEXT();
    TRY(lc_check_unsafe_call("cuMemAlloc"));
    return allocate(dptr, lc_current_context(), bytesize);
}

CUresult cuMemFree(CUdeviceptr dptr) {
    ENTER_CONTEXT();
    TRY(lc_check_unsafe_call("cuMemFree"));
    return dptr ? lc_release(dptr) : CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream) {
    ENTER();
    CUcontext context;
    TRY(lc_stream_context(hStream, &context));
    return allocate(dptr, context, bytesize);
}

/* Memory that is freed in a capture stays, for the graph's launches. */
CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream) {
    ENTER();
    CUgraph capture;
    TRY(lc_use_stream(hStream, &capture));
    return capture ? CUDA_SUCCESS : lc_release(dptr);
}

CUresult cuMemAllocHost(void **pp, size_t bytesize) {
    ENTER_CONTEXT();
    TRY(lc_check_unsafe_call("cuMemAllocHost"));
    return allocate((CUdeviceptr *)pp, NULL, bytesize);
}

CUresult cuMemFreeHost(void *p) { return cuMemFree((CUdeviceptr)p); }

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    ENTER_CONTEXT();
    *total = DEVICE_MEMORY_BYTES;
    *free = *total - lc_current_context()->allocated_bytes;
    return CUDA_SUCCESS;
}

/* Unlike the real driver's, this takes ranges that overlap, and needs no context. */
CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags) {
    ENTER();
    (void)Flags;
    if (!p || !bytesize)
        return CUDA_ERROR_INVALID_VALUE;
    allocation *a = find_allocation((u64)p, bytesize);
    if (a && a->registrations && a->range.bytes == bytesize)
        a->registrations++;
    else
        arrput(allocations, ((allocation){{(u64)p, bytesize}, NULL, 1}));
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p) {
    ENTER();
    for (int i = (int)arrlen(allocations); i--;)
        if (allocations[i].range.start == (u64)p && allocations[i].registrations) {
            if (!--allocations[i].registrations)
                arrdel(allocations, i);
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags) {
    ENTER();
    *pdptr = (CUdeviceptr)p;
    return !Flags && find_allocation((u64)p, 1) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr) {
    ENTER();
    const allocation *a = find_allocation(ptr, 1);
    if (!a)
        return CUDA_ERROR_INVALID_VALUE;
    CUcontext context = a->context ? a->context : lc_driver.devices;
    if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT)
        *(CUcontext *)data = context;
    else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *(int *)data = context->ordinal;
    else if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *(unsigned *)data = a->context ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
        *(CUdeviceptr *)data = ptr;
    else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
        *(CUdeviceptr *)data = a->range.start;
    else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        *(size_t *)data = a->range.bytes;
    else
        return lc_refuse(CUDA_ERROR_INVALID_VALUE, "pointer attribute %d is not simulated", attribute);
    return CUDA_SUCCESS;
}
