/* Kernels that work along an axis or a run of entries. */
#ifndef NZ_KERNELS_DENSE_REDUCE_H
#define NZ_KERNELS_DENSE_REDUCE_H

#include "dense/dense.h"

#define NZ_REDUCE_KERNELS(X)

#endif
