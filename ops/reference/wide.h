/* The numbers of the references: one wide type that holds an element of any dtype exactly, and
 * bounds on the error that a right kernel may show. Nothing here is shared with kernels/. */
#ifndef NZ_OPS_REFERENCE_WIDE_H
#define NZ_OPS_REFERENCE_WIDE_H

#include "core/dtype.h"

#include <complex.h>
#include <float.h>
#include <math.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any 64-bit integer");
typedef long double nz_wide_real;
typedef long double complex nz_wide;

typedef struct nz_number_format {
    int digits;                   /* the bits of an integer, or of a significand */
    int min_exponent;             /* as FLT_MIN_EXP; 0 for a whole dtype */
    nz_wide_real lowest, highest; /* the finite range; that of each part if complex */
} nz_number_format;

extern const nz_number_format nz_number_formats[NZ_DTYPE_END];

/* Bool counts as whole. */
static inline bool nz_is_whole(nz_dtype dtype)
{
    return !nz_dtype_in(dtype, NZ_INEXACT_DTYPES);
}

static inline bool nz_is_complex(nz_dtype dtype)
{
    return nz_dtype_in(dtype, NZ_COMPLEX_DTYPES);
}

/* glibc defines CMPLXL for GCC only. */
static inline nz_wide nz_wide_of(nz_wide_real real_part, nz_wide_real imaginary_part)
{
    return __builtin_complex(real_part, imaginary_part);
}

/* At least the modulus, and cheaper. */
static inline nz_wide_real nz_wide_size(nz_wide x)
{
    return fabsl(creall(x)) + fabsl(cimagl(x));
}

static inline bool nz_has_double_parts(nz_dtype dtype)
{
    return nz_number_formats[dtype].digits == DBL_MANT_DIG;
}

/* Of the arithmetic that bounds are reckoned in: float64 for such parts, and else float32. */
static inline double nz_epsilon_of(nz_dtype dtype)
{
    return nz_has_double_parts(dtype) ? DBL_EPSILON : FLT_EPSILON;
}

static inline double nz_least_normal_of(nz_dtype dtype)
{
    return nz_has_double_parts(dtype) ? DBL_MIN : FLT_MIN;
}

/* A whole number in two's complement, and those bits cut to a whole dtype. */
uint64_t nz_wide_bits(nz_wide x);
nz_wide_real nz_wide_wrapped(nz_dtype dtype, uint64_t bits);

/* The nearest value of a dtype that is not whole, with ties to even. */
nz_wide_real nz_wide_nearest(nz_dtype dtype, nz_wide_real x);

/* As the op cast has it, before any rounding. */
nz_wide nz_wide_cast(nz_dtype from, nz_dtype to, nz_wide x);

/* Element i of an array. Storing rounds, or wraps a whole number. */
nz_wide nz_wide_load(nz_dtype dtype, const void *data, int64_t i);
void nz_wide_store(nz_dtype dtype, void *data, int64_t i, nz_wide x);

/* Arithmetic in which integers wrap, bool is "or" and "and", and nothing else is rounded. */
static inline nz_wide nz_wide_plus(nz_dtype dtype, nz_wide a, nz_wide b)
{
    return nz_is_whole(dtype) ? nz_wide_wrapped(dtype, nz_wide_bits(a) + nz_wide_bits(b)) : a + b;
}

static inline nz_wide nz_wide_times(nz_dtype dtype, nz_wide a, nz_wide b)
{
    if (nz_is_whole(dtype))
        return nz_wide_wrapped(dtype, nz_wide_bits(a) * nz_wide_bits(b));
    return nz_is_complex(dtype) ? a * b : creall(a) * creall(b);
}

/* The greater or lesser of two reals, or NaN if either is. */
static inline nz_wide_real nz_wide_extreme(bool greatest, nz_wide_real a, nz_wide_real b)
{
    return isnan(a) || (greatest ? a > b : a < b) ? a : b;
}

/* A true value. `slack` bounds a kernel's error before its last rounding, in epsilons of float64
 * if the dtype has such parts and else of float32. With none, a kernel must give the nearest value
 * that the dtype has. Whole dtypes ignore it. */
typedef struct nz_estimate {
    nz_wide value;
    nz_wide_real slack;
} nz_estimate;

/* The slack where an op's meaning leaves the value open. */
#define NZ_UNSPECIFIED (-1)

static inline nz_estimate nz_exactly(nz_wide value)
{
    return (nz_estimate){value, 0};
}

/* A value that may be off by that many epsilons of itself. */
static inline nz_estimate nz_within(nz_wide_real epsilons, nz_wide value)
{
    return (nz_estimate){value, epsilons * nz_wide_size(value)};
}

/* How far each part of a right result may be from the estimate, once both are rounded. */
double nz_estimate_bound(nz_dtype dtype, nz_estimate x);

/* A sum that is being made. Start it as {dtype}. */
typedef struct nz_series {
    nz_dtype dtype;
    int64_t terms;
    nz_wide value;
    nz_wide_real size; /* the sum of the terms' sizes */
} nz_series;

static inline void nz_series_add(nz_series *sum, nz_wide term)
{
    sum->value = nz_wide_plus(sum->dtype, sum->value, term);
    sum->size += nz_wide_size(term);
    sum->terms++;
}

/* For terms that each have a few roundings of their own, and may be added one after another. The
 * slack on their sizes grows with the root of their count (Higham and Mary, 2019). Equal terms all
 * round the same way, so the slack on the sum itself grows with the count. A sum that may overflow
 * on its way is open. */
nz_estimate nz_series_running_total(const nz_series *sum);

/* The same for terms that are added in blocks, so that the slack stops growing. */
nz_estimate nz_series_total(const nz_series *sum);

/* The running total over the number of terms, which are real. */
nz_estimate nz_series_running_mean(const nz_series *sum);

#endif
