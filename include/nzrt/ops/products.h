/* Matrix products. */
#ifndef NZRT_OPS_PRODUCTS_H
#define NZRT_OPS_PRODUCTS_H

#include <nzrt/tensor.h>
#include <stdbool.h>

NZ_API nz_status nz_matmul(nz_context *ctx, const nz_tensor *x, const nz_tensor *y,
                           nz_tensor **out);

#endif
