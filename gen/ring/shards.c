/* Which tokens each rank holds. */
#include "gen/ring/ring.h"

#include "common/error.h"

static int32_t chunk_start(int32_t tokens, int chunks, int chunk) {
    int longer = tokens % chunks;
    return tokens / chunks * chunk + (chunk < longer ? chunk : longer);
}

static lacuna_range chunk_range(int32_t tokens, int chunks, int chunk) {
    return (lacuna_range){chunk_start(tokens, chunks, chunk), chunk_start(tokens, chunks, chunk + 1)};
}

static int chunk_holding(int32_t tokens, int chunks, int32_t token) {
    int longer = tokens % chunks, size = tokens / chunks;
    return token < longer * (size + 1) ? token / (size + 1) : (token - longer) / size;
}

lacuna_shard lc_shard_of(lacuna_sharding sharding, int ranks, int rank, int32_t tokens) {
    lacuna_shard shard = {.stride = 1, .pieces = {chunk_range(tokens, ranks, rank)}};
    if (sharding == LACUNA_STRIPED)
        shard = (lacuna_shard){.phase = rank, .stride = ranks, .pieces = {{0, lc_length(shard.pieces[0])}}};
    if (sharding == LACUNA_ZIGZAG) {
        lacuna_range early = chunk_range(tokens, 2 * ranks, rank);
        lacuna_range late = chunk_range(tokens, 2 * ranks, 2 * ranks - 1 - rank);
        bool touch = early.end == late.first;
        shard.pieces[0] = touch ? (lacuna_range){early.first, late.end} : early;
        shard.pieces[1] = touch ? (lacuna_range){0} : late;
    }
    shard.rows = lc_length(shard.pieces[0]) + lc_length(shard.pieces[1]);
    return shard;
}

int lc_rank_holding(lacuna_sharding sharding, int ranks, int32_t tokens, int32_t token) {
    if (sharding == LACUNA_STRIPED)
        return token % ranks;
    int chunk = chunk_holding(tokens, sharding == LACUNA_ZIGZAG ? 2 * ranks : ranks, token);
    return chunk < ranks ? chunk : 2 * ranks - 1 - chunk;
}

lacuna_status lc_check_ring(const lacuna_ring *ring, lacuna_error *err) {
    if (!ring || (unsigned)ring->sharding > LACUNA_STRIPED)
        return lc_fail(err, LACUNA_INVALID, "a ring's sharding is contiguous, zigzag or striped");
    if (ring->ranks < 1 || ring->ranks > LACUNA_MAX_RANKS)
        return lc_fail(err, LACUNA_INVALID, "a ring has from 1 to %d ranks, not %d", LACUNA_MAX_RANKS, ring->ranks);
    if (ring->rank < 0 || ring->rank >= ring->ranks)
        return lc_fail(err, LACUNA_INVALID, "a ring of %d has no rank %d", ring->ranks, ring->rank);
    return LACUNA_OK;
}

lacuna_status lacuna_ring_shard(const lacuna_ring *ring, int32_t tokens, lacuna_shard *out, lacuna_error *err) {
    LC_TRY(lc_check_ring(ring, err));
    if (tokens < 0 || tokens > LACUNA_MAX_LENGTH)
        return lc_fail(err, LACUNA_INVALID, "a sequence has from 0 to 2^30 tokens, not %d", tokens);
    *out = lc_shard_of(ring->sharding, ring->ranks, ring->rank, tokens);
    return LACUNA_OK;
}
