/* Tests reckon in the wide numbers of the library's references, which share nothing with the
 * kernels. Their bounds on errors are their own. */
#ifndef NZ_TESTS_NUMBERS_H
#define NZ_TESTS_NUMBERS_H

#include "ops/reference/wide.h"

typedef nz_wide_real real;
typedef nz_wide number;

static inline bool is_signed(nz_dtype dtype)
{
    return nz_number_formats[dtype].lowest < 0;
}

/* The dtype of a complex number's parts; any other dtype is its own. */
static inline nz_dtype part_dtype(nz_dtype dtype)
{
    return dtype == NZ_COMPLEX64 ? NZ_FLOAT32 : dtype == NZ_COMPLEX128 ? NZ_FLOAT64 : dtype;
}

/* What a dtype makes of x: it rounds, or wraps a whole number. */
static inline number held_as(nz_dtype dtype, number x)
{
    if (nz_is_whole(dtype))
        return nz_wide_cast(NZ_INT64, dtype, x);
    return nz_wide_of(nz_wide_nearest(dtype, creall(x)),
                      nz_is_complex(dtype) ? nz_wide_nearest(dtype, cimagl(x)) : 0);
}

/* A bool's byte is not cut, so that one which is neither 0 nor 1 shows. */
static inline number load_number(nz_dtype dtype, const void *data, int64_t i)
{
    return nz_wide_load(dtype == NZ_BOOL ? NZ_UINT8 : dtype, data, i);
}

#endif
