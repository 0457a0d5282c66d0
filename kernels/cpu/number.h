/* The element type of a NAME.number.c file. Its integers wrap. NZ_REAL_BITS is defined for the two
 * floating-point types, which have vectors too, and NZ_COMPLEX for the complex one. */
#ifndef NZ_KERNELS_CPU_NUMBER_H
#define NZ_KERNELS_CPU_NUMBER_H

#include "kernels/cpu/simd.h"

typedef float nz_number_float32;
typedef double nz_number_float64;
typedef int64_t nz_number_int64;
typedef uint64_t nz_number_uint64;
typedef double _Complex nz_number_complex128;

typedef NZ_JOIN(nz_number, NZ_TYPE) nz_number;

#endif
