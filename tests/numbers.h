/* One wide type that holds an element of any dtype exactly. The formats are described and decoded
 * here, apart from the library. */
#ifndef NZ_TESTS_NUMBERS_H
#define NZ_TESTS_NUMBERS_H

#include <nzrt/tensor.h>

#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdbool.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any 64-bit integer");
typedef long double real;
typedef long double complex number;

typedef enum dtype_kind { BOOLEAN, SIGNED, UNSIGNED, FLOATING, COMPLEX } dtype_kind;

typedef struct dtype_facts {
    dtype_kind kind;
    int digits;           /* the bits of an integer, or of a significand */
    int min_exponent;     /* as FLT_MIN_EXP */
    real lowest, highest; /* the finite range; that of each part if complex */
} dtype_facts;

enum { DTYPE_END = NZ_COMPLEX128 + 1 };
extern const dtype_facts facts[DTYPE_END];

/* Bool counts as whole. */
static inline bool is_whole(nz_dtype dtype)
{
    return facts[dtype].kind < FLOATING;
}

static inline bool is_complex(nz_dtype dtype)
{
    return facts[dtype].kind == COMPLEX;
}

/* The dtype of a complex number's parts; any other dtype is its own. */
nz_dtype part_dtype(nz_dtype dtype);

/* glibc defines CMPLXL for GCC only. */
static inline number from_parts(real real_part, real imaginary_part)
{
    return __builtin_complex(real_part, imaginary_part);
}

/* A whole number in two's complement, and those bits cut to an integer dtype. */
uint64_t bits_of(number x);
real wrapped(nz_dtype dtype, uint64_t bits);

/* The nearest value of a dtype that is not whole, with ties to even. */
real nearest(nz_dtype dtype, real x);

/* What a dtype makes of x: it rounds, or wraps a whole number. */
number held_as(nz_dtype dtype, number x);

number load_number(nz_dtype dtype, const void *data, int64_t i);
void store_number(nz_dtype dtype, void *data, int64_t i, number x);

#endif
