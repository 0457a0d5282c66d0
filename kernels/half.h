/* float16 and bfloat16, which are stored as their bits and computed on as float32. Narrowing rounds
 * to the nearest, with ties to even, and NaN stays NaN. There are no branches, so loops vectorise.
 */
#ifndef NZ_KERNELS_HALF_H
#define NZ_KERNELS_HALF_H

#include <stdint.h>

typedef union nz_float_bits {
    float value;
    uint32_t bits;
} nz_float_bits;

#define NZ_BITS_OF(x) ((nz_float_bits){.value = (x)}.bits)
#define NZ_FLOAT_OF(x) ((nz_float_bits){.bits = (x)}.value)

static inline float nz_from_bfloat16(uint16_t x)
{
    return NZ_FLOAT_OF((uint32_t)x << 16);
}

static inline uint16_t nz_to_bfloat16(float x)
{
    uint32_t bits = NZ_BITS_OF(x), rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (uint16_t)(((bits & 0x7fffffff) > 0x7f800000 ? bits | 0x400000 : rounded) >> 16);
}

static inline float nz_from_float16(uint16_t x)
{
    uint32_t size = x & 0x7fff, moved = size << 13;
    uint32_t bits = size < 0x400    ? NZ_BITS_OF((float)(int32_t)size * 0x1p-24F)
                    : size < 0x7c00 ? moved + ((127 - 15) << 23)
                                    : moved | 0x7f800000;
    return NZ_FLOAT_OF(bits | (uint32_t)(x & 0x8000) << 16);
}

static inline uint16_t nz_to_float16(float x)
{
    uint32_t size = NZ_BITS_OF(x) & 0x7fffffff;
    /* Floats near 0.5 are as far apart as subnormal halves are, so this sum does their rounding. */
    uint32_t subnormal = NZ_BITS_OF(NZ_FLOAT_OF(size) + 0.5F) - NZ_BITS_OF(0.5F);
    uint32_t normal = (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    uint32_t bits = size < NZ_BITS_OF(0x1p-14F)  ? subnormal
                    : size < NZ_BITS_OF(0x1p16F) ? normal
                    : size <= 0x7f800000         ? 0x7c00
                                                 : 0x7e00;
    return (uint16_t)(bits | (NZ_BITS_OF(x) >> 16 & 0x8000));
}

/* Narrows on the way to a half. An inexact result is made odd, so that the second rounding cannot
 * mistake it for a tie. */
static inline float nz_round_to_odd(double x)
{
    float nearest = (float)x;
    uint32_t away = __builtin_fabs(nearest) > __builtin_fabs(x);
    return NZ_FLOAT_OF((NZ_BITS_OF(nearest) - away) | (nearest != x));
}

#endif
