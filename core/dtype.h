/* The list of dtypes. */
#ifndef NZ_CORE_DTYPE_H
#define NZ_CORE_DTYPE_H

#include <nzrt/tensor.h>
#include <stdbool.h>

/* X(constant, name, C type, NumPy kind). Bools are bytes, since a file may hold any byte there. */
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
    X(NZ_FLOAT64, "float64", double, 'f')

enum { NZ_DTYPE_END = NZ_FLOAT64 + 1 };

/* Sets of dtypes. */
#define NZ_DTYPE_BIT(dtype) (1U << (dtype))
#define NZ_REAL_DTYPES (NZ_DTYPE_BIT(NZ_FLOAT32) | NZ_DTYPE_BIT(NZ_FLOAT64))
#define NZ_INDEX_DTYPES (NZ_DTYPE_BIT(NZ_INT32) | NZ_DTYPE_BIT(NZ_INT64))
#define NZ_ALL_DTYPES (NZ_DTYPE_BIT(NZ_DTYPE_END) - NZ_DTYPE_BIT(NZ_BOOL))

/* NumPy's kind: 'b', 'i', 'u' or 'f'. */
char nz_dtype_kind(nz_dtype dtype);

/* The dtype of that kind and size in bytes, or NZ_ANY_DTYPE. */
nz_dtype nz_dtype_of_kind(char kind, int64_t size);

/* The layout of that name, or NZ_ANY_LAYOUT. */
nz_layout nz_layout_from_name(const char *name);

#endif
