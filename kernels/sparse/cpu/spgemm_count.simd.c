/* The first pass of sparse x sparse: the length of each row. See spgemm.h. */
#include "kernels/sparse/cpu/spgemm.h"

NZ_PRODUCT_KERNELS(NZ_DECLARE_KERNEL)

static int64_t count_bits(const nz_spgemm_args *a, int64_t batch, nz_range entries)
{
    int64_t count = 0;
    for (int64_t first = 0; first < nz_bitset_words(a->width); first += NZ_BLOCK_WORDS) {
        uint64_t words[NZ_BLOCK_WORDS];
        nz_unite_block(a, batch, entries, first, words);
        for (int i = 0; i < NZ_BLOCK_WORDS; i++)
            count += __builtin_popcountll(words[i]);
    }
    return count;
}

/* A column's stamp tells the last row that met it. */
NZ_INLINE int64_t count_stamps(const nz_spgemm_args *a, int64_t batch, nz_range entries,
                               uint32_t *stamps, uint32_t stamp)
{
    const int64_t *offsets = nz_batch_offsets(&a->right, batch);
    const int32_t *inner = a->left.columns, *columns = a->right.columns;
    if (entries.end - entries.begin == 1)
        return offsets[inner[entries.begin] + 1] - offsets[inner[entries.begin]];
    int64_t count = 0;
    for (int64_t i = entries.begin; i < entries.end; i++)
        for (int64_t j = offsets[inner[i]], end = offsets[inner[i] + 1]; j < end; j++) {
            uint32_t *last = stamps + columns[j];
            count += *last != stamp;
            *last = stamp;
        }
    return count;
}

static void count_pieces(const void *args, nz_range workers)
{
    const nz_team *team = args;
    const nz_spgemm_args a = *team->args;
    uint32_t *stamps = (uint32_t *)nz_workspace_of(&a, workers.begin), stamp = 0;
    if (!a.bitsets)
        memset(stamps, 0, a.width * sizeof *stamps);
    for (nz_worker w = {workers.begin}; nz_take_span(team, &w);) {
        nz_row_span span = w.span;
        const int64_t *offsets = nz_batch_offsets(&a.left, span.batch);
        int64_t *lengths = a.offsets + span.batch * a.left.rows;
        for (int64_t row = span.rows.begin; row < span.rows.end; row++) {
            nz_range entries = {offsets[row], offsets[row + 1]};
            lengths[row] = entries.begin == entries.end ? 0
                           : a.bitsets                  ? count_bits(&a, span.batch, entries)
                                       : count_stamps(&a, span.batch, entries, stamps, ++stamp);
        }
    }
}

void NZ_FOR_ISA(spgemm_count)(const nz_stream *stream, const void *args)
{
    nz_run_team(stream, args, count_pieces);
}
