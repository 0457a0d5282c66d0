/* Functions of complex vectors, whose parts lie in separate registers. Most are from Kahan, "Branch
 * Cuts for Complex Elementary Functions" (1987), without its care for extremes: a lane's result
 * holds only if its operands are ordinary and it comes out finite. */
#ifndef NZ_KERNELS_CPU_COMPLEX_VECTOR_H
#define NZ_KERNELS_CPU_COMPLEX_VECTOR_H

#include "kernels/cpu/elementary.h"

typedef struct nz_complex_vector {
    nz_vector re, im;
} nz_complex_vector;

/* An ordinary part is zero, or so near 1 that its fourth power is a normal number. */
NZ_INLINE nz_vector_bits nz_is_ordinary(nz_vector part)
{
    const nz_real most = NZ_BY_PRECISION(0x1p30F, 0x1p250);
    nz_vector size = nz_vector_abs(part);
    return (size < most) & ((size > 1 / most) | (size == 0));
}

/* Exchanging the parts before and after turns a circular function into its hyperbolic twin. */
NZ_INLINE nz_complex_vector nz_swap_parts(nz_complex_vector z)
{
    return (nz_complex_vector){z.im, z.re};
}

NZ_INLINE nz_complex_vector nz_complex_multiply(nz_complex_vector z, nz_complex_vector w)
{
    return (nz_complex_vector){z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re};
}

NZ_INLINE nz_vector nz_complex_norm(nz_complex_vector z)
{
    return z.re * z.re + z.im * z.im;
}

NZ_INLINE nz_complex_vector nz_complex_divide(nz_complex_vector z, nz_complex_vector w)
{
    nz_complex_vector product = nz_complex_multiply(z, (nz_complex_vector){w.re, -w.im});
    return (nz_complex_vector){product.re / nz_complex_norm(w), product.im / nz_complex_norm(w)};
}

static inline nz_complex_vector nz_complex_abs(nz_complex_vector z)
{
    return (nz_complex_vector){nz_vector_sqrt(nz_complex_norm(z))};
}

static inline nz_complex_vector nz_complex_sqrt(nz_complex_vector z)
{
    nz_vector major = nz_vector_sqrt(0.5F * (nz_vector_abs(z.re) + nz_complex_abs(z).re));
    nz_vector minor = nz_vector_abs(z.im) / (major + major);
    return (nz_complex_vector){nz_blend(z.re < 0, minor, major),
                               nz_times_sign(nz_blend(z.re < 0, major, minor), z.im)};
}

static inline nz_complex_vector nz_complex_exp(nz_complex_vector z)
{
    nz_vector size = nz_vector_exp(z.re);
    return (nz_complex_vector){size * nz_vector_cos(z.im), size * nz_vector_sin(z.im)};
}

/* Near the unit circle it works from the norm less 1, which keeps more digits. */
static inline nz_complex_vector nz_complex_log(nz_complex_vector z)
{
    nz_vector a = nz_vector_abs(z.re), b = nz_vector_abs(z.im);
    nz_vector major = nz_larger(a, b), minor = nz_smaller(a, b);
    nz_vector less_one = nz_fma(major - 1, major + 1, minor * minor);
    nz_vector norm = nz_blend(major > 0.5F, less_one + 1, nz_complex_norm(z));
    nz_vector lost = nz_blend(major > 0.5F, (less_one - (norm - 1)) / norm, nz_splat(0));
    return (nz_complex_vector){0.5F * nz_log_plus(norm, lost), nz_vector_atan2(z.im, z.re)};
}

static inline nz_complex_vector nz_complex_sinh(nz_complex_vector z)
{
    nz_hyperbolic h = nz_vector_hyperbolic(z.re);
    return (nz_complex_vector){h.sinh * nz_vector_cos(z.im), h.cosh * nz_vector_sin(z.im)};
}

static inline nz_complex_vector nz_complex_sin(nz_complex_vector z)
{
    return nz_swap_parts(nz_complex_sinh(nz_swap_parts(z)));
}

static inline nz_complex_vector nz_complex_cos(nz_complex_vector z)
{
    nz_hyperbolic h = nz_vector_hyperbolic(z.im);
    return (nz_complex_vector){h.cosh * nz_vector_cos(z.re), -h.sinh * nz_vector_sin(z.re)};
}

static inline nz_complex_vector nz_complex_tanh(nz_complex_vector z)
{
    nz_hyperbolic h = nz_vector_hyperbolic(z.re);
    nz_vector c = nz_vector_cos(z.im), norm = nz_fma(h.sinh, h.sinh, c * c);
    return (nz_complex_vector){h.sinh * h.cosh / norm, nz_vector_sin(z.im) * c / norm};
}

static inline nz_complex_vector nz_complex_tan(nz_complex_vector z)
{
    return nz_swap_parts(nz_complex_tanh(nz_swap_parts(z)));
}

static inline nz_complex_vector nz_complex_asin(nz_complex_vector z)
{
    nz_complex_vector below = nz_complex_sqrt((nz_complex_vector){1 - z.re, -z.im});
    nz_complex_vector above = nz_complex_sqrt((nz_complex_vector){1 + z.re, z.im});
    return (nz_complex_vector){nz_vector_atan2(z.re, below.re * above.re - below.im * above.im),
                               nz_vector_asinh(below.re * above.im - below.im * above.re)};
}

static inline nz_complex_vector nz_complex_asinh(nz_complex_vector z)
{
    return nz_swap_parts(nz_complex_asin(nz_swap_parts(z)));
}

static inline nz_complex_vector nz_complex_acos(nz_complex_vector z)
{
    nz_complex_vector below = nz_complex_sqrt((nz_complex_vector){1 - z.re, -z.im});
    nz_complex_vector above = nz_complex_sqrt((nz_complex_vector){1 + z.re, z.im});
    return (nz_complex_vector){2 * nz_vector_atan2(below.re, above.re),
                               nz_vector_asinh(above.re * below.im - above.im * below.re)};
}

static inline nz_complex_vector nz_complex_acosh(nz_complex_vector z)
{
    nz_complex_vector w = nz_complex_acos(z);
    return (nz_complex_vector){nz_vector_abs(w.im), nz_times_sign(w.re, z.im)};
}

static inline nz_complex_vector nz_complex_atanh(nz_complex_vector z)
{
    nz_vector a = nz_vector_abs(z.re), square = z.im * z.im;
    nz_vector size = 0.25F * nz_vector_log1p(4 * a / nz_fma(1 - a, 1 - a, square));
    return (nz_complex_vector){nz_times_sign(size, z.re),
                               0.5F * nz_vector_atan2(2 * z.im, nz_fma(1 - a, 1 + a, -square))};
}

static inline nz_complex_vector nz_complex_atan(nz_complex_vector z)
{
    return nz_swap_parts(nz_complex_atanh(nz_swap_parts(z)));
}

#endif
