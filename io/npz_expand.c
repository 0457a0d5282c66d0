/* SciPy's block and diagonal forms. Each is listed entry by entry for the CSR constructor,
 * which sums any repeats. */
#include "io/npz.h"

#include "core/parallel.h"

#include <string.h>

static nz_dtype index_dtype_for(const int64_t shape[2])
{
    return nz_max(shape[0], shape[1]) > INT32_MAX ? NZ_INT64 : NZ_INT32;
}

static nz_tensor *new_list(nz_context *ctx, nz_dtype dtype, int64_t count)
{
    return nz_dense_new(ctx->stream.device, dtype, 1, &count);
}

/* Takes over the three lists. The last is NULL if memory ran out. */
static nz_status make_csr(nz_context *ctx, const int64_t shape[2], nz_tensor *offsets,
                          nz_tensor *columns, nz_tensor *values, nz_tensor **out)
{
    nz_status status = values ? nz_sparse_csr_tensor(ctx, offsets, columns, values, 2, shape, out)
                              : NZ_OUT_OF_MEMORY;
    nz_release(offsets);
    nz_release(columns);
    nz_release(values);
    return status;
}

static nz_status check_blocks(const int64_t shape[2], const nz_tensor *blocks,
                              const nz_tensor *offsets, const nz_tensor *columns)
{
    const int64_t *block = blocks->shape + 1, count = blocks->shape[0];
    if (blocks->rank != 3 || block[0] == 0 || block[1] == 0 || shape[0] % block[0] != 0 ||
        shape[1] % block[1] != 0)
        return NZ_FAIL(NZ_INVALID, "data.npy is %s, which is not a list of blocks that tile %s",
                       NZ_SHAPE_OF(blocks), nz_format_shape(2, shape).text);
    int64_t rows = shape[0] / block[0];
    if (offsets->rank != 1 || offsets->shape[0] - 1 != rows || columns->rank != 1 ||
        columns->shape[0] != count)
        return NZ_FAIL(NZ_INVALID,
                       "indptr.npy %s and indices.npy %s do not suit %" PRId64 " blocks in %" PRId64
                       " rows",
                       NZ_SHAPE_OF(offsets), NZ_SHAPE_OF(columns), count, rows);
    nz_index_array starts = nz_indices_in(offsets);
    bool rising = nz_index_at(starts, 0) == 0 && nz_index_at(starts, rows) == count;
    for (int64_t row = 0; row < rows; row++)
        rising &= nz_index_at(starts, row) <= nz_index_at(starts, row + 1);
    if (!rising)
        return NZ_FAIL(NZ_INVALID, "indptr.npy does not rise from 0 to %" PRId64, count);
    for (int64_t i = 0; i < count; i++)
        if ((uint64_t)nz_index_at(nz_indices_in(columns), i) >= (uint64_t)(shape[1] / block[1]))
            return NZ_FAIL(NZ_INVALID, "block %" PRId64 " is outside shape %s", i,
                           nz_format_shape(2, shape).text);
    return NZ_OK;
}

typedef struct block_listing {
    const nz_tensor *blocks;
    nz_index_array block_offsets, block_columns, columns;
    int64_t *offsets;
    char *values;
} block_listing;

static void list_block_rows(const void *args, nz_range rows)
{
    const block_listing *l = args;
    int64_t height = l->blocks->shape[1], width = l->blocks->shape[2];
    int64_t item_size = nz_dtype_size(l->blocks->dtype);
    const char *blocks = l->blocks->buffer->data;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        int64_t first = nz_index_at(l->block_offsets, row / height), line = row % height;
        int64_t end = nz_index_at(l->block_offsets, row / height + 1);
        int64_t at = (first * height + line * (end - first)) * width;
        for (int64_t block = first; block < end; block++) {
            memcpy(l->values + at * item_size, blocks + (block * height + line) * width * item_size,
                   width * item_size);
            for (int64_t i = 0; i < width; i++)
                nz_index_set(l->columns, at++, nz_index_at(l->block_columns, block) * width + i);
        }
        l->offsets[row + 1] = at;
    }
}

nz_status nz_csr_of_blocks(nz_context *ctx, const int64_t shape[2], const nz_tensor *blocks,
                           const nz_tensor *offsets, const nz_tensor *columns, nz_tensor **out)
{
    nz_status status = check_blocks(shape, blocks, offsets, columns);
    if (status != NZ_OK)
        return status;
    int64_t count = nz_stored_count(blocks);
    nz_tensor *starts = new_list(ctx, NZ_INT64, nz_plus(shape[0], 1));
    nz_tensor *places = starts ? new_list(ctx, index_dtype_for(shape), count) : NULL;
    nz_tensor *values = places ? new_list(ctx, blocks->dtype, count) : NULL;
    if (values) {
        block_listing listing = {blocks,
                                 nz_indices_in(offsets),
                                 nz_indices_in(columns),
                                 nz_indices_in(places),
                                 starts->buffer->data,
                                 values->buffer->data};
        listing.offsets[0] = 0;
        nz_parallel_for(&ctx->stream, shape[0],
                        nz_grain_of_bytes(nz_stored_bytes(blocks) / nz_max(shape[0], 1)),
                        list_block_rows, &listing);
    }
    return make_csr(ctx, shape, starts, places, values, out);
}

typedef struct diagonal_listing {
    const int64_t *shape;
    const nz_tensor *diagonals, *offsets;
    const uint8_t *nonzero;
    int64_t tile;     /* rows, whose entries stay in the cache while the diagonals go by */
    int64_t *cursors; /* of each row */
    nz_tensor *columns, *values; /* NULL while counting */
} diagonal_listing;

static inline void copy_item(char *to, const char *from, int64_t size)
{
    /* The compiler inlines a copy whose size it knows. */
    if (size == 4)
        memcpy(to, from, 4);
    else if (size == 8)
        memcpy(to, from, 8);
    else
        memcpy(to, from, size);
}

/* Element j of a diagonal is in column j. */
static void list_diagonal(const diagonal_listing *l, int64_t d, nz_range rows)
{
    int64_t offset = nz_index_at(nz_indices_in(l->offsets), d), length = l->diagonals->shape[1];
    int64_t width = nz_min(length, l->shape[1]), size = nz_dtype_size(l->diagonals->dtype);
    if (offset >= width || offset <= -rows.end)
        return;
    int64_t first = nz_max(rows.begin, -offset), end = nz_min(rows.end, width - offset);
    int64_t *restrict cursors = l->cursors, at = d * length + offset;
    const uint8_t *nonzero = l->nonzero;
    if (!l->values) {
        for (int64_t row = first; row < end; row++)
            cursors[row] += nonzero[at + row] != 0;
        return;
    }
    nz_index_array columns = nz_indices_in(l->columns);
    char *to = l->values->buffer->data, *from = l->diagonals->buffer->data;
    for (int64_t row = first; row < end; row++) {
        if (!nonzero[at + row])
            continue;
        nz_index_set(columns, cursors[row], row + offset);
        copy_item(to + cursors[row]++ * size, from + (at + row) * size, size);
    }
}

static void list_tiles(const void *args, nz_range tiles)
{
    const diagonal_listing *l = args;
    for (int64_t t = tiles.begin; t < tiles.end; t++)
        for (int64_t d = 0; d < l->diagonals->shape[0]; d++)
            list_diagonal(l, d, (nz_range){t * l->tile, nz_min((t + 1) * l->tile, l->shape[0])});
}

nz_status nz_csr_of_diagonals(nz_context *ctx, const int64_t shape[2], const nz_tensor *diagonals,
                              const nz_tensor *offsets, nz_tensor **out)
{
    enum { TILE_ROWS = 256, TILES_PER_THREAD = 16 };
    if (diagonals->rank != 2 || offsets->rank != 1 || offsets->shape[0] != diagonals->shape[0])
        return NZ_FAIL(NZ_INVALID, "data.npy %s must have a row for each of offsets.npy %s",
                       NZ_SHAPE_OF(diagonals), NZ_SHAPE_OF(offsets));
    nz_tensor *nonzero = NULL, *starts = new_list(ctx, NZ_INT64, nz_plus(shape[0], 1));
    if (!starts || nz_cast(ctx, diagonals, NZ_ANY_DTYPE, NZ_BOOL, &nonzero) != NZ_OK)
        return make_csr(ctx, shape, starts, NULL, NULL, out);
    /* With no more tiles than a diagonal has elements, the cost follows the data. */
    int64_t tile = nz_max(TILE_ROWS, shape[0] / nz_max(diagonals->shape[1], 1));
    int64_t *cursors = (int64_t *)memset(starts->buffer->data, 0, starts->buffer->size) + 1;
    diagonal_listing l = {shape, diagonals, offsets, nonzero->buffer->data, tile, cursors};
    int64_t tiles = nz_divide_up(shape[0], tile), count = 0;
    nz_parallel_for(&ctx->stream, tiles, TILES_PER_THREAD, list_tiles, &l);
    for (int64_t row = 0; row < shape[0]; row++) {
        count += cursors[row];
        cursors[row] = count - cursors[row];
    }
    l.columns = new_list(ctx, index_dtype_for(shape), count);
    l.values = l.columns ? new_list(ctx, diagonals->dtype, count) : NULL;
    if (l.values)
        nz_parallel_for(&ctx->stream, tiles, TILES_PER_THREAD, list_tiles, &l);
    nz_release(nonzero);
    return make_csr(ctx, shape, starts, l.columns, l.values, out);
}
