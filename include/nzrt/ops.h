/* Ops, called one at a time. docs/ops.md says what each one means. */
#ifndef NZRT_OPS_H
#define NZRT_OPS_H

#include <nzrt/tensor.h>
#include <stdbool.h>

typedef enum nz_attr_kind {
    NZ_ATTR_BOOL,
    NZ_ATTR_INT,
    NZ_ATTR_REAL,
    NZ_ATTR_TEXT,
    NZ_ATTR_INTS,
    NZ_ATTR_REALS
} nz_attr_kind;

/* A named setting of an op. An integer serves where a real is wanted, and a single number where a
 * list is. */
typedef struct nz_attr {
    const char *name;
    nz_attr_kind kind;
    int count; /* of a list */
    union {
        int64_t ints[NZ_MAX_RANK]; /* BOOL and INT use the first */
        double reals[NZ_MAX_RANK];
        const char *text;
    };
} nz_attr;

/* Calls any op by name. If its last input is a list, that takes all the remaining tensors.
 * Attributes that are left out take their defaults. */
NZ_API nz_status nz_op_call(nz_context *ctx, const char *name, nz_tensor *const *inputs,
                            int input_count, const nz_attr *attrs, int attr_count,
                            nz_tensor **outputs, int output_count);

typedef enum nz_listing { NZ_LIST_TEXT, NZ_LIST_JSON, NZ_LIST_MARKDOWN } nz_listing;

/* Describes every op. Free the text with free(). */
NZ_API nz_status nz_ops_describe(nz_listing form, char **out);

/* The constructors copy and check the indices, and share `values`. Entries may come in any order,
 * and keep it. Repeated coordinates are summed into the place of the first.
 * COO: `indices` is [sparse rank, nnz] and `values` is [nnz, dense axes...].
 * CSR: batched `offsets` either restart at 0 in each batch, as Paddle's do, or count through. */
NZ_API nz_status nz_sparse_coo_tensor(nz_context *ctx, const nz_tensor *values,
                                      const nz_tensor *indices, int rank, const int64_t *shape,
                                      nz_tensor **out);
NZ_API nz_status nz_sparse_csr_tensor(nz_context *ctx, const nz_tensor *offsets,
                                      const nz_tensor *columns, const nz_tensor *values, int rank,
                                      const int64_t *shape, nz_tensor **out);

NZ_API nz_status nz_indices(nz_context *ctx, const nz_tensor *x, nz_tensor **out);
NZ_API nz_status nz_values(nz_context *ctx, const nz_tensor *x, nz_tensor **out);
NZ_API nz_status nz_coalesce(nz_context *ctx, const nz_tensor *x, nz_tensor **out);
NZ_API nz_status nz_to_dense(nz_context *ctx, const nz_tensor *x, nz_tensor **out);

/* `sparse_dim` 0 makes every axis of a dense tensor sparse. */
NZ_API nz_status nz_to_sparse_coo(nz_context *ctx, const nz_tensor *x, int sparse_dim,
                                  nz_tensor **out);
NZ_API nz_status nz_to_sparse_csr(nz_context *ctx, const nz_tensor *x, nz_tensor **out);

/* NZ_ANY_DTYPE leaves the indices or the values as they are. */
NZ_API nz_status nz_cast(nz_context *ctx, const nz_tensor *x, nz_dtype index_dtype,
                         nz_dtype value_dtype, nz_tensor **out);
NZ_API nz_status nz_reshape(nz_context *ctx, const nz_tensor *x, int rank, const int64_t *shape,
                            nz_tensor **out);

/* `perm` has one entry for each axis; NULL reverses them. */
NZ_API nz_status nz_transpose(nz_context *ctx, const nz_tensor *x, const int64_t *perm,
                              nz_tensor **out);
NZ_API nz_status nz_concat(nz_context *ctx, nz_tensor *const *parts, int count, int axis,
                           nz_tensor **out);

NZ_API nz_status nz_relu(nz_context *ctx, const nz_tensor *x, nz_tensor **out);

/* scale * x + bias, on stored values only. */
NZ_API nz_status nz_scale(nz_context *ctx, const nz_tensor *x, double scale, double bias,
                          nz_tensor **out);
NZ_API nz_status nz_add(nz_context *ctx, const nz_tensor *x, const nz_tensor *y, nz_tensor **out);
NZ_API nz_status nz_matmul(nz_context *ctx, const nz_tensor *x, const nz_tensor *y,
                           nz_tensor **out);

/* Inference, with the channels on the last axis. */
NZ_API nz_status nz_batch_norm(nz_context *ctx, const nz_tensor *x, const nz_tensor *mean,
                               const nz_tensor *variance, const nz_tensor *scale,
                               const nz_tensor *bias, double epsilon, nz_tensor **out);

/* Lists are (z, y, x), or (y, x) in their first two places for a 2-D convolution.
 * A zero stride or dilation means 1. */
typedef struct nz_conv_options {
    int64_t paddings[3], dilations[3], strides[3];
    bool subm; /* submanifold: the output has the sites of the input */
} nz_conv_options;

/* x is COO [N, D, H, W, C] and kernel is [kD, kH, kW, C, M]; without D for 2-D.
 * `options` may be NULL. */
NZ_API nz_status nz_conv3d(nz_context *ctx, const nz_tensor *x, const nz_tensor *kernel,
                           const nz_conv_options *options, nz_tensor **out);

typedef struct nz_voxel_options {
    double voxel_size[3];        /* x, y, z */
    double point_cloud_range[6]; /* the low x, y, z, then the high */
    int64_t grid[3];             /* z, y, x; zeros: extent / size */
    int64_t max_points;          /* in one voxel; 0: no cap */
    int64_t max_voxels;          /* 0: no cap */
} nz_voxel_options;

/* Points [n, F], with x, y, z first, become a COO [1, z, y, x, F] of mean features. */
NZ_API nz_status nz_voxelize(nz_context *ctx, const nz_tensor *points,
                             const nz_voxel_options *options, nz_tensor **out);

#endif
