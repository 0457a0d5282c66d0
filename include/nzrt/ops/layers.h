/* The layers of point-cloud networks, and masked products. */
#ifndef NZRT_OPS_LAYERS_H
#define NZRT_OPS_LAYERS_H

#include <nzrt/tensor.h>
#include <stdbool.h>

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
