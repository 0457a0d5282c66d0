/* The kernels of matrix products. */
#ifndef NZ_KERNELS_SPARSE_PRODUCT_H
#define NZ_KERNELS_SPARSE_PRODUCT_H

#include "dense/dense.h"
#include "sparse/coords.h"

#define NZ_PRODUCT_KERNELS(X) X(PORTABLE, gemm) X(REAL, spmm)

/* out[b] = left[b] right[b], for [rows, inner] and [inner, columns], none of them 0. */
typedef struct nz_gemm_args {
    void *out;
    const void *left, *right;
    nz_dtype dtype;
    int64_t batches, rows, inner, columns;
    int64_t left_step, right_step; /* elements from one batch to the next */
} nz_gemm_args;

/* out[b] = A[b] dense[b], where A is CSR [batches, rows, inner] and dense is [inner, width]. */
typedef struct nz_spmm_args {
    void *out;
    const int64_t *offsets;
    const int32_t *columns;
    const void *values, *dense;
    int64_t batches, rows, inner, width, nnz;
    int64_t dense_step; /* elements from one batch to the next */
    void *workspace;    /* nz_spmm_workspace() bytes for each thread; NULL if that is 0 */
} nz_spmm_args;

/* Tuned on bench/spmm.py. */
enum { NZ_SPMM_PANEL_BYTES = 256, NZ_SPMM_PACKED_ROWS = 4096, NZ_SPMM_PACKED_REUSE = 16 };

/* Whether a panel of the dense operand fits L2, and its rows are used many times each. */
static inline bool nz_spmm_reuses_dense(const nz_spmm_args *a)
{
    return a->dense_step == 0 && a->inner <= NZ_SPMM_PACKED_ROWS &&
           a->nnz > NZ_SPMM_PACKED_REUSE * a->inner;
}

/* Room for a packed panel, if copying one pays: it is aligned, and takes less of the cache. */
static inline int64_t nz_spmm_workspace(const nz_spmm_args *a, int64_t item_size, int threads)
{
    int64_t row_bytes = a->width * item_size;
    bool as_good = row_bytes < 64 ||
                   (row_bytes <= NZ_SPMM_PANEL_BYTES && (row_bytes | (intptr_t)a->dense) % 64 == 0);
    bool repaid = a->nnz / threads > NZ_SPMM_PACKED_REUSE * a->inner;
    return nz_spmm_reuses_dense(a) && !as_good && repaid ? a->inner * NZ_SPMM_PANEL_BYTES : 0;
}

#endif
