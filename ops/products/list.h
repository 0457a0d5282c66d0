/* Matrix products. */
#ifndef NZ_OPS_PRODUCTS_LIST_H
#define NZ_OPS_PRODUCTS_LIST_H

#define NZ_PRODUCTS_OPS(X) X(matmul) X(mv) X(addmm)

#endif
