/* Ops along an axis. A negative axis counts from the end. */
#ifndef NZRT_OPS_REDUCTIONS_H
#define NZRT_OPS_REDUCTIONS_H

#include <nzrt/tensor.h>
#include <stdbool.h>

/* Here and for argmax, a count of 0 means every axis. A sum's `dtype` may be NZ_ANY_DTYPE. */
NZ_API nz_status nz_sum(nz_context *ctx, const nz_tensor *x, int axis_count, const int64_t *axes,
                        nz_dtype dtype, bool keepdim, nz_tensor **out);
NZ_API nz_status nz_mean(nz_context *ctx, const nz_tensor *x, int axis_count, const int64_t *axes,
                         bool keepdim, nz_tensor **out);
NZ_API nz_status nz_reduce_max(nz_context *ctx, const nz_tensor *x, int axis_count,
                               const int64_t *axes, bool keepdim, nz_tensor **out);
NZ_API nz_status nz_reduce_min(nz_context *ctx, const nz_tensor *x, int axis_count,
                               const int64_t *axes, bool keepdim, nz_tensor **out);

/* Takes one axis at most, and gives int64. */
NZ_API nz_status nz_argmax(nz_context *ctx, const nz_tensor *x, int axis_count, const int64_t *axes,
                           bool keepdim, nz_tensor **out);

/* `indices` may be NULL. */
NZ_API nz_status nz_topk(nz_context *ctx, const nz_tensor *x, int64_t k, int axis, bool largest,
                         nz_tensor **values, nz_tensor **indices);

NZ_API nz_status nz_softmax(nz_context *ctx, const nz_tensor *x, int axis, nz_tensor **out);
NZ_API nz_status nz_log_softmax(nz_context *ctx, const nz_tensor *x, int axis, nz_tensor **out);

#endif
