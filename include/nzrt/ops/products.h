/* Matrix products. */
#ifndef NZRT_OPS_PRODUCTS_H
#define NZRT_OPS_PRODUCTS_H

#include <nzrt/tensor.h>
#include <stdbool.h>

NZ_API nz_status nz_matmul(nz_context *ctx, const nz_tensor *x, const nz_tensor *y,
                           nz_tensor **out);

/* Zeros are the defaults. */
typedef struct nz_matmul_options {
    bool transpose_x, transpose_y;
    const char *reduce; /* "sum", "mean", "max" or "min" */
} nz_matmul_options;

/* `options` may be NULL. */
NZ_API nz_status nz_matmul_with(nz_context *ctx, const nz_tensor *x, const nz_tensor *y,
                                const nz_matmul_options *options, nz_tensor **out);

NZ_API nz_status nz_mv(nz_context *ctx, const nz_tensor *x, const nz_tensor *vec, nz_tensor **out);

/* beta * input + alpha * matmul(x, y) */
NZ_API nz_status nz_addmm(nz_context *ctx, const nz_tensor *input, const nz_tensor *x,
                          const nz_tensor *y, double beta, double alpha, nz_tensor **out);

#endif
