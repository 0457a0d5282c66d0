/* What the parts of the attention kernel share. */
#ifndef NZ_KERNELS_SPARSE_CPU_ATTEND_H
#define NZ_KERNELS_SPARSE_CPU_ATTEND_H

#include "kernels/cpu/lanes.h"
#include "kernels/sparse/sampled.h"

#include <float.h>

/* Where a running maximum starts. It is finite, so that a score of -inf gets no weight. */
#define NZ_LEAST_SCORE NZ_BY_PRECISION(-FLT_MAX, -DBL_MAX)

/* One head's part of each operand. */
typedef struct nz_head {
    const nz_attend_args *args;
    const int64_t *offsets;
    const nz_real *query, *key, *value, *padding;
    nz_real *out, *softmax; /* each is NULL if it is not to be written */
    nz_real scale;          /* of the scores */
} nz_head;

void NZ_FOR_TYPE(attend_rows)(const nz_head *head, nz_range rows);

/* Writes the output alone. If it returns false, the rows must be done again by attend_rows. */
bool NZ_FOR_TYPE(attend_tile)(const nz_head *head, nz_range rows, const nz_tile_key *keys,
                              int64_t count);

#endif
