/* Moving bytes over a socket, with a deadline. */
#include "tuner/channel.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { TICK_MS = 100 };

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
