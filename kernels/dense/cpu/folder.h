/* The arithmetic of reduce_segments on one thread. A fused loop shares it, and so sums in the same
 * order. */
#ifndef NZ_KERNELS_DENSE_CPU_FOLDER_H
#define NZ_KERNELS_DENSE_CPU_FOLDER_H

#include "kernels/cpu/entries.h"
#include "kernels/dense/cpu/segments.h"

/* Fills a row of `out` for each of a stretch's segments, the first of which starts at `in`. The
 * rows of both are `stride` apart. */
typedef void nz_fold(void *out, const void *in, int64_t stride, const nz_stretch *stretch);

typedef struct nz_folder {
    nz_fold *fold[NZ_REDUCE_MIN + 1];

    /* Folds the partial results of a piece and those after it, which it overwrites, into a row. */
    void (*join)(void *out, void *partials, int64_t width, const nz_piece *piece, nz_reduction how);
} nz_folder;

extern const nz_folder NZ_JOIN(NZ_FOR_ISA(folder), float32), NZ_JOIN(NZ_FOR_ISA(folder), float64),
    nz_cpu_folder_baseline_int64, nz_cpu_folder_baseline_uint64;

static inline const nz_folder *nz_folder_of(nz_dtype dtype)
{
    return dtype == NZ_FLOAT32   ? &NZ_JOIN(NZ_FOR_ISA(folder), float32)
           : dtype == NZ_FLOAT64 ? &NZ_JOIN(NZ_FOR_ISA(folder), float64)
           : dtype == NZ_INT64   ? &nz_cpu_folder_baseline_int64
                                 : &nz_cpu_folder_baseline_uint64;
}

#endif
