/* Intrinsics for sorting networks on vectors of int32. */
#ifndef NZ_KERNELS_CPU_COMPARE_LANES_H
#define NZ_KERNELS_CPU_COMPARE_LANES_H

#include "kernels/cpu/simd.h"

enum { NZ_INT_LANES = NZ_VECTOR_BYTES / 4 };

typedef int32_t nz_ints __attribute__((vector_size(NZ_VECTOR_BYTES), may_alias));

NZ_INLINE nz_ints nz_int_lanes(void)
{
#if NZ_VECTOR_BYTES == 64
    return (nz_ints){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#elif NZ_VECTOR_BYTES == 32
    return (nz_ints){0, 1, 2, 3, 4, 5, 6, 7};
#else
    return (nz_ints){0, 1, 2, 3};
#endif
}

/* Lane i gets lane i ^ bits, which are a constant. */
NZ_INLINE nz_ints nz_partner_ints(nz_ints v, int bits)
{
#ifdef __clang__
    nz_ints partners;
    for (int i = 0; i < NZ_INT_LANES; i++)
        partners[i] = v[i ^ bits];
    return partners;
#else
    return __builtin_shuffle(v, nz_int_lanes() ^ bits);
#endif
}

NZ_INLINE nz_ints nz_least_ints(nz_ints a, nz_ints b)
{
#if NZ_VECTOR_BYTES == 64
    return (nz_ints)_mm512_min_epi32((__m512i)a, (__m512i)b);
#elif NZ_VECTOR_BYTES == 32
    return (nz_ints)_mm256_min_epi32((__m256i)a, (__m256i)b);
#else
    return a ^ ((a ^ b) & (a > b));
#endif
}

NZ_INLINE nz_ints nz_greatest_ints(nz_ints a, nz_ints b)
{
#if NZ_VECTOR_BYTES == 64
    return (nz_ints)_mm512_max_epi32((__m512i)a, (__m512i)b);
#elif NZ_VECTOR_BYTES == 32
    return (nz_ints)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
    return b ^ ((a ^ b) & (a > b));
#endif
}

/* Puts lanes i and i ^ bits in order. `top` is the highest of the bits. */
NZ_INLINE nz_ints nz_order_lanes(nz_ints v, int bits, int top)
{
    nz_ints partners = nz_partner_ints(v, bits);
#if NZ_VECTOR_BYTES == 64
    __mmask16 upper = top == 1 ? 0xaaaa : top == 2 ? 0xcccc : top == 4 ? 0xf0f0 : 0xff00;
    return (nz_ints)_mm512_mask_max_epi32((__m512i)nz_least_ints(v, partners), upper, (__m512i)v,
                                          (__m512i)partners);
#elif NZ_VECTOR_BYTES == 32
    __m256i low = (__m256i)nz_least_ints(v, partners),
            high = (__m256i)nz_greatest_ints(v, partners);
    return (nz_ints)(top == 1   ? _mm256_blend_epi32(low, high, 0xaa)
                     : top == 2 ? _mm256_blend_epi32(low, high, 0xcc)
                                : _mm256_blend_epi32(low, high, 0xf0));
#else
    return v ^ ((v ^ partners) & ((v > partners) ^ ((nz_int_lanes() & top) != 0)));
#endif
}

#endif
