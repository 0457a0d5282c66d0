/* Ops that only the fusion pass makes. They are not in the table. */
#ifndef NZ_OPS_FUSED_H
#define NZ_OPS_FUSED_H

#include "ops/op.h"

/* conv3d, then any of: a bias, batch_norm, the sum with a tensor of the same pattern, and relu. Its
 * inputs and attributes start with those of conv3d. */
extern const nz_op nz_op_conv3d_fused;

enum {
    NZ_FUSED_BIAS = 2,
    NZ_FUSED_NORM, /* mean, variance, scale and bias, as batch_norm takes them */
    NZ_FUSED_RESIDUAL = NZ_FUSED_NORM + 4
};

/* to_dense, then a transpose that moves the dense axes to just before sparse axis `split`. */
extern const nz_op nz_op_to_dense_transposed;

#endif
