/* Adds entries into dense arrays. Each part has its own, so no two threads add to one cell. */
#include "kernels/cpu/number.h"
#include "kernels/dense/reduce.h"

NZ_REDUCE_KERNELS(NZ_DECLARE_KERNEL)

#ifdef NZ_REAL_BITS
typedef double total;
#else
typedef nz_number total;
#endif

NZ_INLINE void add_entries(total *restrict sums, const nz_number *restrict in,
                           const nz_coords *coords, nz_range entries, int rank, int64_t width)
{
    for (int64_t i = entries.begin; i < entries.end; i++) {
        total *cell = sums + nz_coords_position(coords, rank, i) * width;
        for (int64_t c = 0; c < width; c++)
            cell[c] += in[i * width + c];
    }
}

static void sum_parts(const void *args, nz_range parts)
{
    const nz_sum_cells_args a = *(const nz_sum_cells_args *)args;
    int64_t count = nz_product(a.coords.rank, a.coords.shape) * a.width;
    for (int64_t part = parts.begin; part < parts.end; part++) {
        total *sums = (total *)a.out + part * count;
        nz_range entries = nz_part_of(a.coords.count, a.parts, part);
        memset(sums, 0, count * sizeof *sums);
        if (a.coords.rank == 1 && a.width == 1)
            add_entries(sums, a.in, &a.coords, entries, 1, 1);
        else
            add_entries(sums, a.in, &a.coords, entries, a.coords.rank, a.width);
    }
}

void NZ_FOR_TYPE(sum_cells)(const nz_stream *stream, const void *args)
{
    const nz_sum_cells_args *a = args;
    nz_parallel_for(stream, a->parts,
                    nz_grain_of_bytes(a->coords.count / a->parts * (24 + 8 * a->width)), sum_parts,
                    a);
}
