/* Ops that only the fusion pass makes. They are not in the table. */
#ifndef NZ_OPS_FUSED_H
#define NZ_OPS_FUSED_H

#include "ops/op.h"

/* to_dense, then a transpose that moves the dense axes to just before sparse axis `split`. */
extern const nz_op nz_op_to_dense_transposed;

/* softmax(scores) @ value, where the scores go through the shortcut's chain. In the first they are
 * masked_matmul(query, key, mask, transpose_y). In the second they are x + y at the entries of the
 * mask, as mask_as broadcasts those, and transpose_x is the product's. */
extern const nz_op nz_op_attention_by_dots, nz_op_attention_by_terms;

/* matmul of two sparse tensors, the shortcut's chain, and drop_zeros. */
extern const nz_op nz_op_matmul_pruned;

#endif
