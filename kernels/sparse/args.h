/* The arguments of kernels on patterns. */
#ifndef NZ_KERNELS_SPARSE_ARGS_H
#define NZ_KERNELS_SPARSE_ARGS_H

#include "sparse/coords.h"

#define NZ_PATTERN_KERNELS(X)                                                                      \
    X(PORTABLE, check_coords)                                                                      \
    X(PORTABLE, check_offsets) X(PORTABLE, check_columns) X(PORTABLE, sort_entries)                \
        X(PORTABLE, mark_runs) X(PORTABLE, gather_coords) X(PORTABLE, reshape_coords)              \
            X(PORTABLE, expand_rows) X(PORTABLE, count_rows) X(PORTABLE, scatter)                  \
                X(REAL, find_cells)

/* What a check of foreign indices found. */
typedef struct nz_findings {
    int64_t bad_at; /* the first wrong entry or offset, or -1 */
    int64_t bad_axis, bad_value;
    int64_t greatest; /* the largest coordinate on the first axis, or -1 */
    bool unsorted;    /* some entry is not after the one before it */
} nz_findings;

/* Copies coordinates, of one width, and checks that they are inside in.shape. */
typedef struct nz_check_coords_args {
    nz_coords out, in;
    nz_findings *findings;
} nz_check_coords_args;

/* Copies CSR offsets into the form that counts through all batches, and checks that they start at
 * 0, never fall, and end at nnz. */
typedef struct nz_check_offsets_args {
    int64_t *out;
    nz_index_array in;
    int64_t segments, rows; /* `in` has this many segments, of rows + 1 offsets, each from 0 */
    int64_t nnz;
    nz_findings *findings;
} nz_check_offsets_args;

/* As check_coords, for the columns of CSR rows. */
typedef struct nz_check_columns_args {
    nz_coords out, in;
    const int64_t *offsets;
    int64_t rows;
    nz_findings *findings;
} nz_check_columns_args;

/* Lists the entries in row-major order. Equal ones keep the order that they have. */
typedef struct nz_sort_entries_args {
    int64_t *order;
    int64_t *workspace; /* nz_sort_workspace(count) long */
    nz_coords coords;
} nz_sort_entries_args;

enum { NZ_SORT_BLOCKS = 32, NZ_SORT_DIGIT_BITS = 11, NZ_SORT_BLOCK_ENTRIES = 1 << 14 };

static inline int64_t nz_sort_blocks(int64_t count)
{
    int64_t blocks = count / NZ_SORT_BLOCK_ENTRIES + 1;
    return blocks < NZ_SORT_BLOCKS ? blocks : NZ_SORT_BLOCKS;
}

static inline int64_t nz_sort_workspace(int64_t count)
{
    return count + (nz_sort_blocks(count) << NZ_SORT_DIGIT_BITS);
}

/* marks[i] tells whether entry order[i] differs from entry order[i - 1]. */
typedef struct nz_mark_runs_args {
    uint8_t *marks;
    nz_coords coords;
    const int64_t *order;
} nz_mark_runs_args;

/* Entry i of `out` is entry order[i] of `in`. The widths may differ. */
typedef struct nz_gather_coords_args {
    nz_coords out, in;
    const int64_t *order;
} nz_gather_coords_args;

/* Each entry keeps its row-major position, from in.shape to out.shape. */
typedef struct nz_reshape_coords_args {
    nz_coords out, in;
} nz_reshape_coords_args;

/* Writes the row, or the batch and row, of each CSR entry. */
typedef struct nz_expand_rows_args {
    nz_coords out;
    const int64_t *offsets;
} nz_expand_rows_args;

/* Makes the CSR offsets of entries that are in row order. `rows` has their row, or batch and
 * row. */
typedef struct nz_count_rows_args {
    int64_t *offsets;
    nz_coords rows;
} nz_count_rows_args;

/* Writes each entry's values into a dense tensor, and zeros everywhere else. The tensor is
 * [outer, width, inner], where the axes of `coords` before `split` make up outer and the others
 * inner. */
typedef struct nz_scatter_args {
    void *out;
    const void *values;
    nz_coords coords;
    int split;
    int64_t width;
    int item_size;
} nz_scatter_args;

/* Writes the cell (z, y, x) of each point [count, width], and whether the point is kept. */
typedef struct nz_find_cells_args {
    nz_coords cells;
    uint8_t *kept;
    const void *points;
    int64_t width;
    double low[3], high[3], size[3]; /* x, y, z */
} nz_find_cells_args;

#endif
