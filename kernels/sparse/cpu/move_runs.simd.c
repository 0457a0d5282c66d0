/* Kernels that cut entries out of a sparse tensor. */
#include "kernels/cpu/transfer.h"
#include "kernels/sparse/cpu/lower_bound.h"
#include "kernels/sparse/pick.h"

#include <string.h>

NZ_PICK_KERNELS(NZ_DECLARE_KERNEL)

/* Runs that are picked from all over a tensor are fetched this many ahead. */
enum { PREFETCH_RUNS = 8 };

enum { ROW_BYTES = 32 }; /* what it costs to slice a row */

static void mark_range(const void *args, nz_range range)
{
    const nz_mark_inside_args *a = args;
    uint8_t *restrict marks = a->marks;
    memset(marks + range.begin, 1, range.end - range.begin);
    for (int axis = 0; axis < a->coords.rank; axis++) {
        nz_index_array indices = a->coords.axes[axis];
        int64_t first = a->box.first[axis], size = a->box.shape[axis];
        if (size < a->coords.shape[axis])
            for (int64_t i = range.begin; i < range.end; i++)
                marks[i] &= (uint64_t)(nz_index_at(indices, i) - first) < (uint64_t)size;
    }
}

void NZ_FOR_ISA(mark_inside)(const nz_stream *stream, const void *args)
{
    const nz_mark_inside_args *a = args;
    nz_parallel_for(stream, a->coords.count, nz_grain_of_bytes(8), mark_range, a);
}

NZ_INLINE int64_t find_column(nz_index_array columns, int64_t begin, int64_t end, int64_t wanted)
{
#ifdef NZ_SHORT_RUN
    if (!columns.wide && end - begin <= NZ_SHORT_RUN && wanted <= INT32_MAX)
        return begin + nz_count_short_run_below(nz_index_from(columns, begin).data, end - begin,
                                                (int32_t)wanted);
#endif
    return nz_lower_bound(columns, begin, end, wanted);
}

static void slice_range(const void *args, nz_range rows)
{
    const nz_slice_rows_args a = *(const nz_slice_rows_args *)args;
    int64_t left = a.box.first[2], right = left + a.box.shape[2];
    int64_t batch = rows.begin / a.box.shape[1], row = rows.begin % a.box.shape[1];
    for (int64_t i = rows.begin; i < rows.end; i++) {
        const int64_t *offsets =
            a.offsets + (a.box.first[0] + batch) * a.rows + a.box.first[1] + row;
        int64_t begin = offsets[0], end = offsets[1];
        if (right < a.columns.shape[0])
            end = find_column(a.columns.axes[0], offsets[0], offsets[1], right);
        if (left > 0)
            begin = find_column(a.columns.axes[0], offsets[0], offsets[1], left);
        a.begins[i] = begin;
        a.lengths[i] = end - begin;
        if (++row == a.box.shape[1]) {
            row = 0;
            batch++;
        }
    }
}

void NZ_FOR_ISA(slice_rows)(const nz_stream *stream, const void *args)
{
    const nz_slice_rows_args *a = args;
    nz_parallel_for(stream, a->box.shape[0] * a->box.shape[1], nz_grain_of_bytes(ROW_BYTES),
                    slice_range, a);
}

NZ_INLINE void move_run(const nz_move_runs_args *a, int64_t to, int64_t from, int64_t count)
{
#ifdef NZ_SHORT_RUN
    if (count <= NZ_SHORT_RUN && a->in.rank == 1 && a->row_bytes == 4 && !a->in.axes[0].wide &&
        !a->out.axes[0].wide) {
        nz_move_short_run(nz_index_from(a->out.axes[0], to).data,
                          nz_index_from(a->in.axes[0], from).data, count, (int32_t)a->shift[0]);
        nz_move_short_run((char *)a->out_values + 4 * to, (const char *)a->in_values + 4 * from,
                          count, 0);
        return;
    }
#endif
    for (int axis = 0; axis < a->in.rank; axis++) {
        nz_index_array out = a->out.axes[axis], in = a->in.axes[axis];
        int64_t shift = a->shift[axis];
        if (shift == 0 && out.wide == in.wide)
            memcpy(nz_index_from(out, to).data, nz_index_from(in, from).data,
                   count * (in.wide ? 8 : 4));
        else
            for (int64_t i = 0; i < count; i++)
                nz_index_set(out, to + i, nz_index_at(in, from + i) + shift);
    }
    if (a->row_bytes > 0)
        memcpy((char *)a->out_values + to * a->row_bytes,
               (const char *)a->in_values + from * a->row_bytes, count * a->row_bytes);
}

/* The range counts entries, so that one long run is shared between threads too. */
static void move_range(const void *args, nz_range range)
{
    const nz_move_runs_args copy = *(const nz_move_runs_args *)args, *a = &copy;
    const int64_t *offsets = a->runs.offsets, *begins = a->runs.begins;
    const int64_t *places = a->places ? a->places : offsets;
    if (!offsets) {
        move_run(a, range.begin, range.begin, range.end - range.begin);
        return;
    }
    int64_t run =
        nz_lower_bound((nz_index_array){(void *)offsets, true}, 0, a->runs.count, range.begin + 1) -
        1;
    for (int64_t at = range.begin; at < range.end; run++) {
        int64_t to = places[run] + at - offsets[run], from = begins[run] + at - offsets[run];
        while (offsets[run + 1] < range.end && begins[run + 1] - from == offsets[run + 1] - at &&
               places[run + 1] - to == offsets[run + 1] - at)
            run++;
        if (run + PREFETCH_RUNS < a->runs.count) {
            int64_t ahead = begins[run + PREFETCH_RUNS];
            __builtin_prefetch(nz_index_from(a->in.axes[0], ahead).data);
            __builtin_prefetch((const char *)a->in_values + ahead * a->row_bytes);
        }
        int64_t count = nz_min(offsets[run + 1], range.end) - at;
        move_run(a, to, from, count);
        at += count;
    }
}

void NZ_FOR_ISA(move_runs)(const nz_stream *stream, const void *args)
{
    const nz_move_runs_args *a = args;
    nz_parallel_for(stream, a->runs.total, nz_grain_of_bytes(a->row_bytes + 8), move_range, a);
}
