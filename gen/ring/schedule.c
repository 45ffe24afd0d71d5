/* A rank's steps: for each other rank, the rows that travel and the calls that use them. */
#include "gen/ring/ring.h"

#include <stb_ds.h>
#include <stdlib.h>

#include "gen/lua/stripes.h"

/* The rows of the shard that hold some numbers of one of its pieces. */
static lacuna_range rows_of(const lacuna_shard *shard, int piece, lacuna_range numbers) {
    int32_t shift = (piece ? lc_length(shard->pieces[0]) : 0) - shard->pieces[piece].first;
    return (lacuna_range){numbers.first + shift, numbers.end + shift};
}

static int by_first(const void *a, const void *b) {
    return ((const lacuna_range *)a)->first - ((const lacuna_range *)b)->first;
}

/* Sorts an stb_ds array of rows, joins those that touch, and gives it to the transfer. */
static void set_ranges(lacuna_ring_transfer *transfer, lacuna_range *ranges) {
    int count = 0;
    if (ranges)
        qsort(ranges, arrlenu(ranges), sizeof *ranges, by_first);
    for (int i = 0; i < arrlen(ranges); i++) {
        if (count == 0 || ranges[i].first > ranges[count - 1].end)
            ranges[count++] = ranges[i];
        else if (ranges[i].end > ranges[count - 1].end)
            ranges[count - 1].end = ranges[i].end;
    }
    for (int i = 0; i < count; i++)
        transfer->rows += lc_length(ranges[i]);
    transfer->range_count = count;
    transfer->ranges = ranges;
}

/* What `rank` receives from `source`, and its calls on those keys: one for each pair of pieces that meet. */
static lacuna_ring_step visit(lc_reach *reach, int rank, int source) {
    const lacuna_shard own = lc_shard_of(reach->sharding, reach->ranks, rank, reach->problem.q_len);
    const lacuna_shard other = lc_shard_of(reach->sharding, reach->ranks, source, reach->problem.k_len);
    lacuna_ring_step step = {.receive.peer = source, .stripe = lc_stripe_of(own.stride, own.phase, other.phase)};
    reach->stripe = step.stripe;
    lacuna_range *ranges = NULL;
    for (int pair = 0; pair < 4; pair++) {
        /* Like pieces come first: in step 0 they are the large calls, which then need no merge. */
        int query_piece = pair % 2, key_piece = (pair + pair / 2) % 2;
        lacuna_range queries = own.pieces[query_piece], keys = other.pieces[key_piece];
        if (!lc_trim_rectangle(reach, &queries, &keys))
            continue;
        ptrdiff_t known = arrlen(ranges);
        if (source != rank) {
            lc_list_seen_keys(reach, queries, keys, &ranges);
            if (arrlen(ranges) == known)
                continue;
            keys = (lacuna_range){ranges[known].first, arrlast(ranges).end};
        }
        for (ptrdiff_t i = known; i < arrlen(ranges); i++)
            ranges[i] = rows_of(&other, key_piece, ranges[i]);
        step.calls[step.call_count++] = (lacuna_ring_call){rows_of(&own, query_piece, queries),
                                                           rows_of(&other, key_piece, keys), queries.first, keys.first};
    }
    set_ranges(&step.receive, ranges);
    return step;
}

/* Adds rows to an stb_ds array of those in use, and returns whether they were all free. */
static bool claim(lacuna_range **used, lacuna_range rows) {
    bool is_free = true;
    for (int i = 0; is_free && i < arrlen(*used); i++)
        is_free = rows.end <= (*used)[i].first || rows.first >= (*used)[i].end;
    arrput(*used, rows);
    return is_free;
}

lacuna_ring_step *lc_schedule_calls(lc_reach *reach, int rank) {
    lacuna_ring_step *steps = NULL;
    lacuna_range *used_queries = NULL;
    for (int t = 0; t < reach->ranks; t++) {
        lacuna_ring_step step = visit(reach, rank, (rank - t + reach->ranks) % reach->ranks);
        lacuna_range *used_keys = NULL;
        for (lacuna_ring_call *call = step.calls; call < step.calls + step.call_count; call++) {
            call->first_for_queries = claim(&used_queries, call->queries);
            call->first_for_keys = claim(&used_keys, call->keys);
        }
        arrfree(used_keys);
        arrput(steps, step);
    }
    arrfree(used_queries);
    return steps;
}

lacuna_status lacuna_ring_schedule(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                   const lacuna_input *inputs, const lacuna_ring *ring, lacuna_ring_step **steps,
                                   lacuna_error *err) {
    lc_reach reach;
    lacuna_status status = lc_reach_open(&reach, pattern, problem, inputs, ring, err);
    *steps = status == LACUNA_OK ? lc_schedule_calls(&reach, ring->rank) : NULL;
    for (int t = 0; t < arrlen(*steps); t++) {
        int receiver = (ring->rank + t) % ring->ranks;
        if (t > 0)
            (*steps)[t].send = visit(&reach, receiver, ring->rank).receive;
        (*steps)[t].send.peer = receiver;
    }
    lc_reach_close(&reach);
    return status;
}

void lacuna_ring_schedule_free(lacuna_ring_step *steps) {
    for (int t = 0; t < arrlen(steps); t++) {
        lacuna_range *sent = (lacuna_range *)steps[t].send.ranges, *received = (lacuna_range *)steps[t].receive.ranges;
        arrfree(sent);
        arrfree(received);
    }
    arrfree(steps);
}
