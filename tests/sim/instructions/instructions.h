/* What the instruction files share. Each ends in a table of opcodes; a new instruction is a new row there. */
#pragma once

#include "tests/sim/machine/machine.h"

extern const opcode lc_integer_opcodes[], lc_floating_opcodes[], lc_convert_opcodes[], lc_memory_opcodes[],
    lc_control_opcodes[], lc_warp_opcodes[], lc_barrier_opcodes[], lc_mbarrier_opcodes[], lc_async_copy_opcodes[],
    lc_bulk_copy_opcodes[], lc_mma_opcodes[], lc_wgmma_opcodes[];
extern const shortcut lc_shortcuts[];

/* Handlers that apply their row's function to each lane, and one that does nothing. */
instruction_handler lc_run_on_bits, lc_run_on_reals, lc_run_nothing;

static inline u64 low_bits(u64 value, int bits) { return bits >= 64 ? value : value & ((1ull << bits) - 1); }
static inline s64 sign_extend(u64 value, int bits) { return (s64)(value << (64 - bits)) >> (64 - bits); }
/* Widens a value of this type to 64 bits. */
static inline u64 extend(const ptx_type *type, u64 value) {
    int bits = type->bits * type->count;
    return type->kind == KIND_SIGNED ? (u64)sign_extend(value, bits) : low_bits(value, bits);
}
static inline u32 bytes_of(const ptx_type *type) { return type->bits * type->count / 8; }

ALWAYS_INLINE float float_from(u32 bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
ALWAYS_INLINE u32 bits_from(float value) {
    u32 bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}
ALWAYS_INLINE float float_from_bf16(u32 bits) { return float_from(bits << 16); }
ALWAYS_INLINE float float_from_f16(u32 bits) {
    u32 exponent = bits & 0x7c00, moved = ((bits & 0x7fff) << 13) + (112u << 23);
    u32 subnormal = bits_from(float_from(moved + (1u << 23)) - 0x1p-14f);
    return float_from((exponent == 0x7c00 ? moved + (112u << 23)
                       : exponent         ? moved
                                          : subnormal) |
                      (bits & 0x8000) << 16);
}

/* One element of a float type, to and from a double; the form gives rounding, flushing and saturation. */
double lc_decode_float(const form *f, const ptx_type *type, u64 bits);
u64 lc_encode_float(const form *f, const ptx_type *type, double value);
/* The FE_ constant of the form's rounding. */
int lc_rounding_mode(const form *f);
/* The operation of atom, red and redux. */
u64 lc_combine(const form *f, u64 old, u64 b, u64 c);

/* Where the hardware's swizzle of 32, 64 or 128 bytes (or 0 for none) puts a shared address. */
static inline u32 swizzled(u32 address, u32 swizzle_bytes) {
    return swizzle_bytes ? address ^ (address >> 3 & (swizzle_bytes - CHUNK_BYTES)) : address;
}

/* Change an mbarrier's pending arrivals and outstanding bytes, and complete its phase if both reach zero. */
void lc_mbarrier_update(warp *w, u32 address, s32 arrivals, s32 bytes);
/* Each lets the oldest operation of its kind that signals this mbarrier take effect, if there is one. */
bool lc_land_copy_arrival(warp *w, u32 barrier);
bool lc_land_bulk_load(warp *w, u32 barrier);
/* Releases the named barriers that waited only for a warp that has ended. */
void lc_note_warp_exit(block *b);
