/* The inputs of fusible programs. All are kept. */
#ifndef NZ_TESTS_FUSIBLE_INPUTS_H
#define NZ_TESTS_FUSIBLE_INPUTS_H

#include "tests/fusible_programs.h"

typedef struct extent {
    int rank;
    int64_t sizes[NZ_MAX_RANK];
} extent;

extent extent_of(const nz_tensor *x);
int64_t volume_of(extent shape);

/* Often 1, odd or next to a vector's width, and seldom 0. */
int64_t draw_size(void);

/* Floats are in [-1, 1), and often on a grid, so that some are equal. */
nz_tensor *draw_dense(program_kind kind, nz_dtype dtype, extent shape);

/* In any storage that suits the shape. */
nz_tensor *draw_sparse(program_kind kind, nz_dtype dtype, extent shape, int dense_rank);

/* Other values on the very same pattern. */
nz_tensor *draw_values_for(program_kind kind, const nz_tensor *x);

/* Places on an axis of that length, some of them repeated or negative. */
nz_tensor *draw_places(int64_t length);

/* Dense, a sparse matrix or batch, or sites on a grid. */
nz_tensor *draw_first_input(program_kind kind);

#endif
