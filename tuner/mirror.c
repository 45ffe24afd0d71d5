/* Running a host call on the device. */
#include "tuner/mirror.h"

#include <string.h>

#include "common/error.h"
#include "include/lacuna_compiler.h"
#include "runtime/call.h"

enum { GUARD_BYTES = 4096, POISON = 0xff /* NaN in every float format */, GUARD_FILL = 0xfe };

static lacuna_status fill(const lc_driver *driver, CUdeviceptr start, int value, size_t bytes, lacuna_error *err) {
    return bytes ? lc_cuda(driver, driver->fill(start, value, bytes, NULL), "fill device memory", err) : LACUNA_OK;
}

static lacuna_status allocate(const lc_driver *driver, size_t bytes, bool guarded, lc_device_buffer *out,
                              lacuna_error *err) {
    size_t guard_bytes = guarded || bytes == 0 ? GUARD_BYTES : 0;
    CUdeviceptr base;
    LC_TRY(lc_cuda(driver, driver->allocate(&base, bytes + 2 * guard_bytes), "allocate device memory", err));
    *out = (lc_device_buffer){base + guard_bytes, bytes, guard_bytes};
    LC_TRY(fill(driver, base, GUARD_FILL, guard_bytes, err));
    return fill(driver, out->start + bytes, GUARD_FILL, guard_bytes, err);
}

static void release(const lc_driver *driver, lc_device_buffer *buffer) {
    if (buffer->start)
        driver->free(buffer->start - buffer->guard_bytes);
    *buffer = (lc_device_buffer){0};
}

static lacuna_status check_guards(const lc_driver *driver, const lc_device_buffer *buffer, const char *what,
                                  lacuna_error *err) {
    const CUdeviceptr zones[] = {buffer->start - buffer->guard_bytes, buffer->start + buffer->bytes};
    for (int side = 0; buffer->guard_bytes && side < 2; side++) {
        unsigned char zone[GUARD_BYTES];
        LC_TRY(lc_cuda(driver, driver->download(zone, zones[side], sizeof zone), "copy from the device", err));
        if (zone[0] != GUARD_FILL || memcmp(zone, zone + 1, sizeof zone - 1) != 0)
            return lc_fail(err, LACUNA_COMPILE, "a kernel wrote %s %s", side ? "past the end of" : "before", what);
    }
    return LACUNA_OK;
}

lacuna_status lc_mirror_open(const lc_device *device, const lc_call_memory *memory, lc_mirror *out, lacuna_error *err) {
    const lc_driver *driver = &device->driver;
    *out = (lc_mirror){device, *memory, memory->call};
    uint64_t starts[LC_MAX_POINTERS];
    for (int i = 0; i < memory->span_count; i++) {
        const lc_span *span = &memory->spans[i];
        LC_TRY(allocate(driver, span->bytes, span->written, &out->buffers[i], err));
        starts[i] = out->buffers[i].start;
        if (span->bytes)
            LC_TRY(lc_cuda(driver, driver->upload(out->buffers[i].start, span->host, span->bytes), "copy to the device",
                           err));
    }
    out->call = lc_moved_call(memory, starts);
    return LACUNA_OK;
}

void lc_mirror_close(lc_mirror *mirror) {
    for (int i = 0; i < mirror->memory.span_count; i++)
        release(&mirror->device->driver, &mirror->buffers[i]);
    if (mirror->device)
        release(&mirror->device->driver, &mirror->workspace);
}

lacuna_status lc_mirror_poison(lc_mirror *mirror, lacuna_error *err) {
    for (int i = 0; i < mirror->memory.span_count; i++) {
        if (!mirror->memory.spans[i].read)
            LC_TRY(fill(&mirror->device->driver, mirror->buffers[i].start, POISON, mirror->buffers[i].bytes, err));
    }
    return LACUNA_OK;
}

lacuna_status lc_mirror_reserve(lc_mirror *mirror, const lacuna_plan *plan, lacuna_error *err) {
    const lc_driver *driver = &mirror->device->driver;
    size_t bytes = lacuna_workspace_bytes(plan, &mirror->call);
    if (bytes > mirror->workspace.bytes) {
        release(driver, &mirror->workspace);
        LC_TRY(allocate(driver, bytes, true, &mirror->workspace, err));
    }
    return fill(driver, mirror->workspace.start, POISON, bytes, err);
}

lacuna_status lc_mirror_launch(const lc_mirror *mirror, const lacuna_plan *plan, lacuna_error *err) {
    return lacuna_run(plan, &mirror->call, (void *)mirror->workspace.start, mirror->workspace.bytes, NULL, err);
}

lacuna_status lc_mirror_run(lc_mirror *mirror, const lacuna_plan *plan, lacuna_error *err) {
    const lc_driver *driver = &mirror->device->driver;
    release(driver, &mirror->workspace); /* Its guard zone must lie right at the end of this plan's. */
    LC_TRY(lc_mirror_reserve(mirror, plan, err));
    LC_TRY(lc_mirror_launch(mirror, plan, err));
    LC_TRY(lc_cuda(driver, driver->synchronize(NULL), "finish the kernels", err));
    LC_TRY(check_guards(driver, &mirror->workspace, "its workspace", err));
    for (int i = 0; i < mirror->memory.span_count; i++) {
        const lc_span *span = &mirror->memory.spans[i];
        LC_TRY(check_guards(driver, &mirror->buffers[i], "an output", err));
        if (span->written && span->bytes)
            LC_TRY(lc_cuda(driver, driver->download(span->host, mirror->buffers[i].start, span->bytes),
                           "copy from the device", err));
    }
    return LACUNA_OK;
}

lacuna_status lacuna_run_from_host(const lacuna_plan *plan, const lacuna_call *call, lacuna_error *err) {
    if (!plan)
        return lc_fail(err, LACUNA_INVALID, "the plan is NULL");
    const lacuna_plan_details *details = &plan->details;
    bool empty;
    if (call)
        LC_TRY(lc_check_layer(&details->problem, &details->layer, call, err));
    LC_TRY(lc_check_host_call(&details->problem, details->input_count, details->inputs, call, &empty, err));
    if (empty)
        return LACUNA_OK;
    lc_call_memory memory;
    lc_find_call_memory(&details->problem, details->input_count, details->inputs, call, &memory);
    LC_TRY(lc_device_enter(&plan->device, err));
    lc_mirror mirror;
    lacuna_status status = lc_mirror_open(&plan->device, &memory, &mirror, err);
    if (status == LACUNA_OK)
        status = lc_mirror_run(&mirror, plan, err);
    lc_mirror_close(&mirror);
    lc_device_leave(&plan->device);
    return status;
}
