/* Kernels that pick entries and elements by their coordinates. */
#ifndef NZ_KERNELS_SPARSE_PICK_H
#define NZ_KERNELS_SPARSE_PICK_H

#include "sparse/coords.h"

#define NZ_PICK_KERNELS(X)

#endif
