/* Kernels that work element by element. */
#ifndef NZ_KERNELS_DENSE_MAP_H
#define NZ_KERNELS_DENSE_MAP_H

#include "dense/dense.h"
#include "kernels/dense/functions.h"
#include "sparse/coords.h"

#define NZ_MAP_KERNELS(X) X(PORTABLE, cast) X(REAL, relu) X(REAL, scale) X(REAL, add)

/* A real becomes an integer by dropping its fraction; it saturates, and NaN gives 0. */
typedef struct nz_cast_args {
    void *out;
    const void *in;
    nz_dtype out_dtype, in_dtype;
    int64_t count;
} nz_cast_args;

/* An operand whose row i is row at[i] of `values`. Without a list (at.data is NULL) it is row i,
 * and -1 in a list stands for zeros. */
typedef struct nz_picked {
    const void *values;
    nz_index_array at;
    bool one_per_row; /* each row of `values` is one element, which serves the whole width */
} nz_picked;

typedef struct nz_relu_args {
    void *out;
    const void *in;
    int64_t count;
} nz_relu_args;

/* out = (in + before) * scale + after */
typedef struct nz_scale_args {
    void *out;
    const void *in;
    int64_t count;
    double before, scale, after;
} nz_scale_args;

typedef struct nz_add_args {
    void *out;
    const void *left, *right;
    nz_walk walk; /* through left, then right */
} nz_add_args;

#endif
