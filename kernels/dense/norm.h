/* The kernels of batch norm. */
#ifndef NZ_KERNELS_DENSE_NORM_H
#define NZ_KERNELS_DENSE_NORM_H

#include "dense/dense.h"

#define NZ_NORM_KERNELS(X) X(REAL, fold_norm) X(REAL, normalize)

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
