/* The list of dtypes. */
#ifndef NZ_CORE_DTYPE_H
#define NZ_CORE_DTYPE_H

#include <nzrt/tensor.h>
#include <stdbool.h>

/* X(constant, name, C type, NumPy kind). Bools are bytes, since a file may hold any byte there.
 * The two halves are their bits: see kernels/half.h. */
#define NZ_EACH_DTYPE(X)                                                                           \
    X(NZ_BOOL, "bool", uint8_t, 'b')                                                               \
    X(NZ_INT8, "int8", int8_t, 'i')                                                                \
    X(NZ_UINT8, "uint8", uint8_t, 'u')                                                             \
    X(NZ_INT16, "int16", int16_t, 'i')                                                             \
    X(NZ_UINT16, "uint16", uint16_t, 'u')                                                          \
    X(NZ_INT32, "int32", int32_t, 'i')                                                             \
    X(NZ_UINT32, "uint32", uint32_t, 'u')                                                          \
    X(NZ_INT64, "int64", int64_t, 'i')                                                             \
    X(NZ_UINT64, "uint64", uint64_t, 'u')                                                          \
    X(NZ_FLOAT32, "float32", float, 'f')                                                           \
    X(NZ_FLOAT64, "float64", double, 'f')                                                          \
    X(NZ_FLOAT16, "float16", uint16_t, 'f')                                                        \
    X(NZ_BFLOAT16, "bfloat16", uint16_t, 'f')                                                      \
    X(NZ_COMPLEX64, "complex64", float _Complex, 'c')                                              \
    X(NZ_COMPLEX128, "complex128", double _Complex, 'c')

enum { NZ_DTYPE_END = NZ_COMPLEX128 + 1 };

/* Sets of dtypes. */
#define NZ_DTYPE_BIT(dtype) (1U << (dtype))
#define NZ_DTYPES_FROM(first, last) (2 * NZ_DTYPE_BIT(last) - NZ_DTYPE_BIT(first))
#define NZ_BOOL_DTYPES NZ_DTYPE_BIT(NZ_BOOL)
#define NZ_INDEX_DTYPES (NZ_DTYPE_BIT(NZ_INT32) | NZ_DTYPE_BIT(NZ_INT64))
#define NZ_INTEGER_DTYPES NZ_DTYPES_FROM(NZ_INT8, NZ_UINT64)
#define NZ_HALF_DTYPES NZ_DTYPES_FROM(NZ_FLOAT16, NZ_BFLOAT16)
#define NZ_FLOAT_DTYPES NZ_DTYPES_FROM(NZ_FLOAT32, NZ_BFLOAT16)
#define NZ_COMPLEX_DTYPES NZ_DTYPES_FROM(NZ_COMPLEX64, NZ_COMPLEX128)
#define NZ_INEXACT_DTYPES (NZ_FLOAT_DTYPES | NZ_COMPLEX_DTYPES)
#define NZ_REAL_DTYPES (NZ_INTEGER_DTYPES | NZ_FLOAT_DTYPES)
#define NZ_ORDERED_DTYPES (NZ_BOOL_DTYPES | NZ_REAL_DTYPES)
#define NZ_NUMBER_DTYPES (NZ_REAL_DTYPES | NZ_COMPLEX_DTYPES)
#define NZ_ALL_DTYPES (NZ_BOOL_DTYPES | NZ_NUMBER_DTYPES)

static inline bool nz_dtype_in(nz_dtype dtype, unsigned set)
{
    return (set & NZ_DTYPE_BIT(dtype)) != 0;
}

/* The dtype that arithmetic on `dtype` is done in, which holds each of its values: float32,
 * float64, int64, uint64 or complex128. */
nz_dtype nz_working_dtype(nz_dtype dtype);

/* Whether `number` is a value of an integer or bool dtype, and small enough that a double cannot
 * have rounded it. An inexact dtype holds any number, except one that would overflow float16. */
bool nz_dtype_holds(nz_dtype dtype, double number);

/* What an array's address must be a multiple of. */
int nz_dtype_alignment(nz_dtype dtype);

/* NumPy's kind: 'b', 'i', 'u', 'f' or 'c'. */
char nz_dtype_kind(nz_dtype dtype);

/* The dtype of that kind and size in bytes, or NZ_ANY_DTYPE. */
nz_dtype nz_dtype_of_kind(char kind, int64_t size);

/* The layout of that name, or NZ_ANY_LAYOUT. */
nz_layout nz_layout_from_name(const char *name);

#endif
