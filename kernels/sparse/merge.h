/* Kernels that match the entries of two tensors. */
#ifndef NZ_KERNELS_SPARSE_MERGE_H
#define NZ_KERNELS_SPARSE_MERGE_H

#include "kernels/dense/bits.h"
#include "sparse/coords.h"

#define NZ_MERGE_KERNELS(X) NZ_BITS_KERNELS(X) X(SIMD, merge_entries) X(PORTABLE, find_difference)

/* The patterns that an entry of a union is in. */
enum { NZ_IN_LEFT = 1, NZ_IN_RIGHT = 2 };

/* The entries of a sorted pattern. With offsets, `coords` has the columns of CSR rows. */
typedef struct nz_merged_list {
    nz_coords coords;
    const int64_t *offsets;
} nz_merged_list;

/* Lists the union of two patterns of one shape, layout and index width, in row-major order. */
typedef struct nz_merge_entries_args {
    uint8_t *sides;   /* for each entry of the union; with room for both lists */
    int64_t *count;   /* of the union */
    int64_t *offsets; /* of the union, if the lists have them */
    uint8_t *workspace;
    nz_merged_list left, right;
    int64_t rows;
} nz_merge_entries_args;

/* Each block of a merge writes to its own part of the workspace, and may run on into a margin. */
enum { NZ_MERGE_BLOCKS = 256, NZ_MERGE_MARGIN = 64 };

static inline int64_t nz_merge_workspace(int64_t entries)
{
    return entries + (int64_t)NZ_MERGE_BLOCKS * NZ_MERGE_MARGIN;
}

/* Sets `found` to whether two arrays differ. */
typedef struct nz_find_difference_args {
    int64_t *found;
    const void *left, *right;
    int64_t bytes;
} nz_find_difference_args;

#endif
