/* Kernels that match the entries of two tensors. */
#ifndef NZ_KERNELS_SPARSE_MERGE_H
#define NZ_KERNELS_SPARSE_MERGE_H

#include "sparse/coords.h"

#define NZ_MERGE_KERNELS(X)

#endif
