/* Kernels that cut entries out of a sparse tensor. */
#include "kernels/cpu/entries.h"
#include "kernels/sparse/cpu/lower_bound.h"
#include "kernels/sparse/pick.h"

#include <string.h>

NZ_PICK_KERNELS(NZ_DECLARE_KERNEL)

/* Runs that are picked from all over a tensor are fetched this many ahead. */
enum { PREFETCH_RUNS = 8 };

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

NZ_INLINE void move_run(const nz_move_runs_args *a, int64_t to, int64_t from, int64_t count)
{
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
    const nz_move_runs_args *a = args;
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
