/* Checks an index, and takes the rows that it lists. */
#include "kernels/cpu/entries.h"
#include "kernels/sparse/pick.h"

#include <string.h>

NZ_PICK_KERNELS(NZ_DECLARE_KERNEL)

void nz_cpu_wrap_indices(const nz_stream *stream, const void *args)
{
    const nz_wrap_indices_args a = *(const nz_wrap_indices_args *)args;
    bool unsorted = false;
    (void)stream;
    for (int64_t i = 0, previous = -1; i < a.count; i++) {
        int64_t given = nz_index_at(a.in, i), index = given < 0 ? given + a.size : given;
        if (index < 0 || index >= a.size) {
            *a.findings = (nz_findings){.bad_at = i, .bad_value = given};
            return;
        }
        unsorted |= index <= previous;
        a.out[i] = previous = index;
    }
    *a.findings = (nz_findings){.bad_at = -1, .unsorted = unsorted};
}

NZ_INLINE void take_line(char *out, const char *in, const int64_t *index, int64_t count,
                         int64_t size)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(out + i * size, in + index[i] * size, size);
}

static void take_range(const void *args, nz_range range)
{
    const nz_take_rows_args *a = args;
    for (int64_t row = range.begin, count; row < range.end; row += count) {
        int64_t outer = row / a->count, first = row % a->count;
        count = nz_min(a->count - first, range.end - row);
        NZ_WITH_ITEM_SIZE(a->row_bytes, take_line, (char *)a->out + row * a->row_bytes,
                          (const char *)a->in + outer * a->size * a->row_bytes, a->index + first,
                          count);
    }
}

void nz_cpu_take_rows(const nz_stream *stream, const void *args)
{
    const nz_take_rows_args *a = args;
    nz_parallel_for(stream, a->outer * a->count, nz_grain_of_bytes(a->row_bytes + 8), take_range,
                    a);
}
