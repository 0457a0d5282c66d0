/* Ops that match the elements or entries of two tensors. */
#ifndef NZRT_OPS_BINARY_H
#define NZRT_OPS_BINARY_H

#include <nzrt/tensor.h>
#include <stdbool.h>

NZ_API nz_status nz_add(nz_context *ctx, const nz_tensor *x, const nz_tensor *y, nz_tensor **out);

#endif
