/* What the two passes of sparse x sparse share.
 *
 * Both go row by row (Gustavson's method), with a place for every column on each worker. The first
 * counts a row's columns, so that the result is the only memory that grows with it. The second sums
 * the terms. If the rows of the right operand are dense enough to have bitsets, a row's columns are
 * the union of those. Otherwise each is listed when it is first met, and the list is sorted. */
#ifndef NZ_KERNELS_SPARSE_CPU_SPGEMM_H
#define NZ_KERNELS_SPARSE_CPU_SPGEMM_H

#include "kernels/sparse/cpu/row_work.h"

#include <string.h>

/* The cost of a row is not known in advance, so workers take small pieces until none is left. */
typedef struct nz_pieces {
    const nz_spgemm_args *args;
    int64_t count;
    atomic_long *next;
} nz_pieces;

static inline void nz_run_workers(const nz_stream *stream, const nz_spgemm_args *a,
                                  nz_range_body worker)
{
    enum { PIECES_PER_WORKER = 128, PIECE_WORK = 64 };
    _Alignas(NZ_ALIGNMENT) atomic_long next = 0;
    int64_t most = nz_divide_up(nz_work_of(&a->left, a->batches), PIECE_WORK);
    nz_pieces pieces = {a, a->workers > 1 ? nz_min(a->workers * PIECES_PER_WORKER, most) : 1, &next};
    nz_parallel_for(stream, a->workers, 1, worker, &pieces);
}

/* The rows after `span`, which starts as zeros. False once there are none. */
static inline bool nz_take_span(const nz_pieces *pieces, nz_row_span *span)
{
    const nz_matrices *left = &pieces->args->left;
    for (*span = nz_next_span(left, *span); !nz_has_rows(*span);) {
        int64_t piece = atomic_fetch_add_explicit(pieces->next, 1, memory_order_relaxed);
        if (piece >= pieces->count)
            return false;
        int64_t work = nz_work_of(left, pieces->args->batches);
        *span = nz_first_span(left, nz_part_of(work, pieces->count, piece));
    }
    return true;
}

static inline char *nz_workspace_of(const nz_spgemm_args *a, int64_t worker)
{
    return (char *)a->workspace + worker * a->worker_bytes;
}

enum { NZ_BLOCK_WORDS = 8 };

/* The words from `first` on of the union of the bitsets that some entries name. */
NZ_INLINE void nz_unite_block(const nz_spgemm_args *a, int64_t batch, nz_range entries,
                              int64_t first, uint64_t words[NZ_BLOCK_WORDS])
{
    int64_t stride = nz_bitset_words(a->width);
    const uint64_t *sets =
        a->bitsets + (a->right.count > 1 ? batch * a->right.rows : 0) * stride + first;
    typedef uint64_t block __attribute__((vector_size(8 * NZ_BLOCK_WORDS), may_alias));
    block all = {0};
    for (int64_t i = entries.begin; i < entries.end; i++)
        all |= *(const block *)(sets + a->left.columns[i] * stride);
    memcpy(words, &all, sizeof all);
}

/* Sorts an aligned list, which has room up to the next multiple of NZ_SORT_PADDING. */
void NZ_FOR_ISA(sort_columns)(int32_t *list, int64_t count);

#endif
