/* Runs a tail on reals. */
#ifndef NZ_KERNELS_DENSE_CPU_TAIL_H
#define NZ_KERNELS_DENSE_CPU_TAIL_H

#include "kernels/cpu/simd.h"
#include "kernels/dense/cpu/lines.h"
#include "kernels/dense/tail.h"

static inline void nz_run_tail(const nz_tail *tail, nz_real *values, int64_t count)
{
    for (int i = 0; i < tail->count; i++) {
        nz_dtype working;
        NZ_FOR_ISA(find_line)(tail->steps[i].function, NZ_BY_PRECISION(NZ_FLOAT32, NZ_FLOAT64), &working)(
            &(nz_line_args){values, {values}, count, tail->steps[i].parameters});
    }
}

#endif
