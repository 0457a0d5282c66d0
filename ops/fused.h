/* Ops that only the fusion pass makes. They are not in the table. */
#ifndef NZ_OPS_FUSED_H
#define NZ_OPS_FUSED_H

#include "ops/op.h"

/* to_dense, then a transpose that moves the dense axes to just before sparse axis `split`. */
extern const nz_op nz_op_to_dense_transposed;

#endif
