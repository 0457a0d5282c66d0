/* Kernels that work out a product only at the entries of a mask. */
#ifndef NZ_KERNELS_SPARSE_SAMPLED_H
#define NZ_KERNELS_SPARSE_SAMPLED_H

#include "sparse/coords.h"

#define NZ_SAMPLED_KERNELS(X)

#endif
