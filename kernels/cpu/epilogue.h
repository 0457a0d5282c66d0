/* Applies an epilogue to one row of results. */
#ifndef NZ_KERNELS_CPU_EPILOGUE_H
#define NZ_KERNELS_CPU_EPILOGUE_H

#include "kernels/cpu/simd.h"

#include "kernels/dense/norm.h"
#include "kernels/scalar.h"

/* `sums` holds the `channels` of row `row` of an output [rows, width]. */
NZ_INLINE void nz_finish_row(const nz_epilogue *epilogue, const nz_real *sums, nz_real *out,
                             int64_t row, int64_t width, nz_range channels)
{
    const nz_real *norm = epilogue->norm, *residual = epilogue->residual;
    bool relu = epilogue->relu;
#pragma omp simd
    for (int64_t c = channels.begin; c < channels.end; c++) {
        nz_real x = sums[c - channels.begin];
        if (norm)
            x = nz_scalar_normalize(x, norm[c], norm[width + c], norm[2 * width + c]);
        if (residual)
            x += residual[row * width + c];
        out[row * width + c] = relu ? nz_scalar_relu(x) : x;
    }
}

#endif
