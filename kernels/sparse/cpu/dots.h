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

#ifdef NZ_REAL_BITS
/* out[i] is row lefts[i] of `left` times row rights[i] of `right`, both `depth` wide. Its bits do
 * not depend on its place in the list. */
void NZ_FOR_TYPE(dot_rows)(nz_real *out, nz_dot_list *list, const nz_real *left,
                           const nz_real *right, int64_t depth);
#endif

#endif
