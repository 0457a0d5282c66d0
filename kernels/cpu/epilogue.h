/* Applies an epilogue to one row of results. It rounds as nz_scalar_normalize does, but is written
 * on vectors, so that the end of a row takes one step. */
#ifndef NZ_KERNELS_CPU_EPILOGUE_H
#define NZ_KERNELS_CPU_EPILOGUE_H

#include "kernels/cpu/lanes.h"
#include "kernels/dense/norm.h"

/* For `lanes` channels from c on. */
NZ_INLINE void nz_finish_lanes(nz_epilogue epilogue, const nz_real *sums, nz_real *out, int64_t row,
                               int64_t width, int64_t c, int lanes)
{
    const nz_real *norm = epilogue.norm, *residual = epilogue.residual;
    nz_vector x = nz_load_up_to(sums, lanes);
    if (norm)
        x = (x - nz_load_up_to(norm + c, lanes)) * nz_load_up_to(norm + width + c, lanes) +
            nz_load_up_to(norm + 2 * width + c, lanes);
    if (residual)
        x += nz_load_up_to(residual + row * width + c, lanes);
    nz_store_up_to(out + row * width + c, epilogue.relu ? nz_larger(nz_splat(0), x) : x, lanes);
}

/* `sums` holds the `channels` of row `row` of an output [rows, width]. */
NZ_INLINE void nz_finish_row(nz_epilogue epilogue, const nz_real *sums, nz_real *out, int64_t row,
                             int64_t width, nz_range channels)
{
    int64_t c = channels.begin;
    for (; c + NZ_LANES <= channels.end; c += NZ_LANES, sums += NZ_LANES)
        nz_finish_lanes(epilogue, sums, out, row, width, c, NZ_LANES);
    if (c < channels.end)
        nz_finish_lanes(epilogue, sums, out, row, width, c,
                        (int)((channels.end - c) & (NZ_LANES - 1)));
}

#endif
