/* The exponential of a vector, inline and within about 1 ulp. With x = n ln 2 + r for a whole n, it
 * is 2^n e^r, and e^r comes from a Chebyshev fit. A lane's result depends on that lane alone. */
#ifndef NZ_KERNELS_CPU_EXP_H
#define NZ_KERNELS_CPU_EXP_H

#include "kernels/cpu/simd.h"

/* AVX-512's comparison, which gives a bit for each lane. */
#define NZ_COMPARE NZ_BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)

#define NZ_FRACTION_BITS NZ_BY_PRECISION(23, 52)
#define NZ_EXPONENT_BIAS NZ_BY_PRECISION(127, 1023)

/* ln 2 as a sum. The first part is short, so that its product with any exponent is exact. */
#define NZ_LN2_HIGH NZ_BY_PRECISION(0x1.62e4p-1F, 0x1.62e42feep-1)
#define NZ_LN2_LOW NZ_BY_PRECISION(0x1.7f7d1cp-20F, 0x1.a39ef35793c76p-33)

/* Adding this rounds a small number to a whole one, which the sum's low bits then hold. */
#define NZ_ROUNDER NZ_BY_PRECISION(0x1.8p23F, 0x1.8p52)

/* Beyond these, e^x rounds to zero and to infinity. */
#define NZ_EXP_LEAST NZ_BY_PRECISION(-104.0F, -746.0)
#define NZ_EXP_MOST NZ_BY_PRECISION(90.0F, 711.0)

/* `terms` go from the highest power down. */
NZ_INLINE nz_vector nz_polynomial(nz_vector x, const nz_real *terms, int count)
{
    nz_vector sum = nz_splat(terms[0]);
#pragma GCC unroll 32
    for (int i = 1; i < count; i++)
        sum = nz_fma(sum, x, nz_splat(terms[i]));
    return sum;
}

/* 2^n, for a whole n that gives a normal number. */
NZ_INLINE nz_vector nz_power_of_two(nz_vector n)
{
#if NZ_VECTOR_BYTES == 64
    return NZ_INTRINSIC(scalef)(nz_splat(1), n);
#else
    typedef NZ_BY_PRECISION(uint32_t, uint64_t) bits __attribute__((vector_size(NZ_VECTOR_BYTES)));
    return (nz_vector)((bits)(n + (NZ_ROUNDER + NZ_EXPONENT_BIAS)) << NZ_FRACTION_BITS);
#endif
}

/* x 2^n, for a whole n up to twice the largest exponent either way. */
NZ_INLINE nz_vector nz_scale_by_power(nz_vector x, nz_vector n)
{
#if NZ_VECTOR_BYTES == 64
    return NZ_INTRINSIC(scalef)(x, n);
#else
    nz_vector half = nz_fma(n, nz_splat(0.5F), nz_splat(NZ_ROUNDER)) - NZ_ROUNDER;
    return x * nz_power_of_two(half) * nz_power_of_two(n - half);
#endif
}

/* e^x = 2^n (1 + r * slope) */
typedef struct nz_exp_parts {
    nz_vector n, r, slope;
} nz_exp_parts;

/* For x + extra, where `extra` is below the last few bits of x. */
NZ_INLINE nz_exp_parts nz_split_exp_plus(nz_vector x, nz_vector extra)
{
#if NZ_REAL_BITS == 32
    static const nz_real terms[] = {0.00139262508F, 0.00836323288F, 0.0416665542F,
                                    0.166665767F,   0.5F,           1};
#else
    static const nz_real terms[] = {2.5100472505694996e-08,
                                    2.7620201591031547e-07,
                                    2.7557268276905696e-06,
                                    2.4801521057868204e-05,
                                    0.00019841269863171557,
                                    0.0013888888917367081,
                                    0.008333333333330039,
                                    0.041666666666623824,
                                    0.16666666666666669,
                                    0.5000000000000001,
                                    1};
#endif
    nz_vector log2_e = nz_splat((nz_real)1.4426950408889634);
    nz_vector n = nz_fma(x, log2_e, nz_splat(NZ_ROUNDER)) - NZ_ROUNDER;
    nz_vector r = nz_fma(n, nz_splat(-NZ_LN2_LOW), nz_fma(n, nz_splat(-NZ_LN2_HIGH), x) + extra);
    return (nz_exp_parts){n, r, nz_polynomial(r, terms, NZ_COUNT_OF(terms))};
}

/* Adding -0 changes nothing, so the compiler drops it. */
NZ_INLINE nz_exp_parts nz_split_exp(nz_vector x)
{
    return nz_split_exp_plus(x, nz_splat(-0.0F));
}

/* For x up to NZ_EXP_MOST. Lanes that vanish are zeroed instead of scaled, because underflow is
 * slow on some cores. */
NZ_INLINE nz_vector nz_bounded_exp(nz_vector x, nz_vector extra)
{
    nz_exp_parts e = nz_split_exp_plus(x, extra);
    nz_vector mantissa = nz_fma(e.r, e.slope, nz_splat(1));
#if NZ_VECTOR_BYTES == 64
    return NZ_INTRINSIC(maskz_scalef)(NZ_COMPARE(x, nz_splat(NZ_EXP_LEAST), _CMP_NLT_UQ), mantissa,
                                      e.n);
#else
    nz_vector_bits vanishes = x < NZ_EXP_LEAST;
    return nz_scale_by_power(nz_blend(vanishes, nz_splat(0), mantissa),
                             nz_blend(vanishes, nz_splat(0), e.n));
#endif
}

NZ_INLINE nz_vector nz_exp_plus(nz_vector x, nz_vector extra)
{
    return nz_bounded_exp(nz_smaller(nz_splat(NZ_EXP_MOST), x), extra);
}

/* -inf gives 0, and NaN stays NaN. */
NZ_INLINE nz_vector nz_vector_exp(nz_vector x)
{
    return nz_exp_plus(x, nz_splat(-0.0F));
}

#endif
