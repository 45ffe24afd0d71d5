/* The socket between the tuner and its worker, what they say over it, and the memory that they share.
 *
 * The tuner puts the call's spans in a shared file, and opens with an lc_opening. Then it sends requests, each followed
 * by its images. The worker answers each with an lc_reply. A successful LC_RUN leaves its results in the spans. */
#ifndef LC_CHANNEL_H
#define LC_CHANNEL_H

#include "tuner/mirror.h"
#include "tuner/timing.h"

enum { LC_WORKER_SOCKET = 3, LC_WORKER_SPANS }; /* the worker's descriptors */
enum { LC_MAX_RIVALS = 6 };

typedef struct {
    size_t own_bytes; /* of this struct and of an image, which a worker from another build would read otherwise */
    int device;
    lacuna_problem problem;
    lc_call_memory memory;
} lc_opening;

#define LC_OPENING_BYTES (sizeof(lc_opening) + sizeof(lc_image))

/* Rounds are timed until there are `most`, or at least `least` and the budget is spent. */
typedef struct {
    int least_rounds, most_rounds;
    double budget_us;
} lc_effort;

typedef struct {
    enum { LC_RUN, LC_TIME } kind;
    int image_count;
    lc_effort effort;
} lc_request;

typedef struct {
    lacuna_error error;
    double median_us[LC_MAX_RIVALS];
} lc_reply;

typedef enum { LC_OPEN, LC_CLOSED, LC_LATE, LC_STOPPED } lc_channel_state;

/* Once a transfer has failed, `state` says why and later ones do nothing. */
typedef struct {
    int socket;
    lc_channel_state state;
    double deadline_s;                   /* on lc_now_s's clock; 0 for none */
    bool (*keep_waiting)(void *context); /* asked ten times a second; may be NULL */
    void *context;
} lc_channel;

bool lc_send(lc_channel *channel, const void *data, size_t bytes);
bool lc_receive(lc_channel *channel, void *data, size_t bytes);

size_t lc_shared_bytes(const lc_call_memory *memory);
/* Maps a file of that size, and points the spans and the call at it. Returns the mapping, or NULL. */
void *lc_map_spans(int file, lc_call_memory *memory);

bool lc_send_image(lc_channel *channel, const lc_image *image);
bool lc_receive_image(lc_channel *channel, lc_image *image); /* Free the image, also on failure. */

#endif
