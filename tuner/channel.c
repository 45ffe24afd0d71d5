/* Moving bytes between two processes: over a socket, with a deadline, or through a shared file. */
#include "tuner/channel.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>

enum { TICK_MS = 100, SPAN_ALIGNMENT = 256 };

static void wait_until_ready(lc_channel *channel, short event) {
    struct pollfd watched = {channel->socket, event};
    while (channel->state == LC_OPEN && poll(&watched, 1, TICK_MS) <= 0) {
        if (channel->keep_waiting && !channel->keep_waiting(channel->context))
            channel->state = LC_STOPPED;
        else if (channel->deadline_s > 0 && lc_now_s() > channel->deadline_s)
            channel->state = LC_LATE;
    }
}

static bool transfer(lc_channel *channel, char *data, size_t bytes, bool sending) {
    while (bytes > 0 && channel->state == LC_OPEN) {
        ssize_t moved = sending ? send(channel->socket, data, bytes, MSG_DONTWAIT | MSG_NOSIGNAL)
                                : recv(channel->socket, data, bytes, MSG_DONTWAIT);
        if (moved > 0) {
            data += moved;
            bytes -= moved;
        } else if (moved < 0 && (errno == EAGAIN || errno == EINTR)) {
            wait_until_ready(channel, sending ? POLLOUT : POLLIN);
        } else {
            channel->state = LC_CLOSED;
        }
    }
    return channel->state == LC_OPEN;
}

bool lc_send(lc_channel *channel, const void *data, size_t bytes) {
    return transfer(channel, (char *)data, bytes, true);
}

bool lc_receive(lc_channel *channel, void *data, size_t bytes) { return transfer(channel, data, bytes, false); }

size_t lc_shared_bytes(const lc_call_memory *memory) {
    size_t bytes = SPAN_ALIGNMENT; /* A mapping cannot be empty. */
    for (int i = 0; i < memory->span_count; i++)
        bytes += roundup(memory->spans[i].bytes, SPAN_ALIGNMENT);
    return bytes;
}

void *lc_map_spans(int file, lc_call_memory *memory) {
    char *mapping = mmap(NULL, lc_shared_bytes(memory), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), *next = mapping;
    if (mapping == MAP_FAILED)
        return NULL;
    uint64_t starts[LC_MAX_POINTERS];
    for (int i = 0; i < memory->span_count; i++) {
        starts[i] = (uintptr_t)(memory->spans[i].host = next);
        next += roundup(memory->spans[i].bytes, SPAN_ALIGNMENT);
    }
    memory->call = lc_moved_call(memory, starts);
    return mapping;
}

bool lc_send_image(lc_channel *channel, const lc_image *image) {
    lc_send(channel, &image->manifest, sizeof image->manifest);
    for (int i = 0; i < image->manifest.unit_count; i++) {
        lc_send(channel, &image->cubins[i].bytes, sizeof image->cubins[i].bytes);
        lc_send(channel, image->cubins[i].data, image->cubins[i].bytes);
    }
    return channel->state == LC_OPEN;
}

bool lc_receive_image(lc_channel *channel, lc_image *image) {
    memset(image->cubins, 0, sizeof image->cubins);
    bool sound = lc_receive(channel, &image->manifest, sizeof image->manifest);
    for (int i = 0; sound && i < image->manifest.unit_count; i++) {
        lc_cubin *cubin = &image->cubins[i];
        sound = lc_receive(channel, &cubin->bytes, sizeof cubin->bytes) && (cubin->data = malloc(cubin->bytes)) &&
                lc_receive(channel, cubin->data, cubin->bytes);
    }
    return sound;
}
