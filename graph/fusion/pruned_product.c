/* Sparse times sparse, value-only ops and drop_zeros: only what survives is ever stored. With no op
 * between them little is dropped, and the separate ops are as fast. */
#include "graph/fusion/match.h"
#include "ops/fused.h"

bool nz_match_pruned_product(nz_match *m, const nz_node *last)
{
    if (last->call.op != &nz_op_drop_zeros)
        return false;
    const nz_node *product =
        nz_take_maker(m, nz_take_chain(m, nz_input_of(m, last, 0)), &nz_op_matmul);
    if (!product || m->chain_length == 0 ||
        !nz_dtype_in(last->call.dtype, nz_op_matmul_pruned.dtypes))
        return false;
    nz_match_call(m, &nz_op_matmul_pruned);
    for (int i = 0; i < 2; i++) {
        const nz_attr *transposed = nz_fixed_attr(m, product, m->attrs[i].name);
        if (!transposed)
            return false;
        m->attrs[i] = *transposed;
        m->inputs[i] = nz_input_of(m, product, i);
    }
    return nz_inputs_have(m, last->call.dtype, 2);
}
