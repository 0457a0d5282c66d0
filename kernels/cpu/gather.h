/* Loads a vector from scattered places. Plain loads are up to twice as fast as the gather
 * instruction on AMD processors, and do not depend on the microcode of Intel ones. */
#ifndef NZ_KERNELS_CPU_GATHER_H
#define NZ_KERNELS_CPU_GATHER_H

#include "kernels/cpu/simd.h"

#if NZ_VECTOR_BYTES > 16

/* Loads bound the rate, so one fetches two indices. */
NZ_INLINE void nz_two_places(const nz_real *from, const int32_t *indices, const nz_real **places)
{
    uint64_t pair;
    memcpy(&pair, indices, sizeof pair);
    places[0] = from + (uint32_t)pair;
    places[1] = from + (pair >> 32);
}

NZ_INLINE __m256 nz_gather_32_bytes(const nz_real *from, const int32_t *indices)
{
    const nz_real *at[32 / sizeof(nz_real)];
    for (int i = 0; i < NZ_COUNT_OF(at); i += 2)
        nz_two_places(from, indices + i, at + i);
#if NZ_REAL_BITS == 32
    __m256 a = _mm256_blend_ps(_mm256_broadcast_ss(at[0]), _mm256_broadcast_ss(at[1]), 0xaa);
    __m256 b = _mm256_blend_ps(_mm256_broadcast_ss(at[2]), _mm256_broadcast_ss(at[3]), 0xaa);
    __m256 c = _mm256_blend_ps(_mm256_broadcast_ss(at[4]), _mm256_broadcast_ss(at[5]), 0xaa);
    __m256 d = _mm256_blend_ps(_mm256_broadcast_ss(at[6]), _mm256_broadcast_ss(at[7]), 0xaa);
    return _mm256_blend_ps(_mm256_blend_ps(a, b, 0xcc), _mm256_blend_ps(c, d, 0xcc), 0xf0);
#else
    __m256d a = _mm256_blend_pd(_mm256_broadcast_sd(at[0]), _mm256_broadcast_sd(at[1]), 0xa);
    __m256d b = _mm256_blend_pd(_mm256_broadcast_sd(at[2]), _mm256_broadcast_sd(at[3]), 0xa);
    return (__m256)_mm256_blend_pd(a, b, 0xc);
#endif
}

#endif

/* Lane i is from[indices[i]]. No index is negative. */
NZ_INLINE nz_vector nz_gather_lanes(const nz_real *from, const int32_t *indices)
{
#if NZ_VECTOR_BYTES == 64
    return (nz_vector)_mm512_insertf32x8(_mm512_castps256_ps512(nz_gather_32_bytes(from, indices)),
                                         nz_gather_32_bytes(from, indices + NZ_LANES / 2), 1);
#elif NZ_VECTOR_BYTES == 32
    return (nz_vector)nz_gather_32_bytes(from, indices);
#elif NZ_REAL_BITS == 32
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.ArraySubscript): callers fill every lane */
    return (nz_vector){from[indices[0]], from[indices[1]], from[indices[2]], from[indices[3]]};
#else
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.ArraySubscript): callers fill every lane */
    return (nz_vector){from[indices[0]], from[indices[1]]};
#endif
}

#endif
