/* Gives each entry of a window something of its row's, so that the loop over the entries is flat:
 * one that ended with each row would mispredict on most of them. */
#ifndef NZ_KERNELS_SPARSE_CPU_SPREAD_ROWS_H
#define NZ_KERNELS_SPARSE_CPU_SPREAD_ROWS_H

#include "kernels/cpu/simd.h"

enum { NZ_SPREAD_ENTRIES = 1024 };

typedef union nz_spread {
    _Alignas(NZ_ALIGNMENT) nz_real values[NZ_SPREAD_ENTRIES + 2 * NZ_LANES];
    nz_lane_bits rows[NZ_SPREAD_ENTRIES + 2 * NZ_LANES];
} nz_spread;

/* Each entry gets its row's element of `by_row`, or with NULL the row's number. No row before `row`
 * has any of them. Returns the same for the entries that follow. */
NZ_INLINE int64_t nz_spread_rows(nz_spread *to, const int64_t *offsets, int64_t row,
                                 nz_range entries, const nz_real *by_row)
{
    for (int64_t at = 0, count = entries.end - entries.begin; at < count; row++) {
        nz_vector v =
            by_row ? nz_splat(by_row[row]) : (nz_vector)((nz_lane_bits)row + (nz_vector_bits){0});
        int64_t end = nz_min(offsets[row + 1] - entries.begin, count);
        do {
            nz_store(to->values + at, v);
            nz_store(to->values + at + NZ_LANES, v);
            at += 2 * NZ_LANES;
        } while (at < end);
        at = nz_max(end, 0);
    }
    return row - 1;
}

#endif
