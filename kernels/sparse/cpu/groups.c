/* Kernels that find the groups of a pattern's entries. */
#include "kernels/cpu/entries.h"
#include "kernels/dense/reduce.h"

NZ_REDUCE_KERNELS(NZ_DECLARE_KERNEL)

/* Several threads may set one mark. It is read first, so that its cache line can stay shared. */
static void mark_cells_range(const void *args, nz_range entries)
{
    const nz_mark_cells_args a = *(const nz_mark_cells_args *)args;
    for (int64_t i = entries.begin; i < entries.end; i++) {
        uint8_t *mark = a.marks + nz_index_at(a.cells.at, i);
        if (!__atomic_load_n(mark, __ATOMIC_RELAXED))
            __atomic_store_n(mark, 1, __ATOMIC_RELAXED);
    }
}

void nz_cpu_mark_cells(const nz_stream *stream, const void *args)
{
    const nz_mark_cells_args *a = args;
    nz_parallel_for(stream, a->cells.entries, nz_grain_of_bytes(8), mark_cells_range, a);
}

static void mark_rows_range(const void *args, nz_range rows)
{
    const nz_mark_filled_rows_args a = *(const nz_mark_filled_rows_args *)args;
    for (int64_t row = rows.begin; row < rows.end; row++)
        a.marks[row] = a.offsets[row + 1] > a.offsets[row];
}

void nz_cpu_mark_filled_rows(const nz_stream *stream, const void *args)
{
    const nz_mark_filled_rows_args *a = args;
    nz_parallel_for(stream, a->rows, nz_grain_of_bytes(8), mark_rows_range, a);
}

static void invert_range(const void *args, nz_range range)
{
    const nz_invert_order_args a = *(const nz_invert_order_args *)args;
    for (int64_t i = range.begin; i < range.end; i++)
        a.out[a.order[i]] = i;
}

void nz_cpu_invert_order(const nz_stream *stream, const void *args)
{
    const nz_invert_order_args *a = args;
    nz_parallel_for(stream, a->count, nz_grain_of_bytes(16), invert_range, a);
}
