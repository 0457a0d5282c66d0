/* Kernels on the diagonals of sparse matrices. */
#include "kernels/cpu/entries.h"
#include "kernels/sparse/cpu/lower_bound.h"
#include "kernels/sparse/pick.h"

#include <string.h>

NZ_PICK_KERNELS(NZ_DECLARE_KERNEL)

enum { ENTRY_BYTES = 16, SEARCH_BYTES = 64 };

static void make_coords(const void *args, nz_range range)
{
    const nz_make_diagonal_args a = *(const nz_make_diagonal_args *)args;
    int last = a.out.rank - 1;
    for (int64_t begin = range.begin, end; begin < range.end; begin = end) {
        int64_t batch = begin / a.line.length, start = batch * a.line.length;
        end = nz_min(start + a.line.length, range.end);
        for (int axis = last; axis >= 0; axis--) {
            bool runs = axis >= last - 1;
            int64_t base = runs ? (axis == last ? a.line.first_column : a.line.first_row) - start
                                : batch % a.out.shape[axis];
            batch /= runs ? 1 : a.out.shape[axis];
            for (int64_t i = begin; i < end; i++)
                nz_index_set(a.out.axes[axis], i, runs ? base + i : base);
        }
    }
}

static void make_offsets(const void *args, nz_range rows)
{
    const nz_make_diagonal_args *a = args;
    nz_diagonal_line line = a->line;
    int64_t *offsets = a->offsets;
    for (int64_t row = rows.begin; row < rows.end;) {
        int64_t batch = row / line.rows, start = batch * line.rows;
        for (int64_t end = nz_min(start + line.rows, rows.end); row < end; row++)
            offsets[row] =
                batch * line.length + nz_min(nz_max(row - start - line.first_row, 0), line.length);
    }
}

void nz_cpu_make_diagonal(const nz_stream *stream, const void *args)
{
    const nz_make_diagonal_args *a = args;
    nz_parallel_for(stream, a->out.count, nz_grain_of_bytes(8), make_coords, a);
    if (!a->offsets)
        return;
    int64_t rows = a->line.batches * a->line.rows;
    nz_parallel_for(stream, rows, nz_grain_of_bytes(8), make_offsets, a);
    a->offsets[rows] = a->out.count;
}

NZ_INLINE void copy_item(void *out, int64_t to, const void *in, int64_t from, int64_t size)
{
    memcpy((char *)out + to * size, (const char *)in + from * size, size);
}

static void read_entries(const void *args, nz_range entries)
{
    const nz_read_diagonal_args a = *(const nz_read_diagonal_args *)args;
    int batch_rank = a.coords.rank - 2;
    for (int64_t i = entries.begin; i < entries.end; i++) {
        int64_t along = nz_index_at(a.coords.axes[batch_rank], i) - a.line.first_row;
        if (along >= 0 &&
            along == nz_index_at(a.coords.axes[batch_rank + 1], i) - a.line.first_column)
            NZ_WITH_ITEM_SIZE(a.item_size, copy_item, a.out,
                              nz_coords_position(&a.coords, batch_rank, i) * a.line.length + along,
                              a.values, i);
    }
}

static void read_rows(const void *args, nz_range range)
{
    const nz_read_diagonal_args a = *(const nz_read_diagonal_args *)args;
    nz_index_array columns = a.coords.axes[0];
    int64_t batch = range.begin / a.line.length, along = range.begin % a.line.length;
    for (int64_t i = range.begin; i < range.end; i++) {
        const int64_t *row = a.offsets + batch * a.line.rows + a.line.first_row + along;
        int64_t column = a.line.first_column + along;
        int64_t at = a.sorted ? nz_lower_bound(columns, row[0], row[1], column) : row[0];
        while (!a.sorted && at < row[1] && nz_index_at(columns, at) != column)
            at++;
        if (at < row[1] && nz_index_at(columns, at) == column)
            NZ_WITH_ITEM_SIZE(a.item_size, copy_item, a.out, i, a.values, at);
        if (++along == a.line.length) {
            along = 0;
            batch++;
        }
    }
}

void nz_cpu_read_diagonal(const nz_stream *stream, const void *args)
{
    const nz_read_diagonal_args *a = args;
    if (a->offsets)
        nz_parallel_for(stream, a->line.batches * a->line.length, nz_grain_of_bytes(SEARCH_BYTES),
                        read_rows, a);
    else
        nz_parallel_for(stream, a->coords.count, nz_grain_of_bytes(ENTRY_BYTES), read_entries, a);
}
