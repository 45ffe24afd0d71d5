/* The seeded draws of random patterns. The interpreter and the kernels share this file, so it is both C and CUDA. */
#ifndef LC_RANDOM_H
#define LC_RANDOM_H

#ifdef __CUDACC__
#define LC_RANDOM_FUNCTION __device__ __forceinline__
#else
#define LC_RANDOM_FUNCTION static inline
#endif

/* A bijection of 32 bits in which each bit of the result depends on every bit of x. */
LC_RANDOM_FUNCTION unsigned lc_random_mix(unsigned x) {
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

LC_RANDOM_FUNCTION unsigned lc_random_fold(long long x) {
    return (unsigned)x + (unsigned)((unsigned long long)x >> 32) * 0x9e3779b1u;
}

/* A number from 0 to 2^31 - 1. */
LC_RANDOM_FUNCTION long long lc_random_hash(long long a, long long b) {
    return lc_random_mix(lc_random_mix(lc_random_fold(a) + 0x9e3779b9u) ^ lc_random_fold(b)) >> 1;
}

/* Where `index` goes in the shuffle of 0 to count - 1 that `key` picks. It is 0 unless 0 <= index < count <= 2^31. */
LC_RANDOM_FUNCTION long long lc_random_permute(long long index, long long count, long long key) {
    if (index < 0 || index >= count || count > 0x80000000ll)
        return 0;
    unsigned last = (unsigned)(count - 1), x = (unsigned)index, seed = lc_random_mix(lc_random_fold(key) + 0x7f4a7c15u);
    int bits = 0;
    for (int step = 16; step > 0; step /= 2)
        bits += last >> (bits + step - 1) ? step : 0;
    /* Each round is a bijection of `bits` bits, so repeating them leads back below count: twice at most, on average. */
    unsigned mask = (1u << bits) - 1, turn = lc_random_mix(seed) % (last + 1);
    do {
        for (unsigned round = 0; round < 3; round++) {
            x = (x + (seed * (2 * round * 0x9e3779b1u + 1) >> 1)) * 0x85ebca6bu & mask;
            x ^= x >> (bits / 2 + 1);
        }
    } while (x > last);
    /* The last turn makes each result equally likely, even for a small count. */
    return x + turn > last ? x + turn - last - 1 : x + turn;
}

#endif
