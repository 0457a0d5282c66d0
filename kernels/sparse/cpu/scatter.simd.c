/* Writes a sparse tensor out as a dense one. */
#include "kernels/cpu/entries.h"
#include "kernels/sparse/args.h"

#include <string.h>

NZ_PATTERN_KERNELS(NZ_DECLARE_KERNEL)

enum { CHUNK = 256 };

static void clear_bytes(const void *out, nz_range bytes)
{
    memset((char *)out + bytes.begin, 0, bytes.end - bytes.begin);
}

static int64_t inner_size(const nz_scatter_args *a)
{
    return nz_product(a->coords.rank - a->split, a->coords.shape + a->split);
}

/* Neighbouring entries share cache lines of the output, so they move one channel at a time. */
NZ_INLINE void scatter_channels(const nz_scatter_args *a, const int64_t *places, nz_range entries,
                                int64_t size)
{
    int64_t count = entries.end - entries.begin, width = a->width, inner = inner_size(a);
    const char *values = (const char *)a->values + entries.begin * width * size;
    for (int64_t c = 0; c < width; c++) {
        char *plane = (char *)a->out + c * inner * size;
        for (int64_t i = 0; i < count; i++)
            memcpy(plane + places[i] * size, values + (i * width + c) * size, size);
    }
}

static void scatter_range(const void *args, nz_range range)
{
    const nz_scatter_args *a = args;
    int64_t inner = inner_size(a), row_bytes = a->width * a->item_size, places[CHUNK] = {0};
    for (int64_t first = range.begin; first < range.end; first += CHUNK) {
        nz_range entries = {first, nz_min(first + CHUNK, range.end)};
        for (int64_t i = first; i < entries.end; i++) {
            int64_t outer = nz_coords_position(&a->coords, a->split, i);
            places[i - first] =
                nz_coords_position(&a->coords, a->coords.rank, i) + outer * inner * (a->width - 1);
        }
        if (inner > 1 || a->width == 1)
            NZ_WITH_ITEM_SIZE(a->item_size, scatter_channels, a, places, entries);
        else
            for (int64_t i = first; i < entries.end; i++)
                memcpy((char *)a->out + places[i - first] * a->item_size,
                       (const char *)a->values + i * row_bytes, row_bytes);
    }
}

void NZ_FOR_ISA(scatter)(const nz_stream *stream, const void *args)
{
    const nz_scatter_args *a = args;
    int64_t row_bytes = a->width * a->item_size;
    nz_parallel_for(stream, nz_product(a->coords.rank, a->coords.shape) * row_bytes,
                    nz_grain_of_bytes(1), clear_bytes, a->out);
    nz_parallel_for(stream, a->coords.count, nz_grain_of_bytes(row_bytes + 16), scatter_range, a);
}
