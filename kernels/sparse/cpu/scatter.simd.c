/* Writes a sparse tensor out as a dense one. */
#include "kernels/sparse/args.h"
#include "kernels/sparse/cpu/indices.h"

NZ_PATTERN_KERNELS(NZ_DECLARE_KERNEL)

/* Clearing is so quick that a thread needs more bytes than usual to pay. */
enum { CLEARED_BYTES = 256 << 10 };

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

NZ_INLINE void scatter_rows(const nz_scatter_args *a, const int64_t *cells, nz_range entries,
                            int64_t size)
{
    char *out = a->out;
    const char *values = (const char *)a->values + entries.begin * size;
    for (int64_t i = 0; i < entries.end - entries.begin; i++)
        memcpy(out + cells[i] * size, values + i * size, size);
}

static bool rows_stay_whole(const nz_scatter_args *a)
{
    return inner_size(a) == 1 || a->width == 1;
}

static void scatter_range(const void *args, nz_range range)
{
    const nz_scatter_args *a = args;
    bool whole = rows_stay_whole(a);
    int64_t places[NZ_CHUNK] = {0}, weights[NZ_MAX_RANK];
    for (int axis = 0; axis < a->coords.rank; axis++)
        weights[axis] = nz_product(a->coords.rank - axis - 1, a->coords.shape + axis + 1) *
                        (axis < a->split && !whole ? a->width : 1);
    for (int64_t first = range.begin; first < range.end; first += NZ_CHUNK) {
        nz_range entries = nz_chunk_from(first, range.end);
        nz_weigh(places, &a->coords, weights, entries);
        if (whole)
            NZ_WITH_ITEM_SIZE(a->width * a->item_size, scatter_rows, a, places, entries);
        else
            NZ_WITH_ITEM_SIZE(a->item_size, scatter_channels, a, places, entries);
    }
}

static int64_t entries_before(const nz_coords *coords, int64_t cell)
{
    int64_t low = 0, high = coords->count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (nz_coords_position(coords, coords->rank, middle) < cell)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* For sorted entries: each stretch is written while it is still in the cache from being cleared. */
static void fill_cells(const void *args, nz_range cells)
{
    const nz_scatter_args *a = args;
    int64_t row_bytes = a->width * a->item_size, places[NZ_CHUNK] = {0};
    int64_t end = entries_before(&a->coords, cells.end);
    for (int64_t first = entries_before(&a->coords, cells.begin); first < end; first += NZ_CHUNK) {
        nz_range entries = nz_chunk_from(first, end);
        nz_find_positions(places, &a->coords, entries);
        int64_t reach = places[entries.end - first - 1] + 1;
        clear_bytes(a->out, (nz_range){cells.begin * row_bytes, reach * row_bytes});
        NZ_WITH_ITEM_SIZE(row_bytes, scatter_rows, a, places, entries);
        cells.begin = reach;
    }
    clear_bytes(a->out, (nz_range){cells.begin * row_bytes, cells.end * row_bytes});
}

void NZ_FOR_ISA(scatter)(const nz_stream *stream, const void *args)
{
    const nz_scatter_args *a = args;
    int64_t row_bytes = a->width * a->item_size,
            cells = nz_product(a->coords.rank, a->coords.shape);
    if (row_bytes == 0)
        return;
    if (a->sorted && rows_stay_whole(a)) {
        nz_parallel_for(stream, cells, nz_divide_up(CLEARED_BYTES, row_bytes), fill_cells, a);
        return;
    }
    nz_parallel_for(stream, cells * row_bytes, CLEARED_BYTES, clear_bytes, a->out);
    nz_parallel_for(stream, a->coords.count, nz_grain_of_bytes(row_bytes + 16), scatter_range, a);
}
