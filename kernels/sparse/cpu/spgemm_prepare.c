/* Kernels that make the operands of sparse x sparse ready. */
#include "kernels/sparse/cpu/row_work.h"

#include <string.h>

NZ_PRODUCT_KERNELS(NZ_DECLARE_KERNEL)

static void list_rows(const void *args, nz_range rows)
{
    const nz_list_bitsets_args a = *(const nz_list_bitsets_args *)args;
    int64_t words = nz_bitset_words(a.width);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        uint64_t *set = a.bitsets + row * words;
        memset(set, 0, words * sizeof *set);
        for (int64_t i = a.sparse.offsets[row], end = a.sparse.offsets[row + 1]; i < end; i++)
            set[a.sparse.columns[i] >> 6] |= UINT64_C(1) << (a.sparse.columns[i] & 63);
    }
}

void nz_cpu_list_bitsets(const nz_stream *stream, const void *args)
{
    const nz_list_bitsets_args *a = args;
    int64_t rows = a->sparse.count * a->sparse.rows;
    nz_parallel_for(stream, rows, nz_grain_of_bytes(16 * a->sparse.nnz / rows), list_rows, a);
}

static void number_range(const void *args, nz_range runs)
{
    const nz_number_runs_args *a = args;
    for (int64_t run = runs.begin; run < runs.end; run++)
        for (int64_t i = a->starts[run]; i < a->starts[run + 1]; i++)
            a->numbers[a->order[i]] = run;
}

void nz_cpu_number_runs(const nz_stream *stream, const void *args)
{
    const nz_number_runs_args *a = args;
    nz_parallel_for(stream, a->count, nz_grain_of_bytes(24), number_range, a);
}
