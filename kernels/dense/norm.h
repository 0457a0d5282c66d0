/* The kernels of batch norm. */
#ifndef NZ_KERNELS_DENSE_NORM_H
#define NZ_KERNELS_DENSE_NORM_H

#include "core/sizes.h"
#include "dense/dense.h"

/* clang-format off */
#define NZ_NORM_KERNELS(X) \
    X(REAL, measure_batch) \
    X(REAL, track_norm) \
    X(REAL, fold_norm) \
    X(REAL, normalize)
/* clang-format on */

/* The mean and biased variance of each channel of [outer, channels, inner], none of them 0. */
typedef struct nz_measure_batch_args {
    double *batch;     /* [2, channels] */
    double *workspace; /* [nz_batch_parts() + 1, 2, channels] */
    const void *in;
    int64_t outer, channels, inner;
} nz_measure_batch_args;

enum { NZ_BATCH_PARTS = 64, NZ_BATCH_PART_SIZE = 512 };

/* A channel's `count` elements are summed in this many parts, whatever the number of threads. */
static inline int64_t nz_batch_parts(int64_t count)
{
    return nz_min(nz_divide_up(count, NZ_BATCH_PART_SIZE), NZ_BATCH_PARTS);
}

/* Writes the results of batch_norm after its first. Any of them may be NULL. */
typedef struct nz_track_norm_args {
    void *results[4];
    int64_t channels;
    const void *mean, *variance;
    const double *batch; /* from measure_batch, or NULL */
    double momentum, epsilon;
} nz_track_norm_args;

/* Works a batch norm into `norm` [3, channels]: centre, gain and shift. The last two inputs may be
 * NULL. */
typedef struct nz_fold_norm_args {
    void *norm;
    int64_t channels;
    const void *mean, *variance, *scale, *shift;
    double epsilon;
    const double *batch; /* from measure_batch: it stands in for mean and variance */
} nz_fold_norm_args;

/* Applies `norm` to [outer, channels, inner]. */
typedef struct nz_normalize_args {
    void *out;
    const void *in, *norm;
    int64_t outer, channels, inner;
} nz_normalize_args;

#endif
