/* Kernels that find the groups of a pattern's entries. */
#include "kernels/cpu/entries.h"
#include "kernels/dense/reduce.h"

#include <string.h>

NZ_REDUCE_KERNELS(NZ_DECLARE_KERNEL)

static void mark_parts(const void *args, nz_range parts)
{
    const nz_mark_cells_args a = *(const nz_mark_cells_args *)args;
    for (int64_t part = parts.begin; part < parts.end; part++) {
        uint8_t *marks = memset(a.marks + part * a.cells.count, 0, a.cells.count);
        nz_range entries = nz_part_of(a.cells.entries, a.parts, part);
#pragma GCC unroll 4
        for (int64_t i = entries.begin; i < entries.end; i++)
            marks[nz_index_at(a.cells.at, i)] = 1;
    }
}

static void merge_marks(const void *args, nz_range cells)
{
    const nz_mark_cells_args a = *(const nz_mark_cells_args *)args;
    for (int64_t part = 1; part < a.parts; part++)
        for (int64_t i = cells.begin; i < cells.end; i++)
            a.marks[i] |= a.marks[part * a.cells.count + i];
}

void nz_cpu_mark_cells(const nz_stream *stream, const void *args)
{
    const nz_mark_cells_args *a = args;
    nz_parallel_for(stream, a->parts, 1, mark_parts, a);
    nz_parallel_for(stream, a->cells.count, nz_grain_of_bytes(a->parts - 1), merge_marks, a);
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
