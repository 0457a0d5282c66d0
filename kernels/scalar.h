/* Each scalar function, written once for every kernel that applies it.
 * The including file defines nz_real. */
#ifndef NZ_KERNELS_SCALAR_H
#define NZ_KERNELS_SCALAR_H

/* NaN stays NaN. */
static inline nz_real nz_scalar_relu(nz_real x)
{
    return x < 0 ? 0 : x;
}

static inline nz_real nz_scalar_scale(nz_real x, nz_real before, nz_real scale, nz_real after)
{
    return (x + before) * scale + after;
}

/* Centring first keeps the digits that x * gain + constant loses when the mean is large. */
static inline nz_real nz_scalar_normalize(nz_real x, nz_real centre, nz_real gain, nz_real shift)
{
    return nz_scalar_scale(x, -centre, gain, shift);
}

#endif
