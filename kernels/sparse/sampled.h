/* Kernels that work out a product only at the entries of a mask. */
#ifndef NZ_KERNELS_SPARSE_SAMPLED_H
#define NZ_KERNELS_SPARSE_SAMPLED_H

#include "sparse/coords.h"

#define NZ_SAMPLED_KERNELS(X) X(NUMBER, sample_product) X(REAL, attend)

/* For the mask's entry (batch, i, j), sums x[batch, i, k] y[batch, k, j] over k. */
typedef struct nz_sample_product_args {
    void *out;
    const void *x, *y;
    nz_coords coords;       /* those that the mask stores */
    const int64_t *offsets; /* if it is CSR */
    int64_t batches;        /* of a CSR mask */
    int64_t rows, inner, columns;
    bool x_batched, y_batched;
    bool y_transposed; /* it is [columns, inner]. The other form is for a few entries only */
} nz_sample_product_args;

/* A head is one attention of `queries` rows over `keys` rows. The mask is CSR, and has rows for
 * each head in turn unless it is shared. */
typedef struct nz_attend_args {
    void *out;
    const void *query, *key, *value;
    int64_t heads, queries, keys;
    int64_t depth, width; /* of a query or key, and of a value */
    const int64_t *offsets;
    const int32_t *columns;
    int64_t nnz;
    bool shared;

    /* Either may be NULL. A zero excludes a key. */
    const void *padding; /* [heads / batch_heads, keys] */
    const void *allowed; /* [queries, keys] */
    int64_t batch_heads;

    void *softmax;        /* NULL, or [nnz], or [nnz, heads] if the mask is shared */
    const int64_t *order; /* the row of `softmax` for each entry */
} nz_attend_args;

#endif
