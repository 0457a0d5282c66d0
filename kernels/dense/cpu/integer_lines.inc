/* The lines of one integer type. The including file defines NZ_SCALAR and NZ_WRAPPING, the type's
 * range in LEAST and MOST, and the name of its table in LINES. */
#include "kernels/dense/cpu/lines.h"
#include "kernels/scalar.h"

#include <math.h>

enum { BLOCK = 64, BITS = 8 * sizeof(nz_scalar) };

/* A whole number, wrapped. */
static nz_scalar scalar_of(double x)
{
    uint64_t size = (uint64_t)(fabs(x) < 0x1p64 ? fabs(x) : fmod(fabs(x), 0x1p64));
    return (nz_scalar)(x < 0 ? -size : size);
}

static nz_scalar bound_of(double x)
{
    return (nz_scalar)(x <= (double)LEAST ? LEAST : x >= (double)MOST ? MOST : (nz_scalar)x);
}

#include "kernels/dense/cpu/ordered_lines.inc"

/* What a negative power of x is taken of instead: 0, unless x is 1 or -1. */
NZ_INLINE nz_wrapping whole_inverse(nz_scalar x)
{
    return nz_scalar_abs(x) == 1 ? (nz_wrapping)x : 0;
}

/* Squares and multiplies a block in step, for as many bits as its largest exponent has. */
static void raise_block(nz_scalar *out, nz_wrapping *bases, const nz_wrapping *exponents,
                        int64_t count)
{
    nz_wrapping bits = 0;
    for (int64_t i = 0; i < count; i++) {
        bits |= exponents[i];
        out[i] = (nz_scalar)(exponents[i] & 1 ? bases[i] : 1);
    }
    for (int bit = 1; bit < BITS && bits >> bit; bit++) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            nz_wrapping base = bases[i] * bases[i], factor = exponents[i] >> bit & 1 ? base : 1;
            bases[i] = base;
            out[i] = nz_scalar_multiply(out[i], (nz_scalar)factor);
        }
    }
}

static void pow_line(const nz_line_args *a)
{
    nz_wrapping bases[BLOCK], exponents[BLOCK];
    for (int64_t first = 0; first < a->count; first += BLOCK) {
        const nz_scalar *x = (const nz_scalar *)a->in[0] + first;
        const nz_scalar *y = (const nz_scalar *)a->in[1] + first;
        int64_t count = nz_min(BLOCK, a->count - first);
        for (int64_t i = 0; i < count; i++) {
            bases[i] = nz_scalar_less_than(y[i], 0) ? whole_inverse(x[i]) : (nz_wrapping)x[i];
            exponents[i] = (nz_wrapping)nz_scalar_abs(y[i]);
        }
        raise_block((nz_scalar *)a->out + first, bases, exponents, count);
    }
}

static void pow_scalar_line(const nz_line_args *a)
{
    double factor = a->parameters.values[0], size = fabs(factor);
    if (factor == 2) {
        square_line(a);
        return;
    }
    /* Wrapped powers of an odd number repeat with this period, and those of an even one are 0. */
    double period = (double)((nz_wrapping)1 << (BITS - 2));
    nz_wrapping bases[BLOCK], exponents[BLOCK];
    nz_wrapping exponent = (nz_wrapping)(size < period ? size : period + fmod(size, period));
    for (int i = 0; i < BLOCK; i++)
        exponents[i] = exponent;
    for (int64_t first = 0; first < a->count; first += BLOCK) {
        const nz_scalar *x = (const nz_scalar *)a->in[0] + first;
        int64_t count = nz_min(BLOCK, a->count - first);
        for (int64_t i = 0; i < count; i++)
            bases[i] = factor < 0 ? whole_inverse(x[i]) : (nz_wrapping)x[i];
        raise_block((nz_scalar *)a->out + first, bases, exponents, count);
    }
}

const nz_lines LINES = {
    ORDERED_LINES, [NZ_FN_POW_SCALAR] = pow_scalar_line, [NZ_FN_POW] = pow_line};
