/* Kernels that work element by element. */
#ifndef NZ_KERNELS_DENSE_MAP_H
#define NZ_KERNELS_DENSE_MAP_H

#include "dense/dense.h"
#include "kernels/dense/functions.h"
#include "sparse/coords.h"

#define NZ_MAP_KERNELS(X) X(SIMD, cast) X(SIMD, map)

/* A real becomes an integer by dropping its fraction; it saturates, and NaN gives 0. */
typedef struct nz_cast_args {
    void *out;
    const void *in;
    nz_dtype out_dtype, in_dtype;
    int64_t count;
} nz_cast_args;

/* A row-major array, read as if it had the result's shape: an axis that it lacks has stride 0.
 * With a list, the result has two axes and its row i reads row at[i], or zeros for -1. */
typedef struct nz_map_operand {
    const void *values;
    int64_t strides[NZ_MAX_RANK];
    nz_index_array at;
} nz_map_operand;

/* out = function(operands...), which have `dtype` but for NZ_FN_WHERE's bool. `out` is row-major.
 */
typedef struct nz_map_args {
    nz_function function;
    nz_parameters parameters;
    nz_dtype out_dtype, dtype;
    void *out;
    int rank;
    int64_t shape[NZ_MAX_RANK];
    nz_map_operand operands[NZ_MAX_OPERANDS];
} nz_map_args;

#endif
