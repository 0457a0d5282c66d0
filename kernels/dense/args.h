/* The arguments of kernels on plain arrays, which serve the values of sparse tensors too.
 * Arrays are row-major unless they have strides. */
#ifndef NZ_KERNELS_DENSE_ARGS_H
#define NZ_KERNELS_DENSE_ARGS_H

#include "dense/dense.h"

/* Sets `count` items to the first `item_size` bytes of `item`. */
typedef struct nz_fill_args {
    void *out;
    int64_t count;
    int item_size;
    union {
        int64_t integer;
        double real;
    } item;
} nz_fill_args;

typedef struct nz_copy_args {
    void *out;
    const void *in;
    nz_walk walk; /* through out, then in */
    int item_size;
} nz_copy_args;

/* A real becomes an integer by dropping its fraction; it saturates, and NaN gives 0. */
typedef struct nz_cast_args {
    void *out;
    const void *in;
    nz_dtype out_dtype, in_dtype;
    int64_t count;
} nz_cast_args;

/* out[i] = in[order[i]] */
typedef struct nz_gather_rows_args {
    void *out;
    const void *in;
    const int64_t *order;
    int64_t count, row_bytes;
} nz_gather_rows_args;

/* out[r] is the sum of in[order[i]] for i from starts[r] up to starts[r + 1], in that order. */
typedef struct nz_sum_runs_args {
    void *out;
    const void *in;
    nz_dtype dtype;
    const int64_t *order, *starts;
    int64_t count, width;
    int64_t limit; /* if not 0, the rows of a run after this many are left out */
    bool mean;
} nz_sum_runs_args;

/* marks[i] tells whether row i holds anything but zeros. */
typedef struct nz_mark_nonzero_args {
    uint8_t *marks;
    const void *in;
    nz_dtype dtype;
    int64_t count, width;
} nz_mark_nonzero_args;

/* Counts the marks, which are 0 or 1. `positions` then gets where they are, followed by `count`.
 * Either output may be NULL. */
typedef struct nz_select_marked_args {
    int64_t *selected, *positions;
    const uint8_t *marks;
    int64_t count;
} nz_select_marked_args;

/* out[b] = left[b] right[b], for [rows, inner] and [inner, columns], none of them 0. */
typedef struct nz_gemm_args {
    void *out;
    const void *left, *right;
    nz_dtype dtype;
    int64_t batches, rows, inner, columns;
    int64_t left_step, right_step; /* elements from one batch to the next */
} nz_gemm_args;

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

/* Works a bias and the batch norm after it into `norm` [3, channels]: centre, gain and shift.
 * Any input may be NULL, but mean and variance come together. */
typedef struct nz_fold_norm_args {
    void *norm;
    int64_t channels;
    const void *bias;
    int64_t bias_stride;
    const void *mean, *variance, *scale, *shift;
    double epsilon;
} nz_fold_norm_args;

/* Applies `norm` to [outer, channels, inner]. */
typedef struct nz_normalize_args {
    void *out;
    const void *in, *norm;
    int64_t outer, channels, inner;
} nz_normalize_args;

/* What is done to a row of results, in this order, while it is still in cache. */
typedef struct nz_epilogue {
    const void *norm;     /* from fold_norm, or NULL */
    const void *residual; /* shaped like the output, or NULL */
    bool relu;
} nz_epilogue;

#endif
