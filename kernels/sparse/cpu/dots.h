/* Dot products of listed pairs of rows: the step that masked products and attention share. */
#ifndef NZ_KERNELS_SPARSE_CPU_DOTS_H
#define NZ_KERNELS_SPARSE_CPU_DOTS_H

#include "kernels/cpu/simd.h"

enum {
    NZ_DOTS = 256,    /* in one list */
    NZ_DOT_SPARE = 16 /* places after the list, so that it can be handled in whole vectors */
};

typedef struct nz_dot_list {
    _Alignas(NZ_ALIGNMENT) int64_t lefts[NZ_DOTS + NZ_DOT_SPARE];
    int64_t rights[NZ_DOTS + NZ_DOT_SPARE];
    int64_t count;
    bool ordered; /* the lefts never fall */
} nz_dot_list;

/* Sets lefts[begin] up to lefts[end], and may spoil those after. A short run takes no branch. */
NZ_INLINE void nz_repeat_left(nz_dot_list *list, int64_t begin, int64_t end, int64_t row)
{
    do {
#pragma omp simd
        for (int i = 0; i < NZ_DOT_SPARE; i++)
            list->lefts[begin + i] = row;
        begin += NZ_DOT_SPARE;
    } while (begin < end);
}

/* Gives the list's entries, which start at `first`, their rows less `skipped`. Takes and returns a
 * row that is not after the next entry's. */
NZ_INLINE int64_t nz_list_lefts(nz_dot_list *list, const int64_t *offsets, int64_t first,
                                int64_t row, int64_t skipped)
{
    for (int64_t at = 0, count = list->count; at < count; row++) {
        int64_t end = nz_min(offsets[row + 1] - first, count);
        nz_repeat_left(list, at, end, row - skipped);
        at = end;
    }
    return row - 1;
}

/* How many places ahead in a list to fetch a row, of operands that have `all_bytes` in all. It is 0
 * if they are small enough to be near already. Tuned on bench/ops.py. */
static inline int64_t nz_rows_ahead(int64_t all_bytes, int64_t row_bytes)
{
    enum { NEAR_BYTES = 16 << 20, AHEAD_BYTES = 8192, MOST_ROWS = 48 };
    return all_bytes > NEAR_BYTES && row_bytes > 0 ? nz_min(AHEAD_BYTES / row_bytes, MOST_ROWS) : 0;
}

/* Fetches the right-hand rows of these places, as far as the list goes. */
NZ_INLINE void nz_prefetch_rights(const nz_dot_list *list, int64_t first, int64_t count,
                                  const void *rows, int64_t row_bytes)
{
    for (int64_t i = first; i < nz_min(first + count, list->count); i++) {
        const char *row = (const char *)rows + list->rights[i] * row_bytes;
        for (int64_t at = 0; at < row_bytes; at += NZ_ALIGNMENT)
            __builtin_prefetch(row + at);
        __builtin_prefetch(row + row_bytes - 1);
    }
}

#ifdef NZ_REAL_BITS
/* out[i] is row lefts[i] of `left` times row rights[i] of `right`, both `depth` wide. Its bits do
 * not depend on its place in the list. `ahead` is from nz_rows_ahead. */
void NZ_FOR_TYPE(dot_rows)(nz_real *out, nz_dot_list *list, const nz_real *left,
                           const nz_real *right, int64_t depth, int64_t ahead);
#endif

#endif
