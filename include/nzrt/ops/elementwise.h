/* Ops on each element or stored value. */
#ifndef NZRT_OPS_ELEMENTWISE_H
#define NZRT_OPS_ELEMENTWISE_H

#include <nzrt/tensor.h>
#include <stdbool.h>

/* NZ_ANY_DTYPE leaves the indices or the values as they are. */
NZ_API nz_status nz_cast(nz_context *ctx, const nz_tensor *x, nz_dtype index_dtype,
                         nz_dtype value_dtype, nz_tensor **out);

NZ_API nz_status nz_relu(nz_context *ctx, const nz_tensor *x, nz_tensor **out);

/* scale * x + bias, on stored values only. */
NZ_API nz_status nz_scale(nz_context *ctx, const nz_tensor *x, double scale, double bias,
                          nz_tensor **out);

#endif
