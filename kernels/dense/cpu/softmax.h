/* Softmax as a step of another kernel. */
#ifndef NZ_KERNELS_DENSE_CPU_SOFTMAX_H
#define NZ_KERNELS_DENSE_CPU_SOFTMAX_H

#include "kernels/cpu/simd.h"

enum {
    NZ_SOFTMAX_BATCH = 2048, /* elements, which stay in the first-level cache */
    NZ_SOFTMAX_ROWS = 256
};

/* For up to that many elements and rows. The first row starts at 0. */
void NZ_FOR_TYPE(softmax_rows)(nz_real *out, const nz_real *in, const int64_t *starts,
                               int64_t rows);

#endif
