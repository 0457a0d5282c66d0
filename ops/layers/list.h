/* The layers of point-cloud networks, and masked products. */
#ifndef NZ_OPS_LAYERS_LIST_H
#define NZ_OPS_LAYERS_LIST_H

/* clang-format off */
#define NZ_LAYERS_OPS(X) \
    X(batch_norm) \
    X(conv3d) \
    X(fused_attention) \
    X(masked_matmul) \
    X(maxpool) \
    X(voxelize)
/* clang-format on */

#endif
