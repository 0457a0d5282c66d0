/* Conversions between dtypes, on one thread, for kernels that are compiled for each ISA. */
#ifndef NZ_KERNELS_DENSE_CPU_CONVERT_H
#define NZ_KERNELS_DENSE_CPU_CONVERT_H

#include "core/dtype.h"
#include "kernels/cpu/entries.h"

/* The narrowest of int32, int64, uint64, float32, float64 and complex128 that holds each value of
 * `dtype`. Every conversion passes through it, so the code does not grow with the square of the
 * number of dtypes. */
#define NZ_HUB_OF(dtype)                                                                           \
    ((dtype) == NZ_UINT32                              ? NZ_INT64                                  \
     : (dtype) < NZ_INT32                              ? NZ_INT32                                  \
     : (dtype) == NZ_FLOAT16 || (dtype) == NZ_BFLOAT16 ? NZ_FLOAT32                                \
     : (dtype) == NZ_COMPLEX64                         ? NZ_COMPLEX128                             \
                                                       : (dtype))

/* As the cast kernel. The arrays do not overlap. */
void NZ_FOR_ISA(convert)(void *out, nz_dtype out_dtype, const void *in, nz_dtype in_dtype,
                         int64_t count);

#endif
