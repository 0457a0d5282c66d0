/* to_dense, and then a transpose that moves only the dense axes: each entry is written straight to
 * where it ends up. */
#include "graph/fusion/match.h"
#include "ops/fused.h"

/* The sparse axis before which `perm` puts the dense ones, if that is all it does; otherwise -1. */
static int split_of(const nz_attr *perm, const nz_type *x)
{
    int dense_rank = x->rank - x->sparse_rank, split = 0;
    if (perm->count != x->rank)
        return -1;
    while (split < x->sparse_rank && perm->ints[split] == split)
        split++;
    for (int axis = split; axis < x->rank; axis++)
        if (perm->ints[axis] !=
            (axis < split + dense_rank ? axis - split + x->sparse_rank : axis - dense_rank))
            return -1;
    return split;
}

bool nz_match_dense_transpose(nz_match *m, const nz_node *last)
{
    const nz_node *to_dense = last->call.op == &nz_op_transpose
                                  ? nz_take_maker(m, nz_input_of(m, last, 0), &nz_op_to_dense)
                                  : NULL;
    if (!to_dense)
        return false;
    nz_match_call(m, &nz_op_to_dense_transposed);
    m->inputs[0] = nz_input_of(m, to_dense, 0);
    const nz_type *x = nz_type_in(m, m->inputs[0]);
    m->attrs[0].ints[0] = x->layout == NZ_COO ? split_of(nz_fixed_attr(m, last, "perm"), x) : -1;
    return m->attrs[0].ints[0] >= 0;
}
