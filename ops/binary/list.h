/* Ops that match the elements or entries of two tensors. */
#ifndef NZ_OPS_BINARY_LIST_H
#define NZ_OPS_BINARY_LIST_H

#define NZ_BINARY_OPS(X) X(add)

#endif
