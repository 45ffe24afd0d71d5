// The bodies of the kernels that build what templates/pattern/prepared.cuh reads. The generator defines TRANSPOSED, and
// for each kind of data a Source with its function of a token, or of a row and an index.
#pragma once
#include "templates/base/sequence.cuh"
#include "templates/pattern/prepared.cuh"

DEVICE Context context_for(const lc_params &params, int batch, int head = 0, int kv_head = 0) {
    Sequence s = sequence_of(params.call, batch);
    const Span &rows = TRANSPOSED ? s.keys : s.queries, &columns = TRANSPOSED ? s.queries : s.keys;
    return {params,   batch,         s.queries.total, s.keys.total, rows.begin,
            rows.end, columns.begin, columns.end,     head,         kv_head};
}

// The sum of x over the block's threads before this one. `total` grows by the sum over all.
template <int THREADS> DEVICE int block_sum_before(int x, int &total) {
    __shared__ int of_warp[THREADS / 32];
    int through = warp_prefix_sum(x);
    __syncthreads(); // The last call's sums have been read.
    if (lane_index() == 31)
        of_warp[threadIdx.x / 32] = through;
    __syncthreads();
    int warps = warp_prefix_sum(lane_index() < THREADS / 32 ? of_warp[lane_index()] : 0);
    int before =
        total + __shfl_sync(ALL_LANES, warps, threadIdx.x / 32) - __shfl_sync(ALL_LANES, through, 31) + through - x;
    total += __shfl_sync(ALL_LANES, warps, 31);
    return before;
}

// One block takes a sequence. A warp reads 32 tokens at a time, and each of its lanes keeps one word.
template <class Data, class Source, int THREADS> DEVICE void compact(const lc_params &params) {
    for (int batch = blockIdx.x; batch < params.call.batch; batch += gridDim.x) {
        const Context c = context_for(params, batch);
        const int begin = Data::Tokens::begin(c), count = Data::Tokens::count(c);
        int total = 0;
        for (int start = 0; start <= count; start += 32 * THREADS) {
            const int first = start + threadIdx.x / 32 * 1024;
            u32 mine = 0;
            if (first < count) {
                u32 flags = 0; // All reads come before the votes, so that they overlap.
                _Pragma("unroll 8") for (int word = 0; word < 32; word++) {
                    int index = first + word * 32 + lane_index();
                    flags |= u32(index < count && Source::at(c, begin + index)) << word;
                }
                _Pragma("unroll 8") for (int word = 0; word < 32; word++) {
                    u32 votes = __ballot_sync(ALL_LANES, flags >> word & 1);
                    mine = word == lane_index() ? votes : mine;
                }
            }
            int before = block_sum_before<THREADS>(__popc(mine), total), index = first + lane_index() * 32;
            if (index <= count)
                Data::words(c)[index / 32] = {(int)mine, before};
            for (int *list = Data::list(c); mine; mine &= mine - 1)
                list[before++] = begin + index + __ffs(mine) - 1;
        }
    }
}

DEVICE int2 hull_of_16_lanes(int2 bounds) {
    UNROLL
    for (int step = 1; step < 16; step *= 2)
        bounds = {min(bounds.x, __shfl_xor_sync(ALL_LANES, bounds.x, step)),
                  max(bounds.y, __shfl_xor_sync(ALL_LANES, bounds.y, step))};
    return bounds;
}

// A block of 256 threads takes 4,096 tokens at a time, and a thread 16 of them.
template <class Data, class Source, int THREADS> DEVICE void summarise(const lc_params &params) {
    static_assert(THREADS == 256, "a thread for each of the smallest cells in one of the largest");
    __shared__ int2 middle[16];
    const u32 batches = params.call.batch, sharers = max(gridDim.x / batches, 1u);
    for (u32 job = blockIdx.x; job < batches * sharers; job += gridDim.x) {
        const Context c = context_for(params, job / sharers);
        const int begin = Data::Tokens::begin(c), count = Data::Tokens::count(c);
        for (u32 cell = job % sharers; cell < divide_up(count, 4096); cell += sharers) {
            const int first = cell * 4096 + threadIdx.x * 16;
            int2 bounds = {0x7fffffff, -0x7fffffff - 1};
            _Pragma("unroll 4") for (int index = first; index < min(first + 16, count); index++) {
                int value = Source::at(c, begin + index);
                bounds = {min(bounds.x, value), max(bounds.y, value)};
            }
            if (first < count)
                Data::cells(c, 0)[first / 16] = bounds;
            bounds = hull_of_16_lanes(bounds);
            if (threadIdx.x % 16 == 0 && first < count)
                Data::cells(c, 1)[first / 256] = bounds;
            __syncthreads(); // The last cell's middle level has been read.
            if (threadIdx.x % 16 == 0)
                middle[threadIdx.x / 16] = bounds;
            __syncthreads();
            bounds = hull_of_16_lanes(middle[threadIdx.x % 16]);
            if (threadIdx.x == 0)
                Data::cells(c, 2)[cell] = bounds;
        }
    }
}

// A bitonic network whose every comparison puts the smaller first, so that it needs no padding to a power of two.
template <int THREADS> DEVICE void sort(int *items, u32 count) {
    for (u32 run = 1; run < count; run *= 2) {
        for (u32 step = run; step > 0; step /= 2) {
            for (u32 pair = threadIdx.x;; pair += THREADS) {
                u32 low = 2 * pair - (pair & (step - 1)), high = step == run ? low ^ (2 * run - 1) : low + step;
                if (low >= count)
                    break;
                if (high < count && items[high] < items[low]) {
                    int smaller = items[high];
                    items[high] = items[low], items[low] = smaller;
                }
            }
            __syncthreads();
        }
    }
}

// Sorts one row and drops repeats and entries that are no block. A long row is sorted where it will lie.
template <class Data, class Source, int THREADS> DEVICE void sort_row(const Context &c, u32 index, int head) {
    constexpr int UNUSED = 0x7fffffff;
    constexpr bool IN_SHARED = Data::ENTRIES <= 8192;
    __shared__ int staged[IN_SHARED ? Data::ENTRIES : 1];
    int *slot = Data::slot(c, index, head), *items = IN_SHARED ? staged : slot + 1;
    const int count = Source::count(c);
    for (int i = threadIdx.x; i < count; i += THREADS) {
        i64 entry = Source::at(c, Data::Rows::first(c) + index, i);
        items[i] = entry >= 0 && entry <= (LACUNA_MAX_LENGTH - 1) / Data::BLOCK ? entry : UNUSED;
    }
    __syncthreads();
    sort<THREADS>(items, count);
    int kept = 0;
    for (int start = 0; start < count; start += THREADS) {
        int i = start + threadIdx.x, entry = i < count ? items[i] : UNUSED;
        bool keeps = entry != UNUSED && (i == 0 || entry != items[i - 1]);
        int before = block_sum_before<THREADS>(keeps, kept); // Its barriers end the reads.
        if (keeps && (IN_SHARED || before != i))
            slot[1 + before] = entry;
    }
    if (threadIdx.x == 0)
        slot[0] = kept;
}

// Calls f(c, index, head) with a whole block for each row of each head. It finds a slot's sequence by bisection, since
// a packed batch's differ in length.
template <class Rows, class F> DEVICE void for_each_row(const lc_params &params, F f) {
    const u32 heads = Rows::heads(params.call), batches = params.call.batch;
    const Context last = context_for(params, batches - 1);
    const u64 jobs = (Rows::first_slot(last) + Rows::count(last)) * heads;
    for (u64 job = blockIdx.x; job < jobs; job += gridDim.x) {
        const u64 slot = job / heads;
        const int head = job - slot * heads;
        int batch = 0;
        for (int past = batches; past - batch > 1;) {
            int middle = batch + (past - batch) / 2;
            (Rows::first_slot({params, middle}) <= slot ? batch : past) = middle;
        }
        const Context c = context_for(params, batch, head, heads == params.call.heads ? head / HEAD_RATIO : head);
        if (slot - Rows::first_slot(c) < Rows::count(c))
            f(c, u32(slot - Rows::first_slot(c)), head);
    }
}

template <class Data, class Source, int THREADS> DEVICE void sort_lists(const lc_params &params) {
    for_each_row<typename Data::Rows>(
        params, [](const Context &c, u32 index, int head) { sort_row<Data, Source, THREADS>(c, index, head); });
}

// A list is inverted by a counting sort, in the five kernels below. Sorting each row last undoes the order in which the
// atomics happened to run.
template <class Data, class Source, int THREADS> DEVICE void sort_forward(const lc_params &params) {
    sort_lists<typename Data::Forward, Source, THREADS>(params);
}

// Calls f(c, head, the block of queries, the end of the block of keys) for each entry that is among the keys present.
template <class Data, int THREADS, class F> DEVICE void for_each_entry(const lc_params &params, F f) {
    typedef typename Data::Forward Forward;
    for_each_row<typename Forward::Rows>(params, [&](const Context &c, u32 index, int head) {
        const auto row = Forward::of(c, Forward::Rows::first(c) + index, head);
        for (u32 i = threadIdx.x; i < row.count; i += THREADS)
            if (u32 target = row.blocks[i] - Data::Rows::first(c); target < Data::Rows::count(c))
                f(c, head, index, Data::ends(c, head) + target);
    });
}

template <class Data, class Source, int THREADS> DEVICE void count_inverse(const lc_params &params) {
    for_each_entry<Data, THREADS>(params, [](const Context &, int, u32, u32 *end) { atomicAdd(end, 1); });
}

template <class Data, class Source, int THREADS> DEVICE void place_inverse(const lc_params &params) {
    const u32 heads = Data::Rows::heads(params.call);
    for (u32 job = blockIdx.x; job < params.call.batch * heads; job += gridDim.x) {
        const Context c = context_for(params, job / heads);
        u32 *ends = Data::ends(c, job % heads);
        int total = 0;
        for (u32 start = 0, rows = Data::Rows::count(c); start < rows; start += THREADS) {
            u32 row = start + threadIdx.x, before = block_sum_before<THREADS>(row < rows ? ends[row] : 0, total);
            if (row < rows)
                ends[row] = before;
        }
    }
}

template <class Data, class Source, int THREADS> DEVICE void fill_inverse(const lc_params &params) {
    for_each_entry<Data, THREADS>(params, [](const Context &c, int head, u32 index, u32 *end) {
        if (u32 at = atomicAdd(end, 1); at < Data::room(c))
            Data::items(c, head)[at] = index;
    });
}

template <class Data, class Source, int THREADS> DEVICE void sort_inverse(const lc_params &params) {
    constexpr u32 MOST_STAGED = 2048;
    __shared__ int staged[MOST_STAGED];
    for_each_row<typename Data::Rows>(params, [&](const Context &c, u32 index, int head) {
        const auto row = Data::of(c, Data::Rows::first(c) + index, head);
        int *items = const_cast<int *>(row.blocks);
        if (row.count > MOST_STAGED)
            return sort<THREADS>(items, row.count);
        for (u32 i = threadIdx.x; i < row.count; i += THREADS)
            staged[i] = items[i];
        __syncthreads();
        sort<THREADS>(staged, row.count);
        for (u32 i = threadIdx.x; i < row.count; i += THREADS)
            items[i] = staged[i];
    });
}
