/* Reduces entries into dense arrays. Each part has its own, so no two threads share a cell. */
#include "kernels/cpu/pack.h"
#include "kernels/dense/reduce.h"

NZ_REDUCE_KERNELS(NZ_DECLARE_KERNEL)

#ifdef NZ_REAL_BITS
typedef double total;
#else
typedef nz_number total;
#endif

NZ_INLINE void add_entries(total *restrict sums, const nz_number *restrict in, nz_index_array at,
                           nz_range entries, int64_t width)
{
    for (int64_t i = entries.begin; i < entries.end; i++) {
        total *cell = sums + nz_index_at(at, i) * width;
        for (int64_t c = 0; c < width; c++)
            cell[c] += in[i * width + c];
    }
}

NZ_INLINE void raise_peaks(nz_number *restrict peaks, const nz_number *restrict in,
                           nz_index_array at, nz_range entries, int64_t width)
{
    for (int64_t i = entries.begin; i < entries.end; i++) {
        nz_number *cell = peaks + nz_index_at(at, i) * width;
        for (int64_t c = 0; c < width; c++)
            cell[c] = in[i * width + c] > cell[c] ? in[i * width + c] : cell[c];
    }
}

NZ_INLINE void reduce_part(const nz_reduce_cells_args *a, int64_t part, int64_t width)
{
    int64_t count = a->cells.count * width;
    nz_range entries = nz_part_of(a->cells.entries, a->parts, part);
    if (a->peaks) {
        nz_number *peaks = (nz_number *)a->out + part * count;
        for (int64_t i = 0; i < count; i++)
            peaks[i] = NZ_LOWEST;
        raise_peaks(peaks, a->in, a->cells.at, entries, width);
    } else {
        total *sums = (total *)a->out + part * count;
        memset(sums, 0, count * sizeof *sums);
        add_entries(sums, a->in, a->cells.at, entries, width);
    }
}

/* The common numbers of attention heads are constants, which take no loop. */
static void reduce_parts(const void *args, nz_range parts)
{
    const nz_reduce_cells_args *a = args;
    for (int64_t part = parts.begin; part < parts.end; part++) {
        if (a->width == 1)
            reduce_part(a, part, 1);
        else if (a->width == 4)
            reduce_part(a, part, 4);
        else if (a->width == 8)
            reduce_part(a, part, 8);
        else
            reduce_part(a, part, a->width);
    }
}

void NZ_FOR_TYPE(reduce_cells)(const nz_stream *stream, const void *args)
{
    const nz_reduce_cells_args *a = args;
    int64_t cost = a->cells.entries / a->parts * (24 + 8 * a->width);
    nz_parallel_for(stream, a->parts, nz_grain_of_bytes(cost), reduce_parts, a);
}
