/* Ops that make, convert, cut and join tensors. */
#ifndef NZ_OPS_STRUCTURE_LIST_H
#define NZ_OPS_STRUCTURE_LIST_H

#define NZ_STRUCTURE_OPS(X)                                                                        \
    X(coalesce)                                                                                    \
    X(concat) X(indices) X(reshape) X(size) X(sparse_coo_tensor) X(sparse_csr_tensor) X(to_dense)  \
        X(to_sparse_coo) X(to_sparse_csr) X(transpose) X(values)

#endif
