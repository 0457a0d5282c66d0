/* Kernels that turn one form of coordinates into another. */
#include "kernels/cpu/entries.h"
#include "kernels/sparse/args.h"

#include <string.h>

NZ_PATTERN_KERNELS(NZ_DECLARE_KERNEL)

enum { ENTRY_BYTES = 16 };

static void mark_runs_range(const void *args, nz_range range)
{
    const nz_mark_runs_args a = *(const nz_mark_runs_args *)args;
    memset(a.marks + range.begin, 0, range.end - range.begin);
    if (range.begin == 0)
        a.marks[range.begin++] = 1;
    for (int axis = 0; axis < a.coords.rank; axis++) {
        nz_index_array indices = a.coords.axes[axis];
        int64_t previous = nz_index_at(indices, nz_order_at(a.order, range.begin - 1));
        for (int64_t i = range.begin; i < range.end; i++) {
            int64_t index = nz_index_at(indices, nz_order_at(a.order, i));
            a.marks[i] |= index != previous;
            previous = index;
        }
    }
}

void nz_cpu_mark_runs(const nz_stream *stream, const void *args)
{
    const nz_mark_runs_args *a = args;
    nz_parallel_for(stream, a->coords.count, nz_grain_of_bytes(ENTRY_BYTES), mark_runs_range, a);
}

static void gather_range(const void *args, nz_range range)
{
    const nz_gather_coords_args *a = args;
    const int64_t *order = a->order;
    for (int axis = 0; axis < a->out.rank; axis++) {
        nz_index_array out = a->out.axes[axis], in = a->in.axes[axis];
        for (int64_t i = range.begin; i < range.end; i++)
            nz_index_set(out, i, nz_index_at(in, nz_order_at(order, i)));
    }
}

void nz_cpu_gather_coords(const nz_stream *stream, const void *args)
{
    const nz_gather_coords_args *a = args;
    nz_parallel_for(stream, a->out.count, nz_grain_of_bytes(ENTRY_BYTES), gather_range, a);
}

static void set_position(const nz_coords *coords, int64_t i, int64_t position)
{
    for (int axis = coords->rank - 1; axis > 0; axis--) {
        int64_t size = coords->shape[axis], index = position % size;
        position /= size;
        nz_index_set(coords->axes[axis], i, index);
    }
    nz_index_set(coords->axes[0], i, position);
}

static void reshape_range(const void *args, nz_range range)
{
    const nz_reshape_coords_args *a = args;
    for (int64_t i = range.begin; i < range.end; i++)
        set_position(&a->out, i, nz_coords_position(&a->in, a->in.rank, i));
}

void nz_cpu_reshape_coords(const nz_stream *stream, const void *args)
{
    const nz_reshape_coords_args *a = args;
    nz_parallel_for(stream, a->out.count, nz_grain_of_bytes(ENTRY_BYTES), reshape_range, a);
}

static void expand_range(const void *args, nz_range rows)
{
    const nz_expand_rows_args *a = args;
    const int64_t *offsets = a->offsets;
    for (int axis = 0; axis < a->out.rank; axis++) {
        nz_index_array out = a->out.axes[axis];
        int64_t size = a->out.shape[axis];
        int64_t step = nz_product(a->out.rank - axis - 1, a->out.shape + axis + 1);
        for (int64_t row = rows.begin; row < rows.end; row++) {
            int64_t index = a->out.rank == 1 ? row : row / step % size;
            for (int64_t i = offsets[row], end = offsets[row + 1]; i < end; i++)
                nz_index_set(out, i, index);
        }
    }
}

void nz_cpu_expand_rows(const nz_stream *stream, const void *args)
{
    const nz_expand_rows_args *a = args;
    int64_t rows = nz_product(a->out.rank, a->out.shape);
    nz_parallel_for(stream, rows, nz_grain_of_bytes(8 + 8 * a->out.count / nz_max(rows, 1)),
                    expand_range, a);
}

/* Each entry starts the rows after its predecessor's, up to its own. One more, after the last,
 * starts the rest. */
static void count_range(const void *args, nz_range range)
{
    const nz_count_rows_args a = *(const nz_count_rows_args *)args;
    int rank = a.rows.rank;
    int64_t started = range.begin > 0 ? nz_coords_position(&a.rows, rank, range.begin - 1) : -1;
    for (int64_t i = range.begin; i < range.end; i++) {
        int64_t row = i < a.rows.count ? nz_coords_position(&a.rows, rank, i)
                                       : nz_product(rank, a.rows.shape);
        while (started < row)
            a.offsets[++started] = i;
    }
}

void nz_cpu_count_rows(const nz_stream *stream, const void *args)
{
    const nz_count_rows_args *a = args;
    nz_parallel_for(stream, a->rows.count + 1, nz_grain_of_bytes(ENTRY_BYTES), count_range, a);
}
