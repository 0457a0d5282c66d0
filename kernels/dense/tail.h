/* Value-only steps that a kernel takes its numbers through while they are in the cache. */
#ifndef NZ_KERNELS_DENSE_TAIL_H
#define NZ_KERNELS_DENSE_TAIL_H

#include "kernels/dense/functions.h"

enum { NZ_TAIL_STEPS = 8 };

/* Each function has one operand, and keeps its dtype. Zeros are a tail that does nothing. */
typedef struct nz_tail {
    int count;
    struct {
        nz_function function;
        nz_parameters parameters;
    } steps[NZ_TAIL_STEPS];
} nz_tail;

#endif
