/* SciPy's block and diagonal forms. Each is listed entry by entry for the CSR or COO constructor,
 * which sums any repeats. */
#include "io/npz.h"

#include "core/parallel.h"

#include <string.h>

static nz_dtype index_dtype_for(const int64_t shape[2])
{
    return nz_max(shape[0], shape[1]) > INT32_MAX ? NZ_INT64 : NZ_INT32;
}

/* A [count] array, or a [rows, count] one if `rows` is not 0. */
static nz_tensor *new_array(nz_context *ctx, nz_dtype dtype, int64_t rows, int64_t count)
{
    int64_t shape[] = {rows, count};
    return nz_dense_new(ctx->stream.device, dtype, rows ? 2 : 1, shape + !rows);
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
    nz_tensor *starts = new_array(ctx, NZ_INT64, 0, nz_plus(shape[0], 1));
    nz_tensor *places = starts ? new_array(ctx, index_dtype_for(shape), 0, count) : NULL;
    nz_tensor *values = places ? new_array(ctx, blocks->dtype, 0, count) : NULL;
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
    status = values ? nz_sparse_csr_tensor(ctx, starts, places, values, 2, shape, out)
                    : NZ_OUT_OF_MEMORY;
    nz_release(starts);
    nz_release(places);
    nz_release(values);
    return status;
}

typedef struct diagonal_listing {
    const int64_t *shape;
    const nz_tensor *diagonals, *offsets, *nonzero;
    nz_tensor *coords, *values; /* NULL while counting */
} diagonal_listing;

/* Element j of a diagonal is in column j. Returns the count of entries. */
static int64_t list_diagonals(const diagonal_listing *l)
{
    int64_t length = l->diagonals->shape[1], last = nz_min(length, l->shape[1]), count = 0;
    int64_t item_size = nz_dtype_size(l->diagonals->dtype);
    const uint8_t *nonzero = l->nonzero->buffer->data;
    for (int64_t d = 0; d < l->diagonals->shape[0]; d++) {
        int64_t offset = nz_index_at(nz_indices_in(l->offsets), d);
        int64_t end =
            nz_min(last, offset < 0 ? l->shape[0] + offset : nz_plus(l->shape[0], offset));
        for (int64_t j = nz_max(offset, 0); j < end; count += nonzero[d * length + j++] != 0) {
            if (!l->values || !nonzero[d * length + j])
                continue;
            nz_index_set(nz_indices_in(l->coords), count, j - offset);
            nz_index_set(nz_indices_in(l->coords), l->values->shape[0] + count, j);
            memcpy((char *)l->values->buffer->data + count * item_size,
                   (char *)l->diagonals->buffer->data + (d * length + j) * item_size, item_size);
        }
    }
    return count;
}

nz_status nz_csr_of_diagonals(nz_context *ctx, const int64_t shape[2], const nz_tensor *diagonals,
                              const nz_tensor *offsets, nz_tensor **out)
{
    if (diagonals->rank != 2 || offsets->rank != 1 || offsets->shape[0] != diagonals->shape[0])
        return NZ_FAIL(NZ_INVALID, "data.npy %s must have a row for each of offsets.npy %s",
                       NZ_SHAPE_OF(diagonals), NZ_SHAPE_OF(offsets));
    nz_tensor *nonzero, *coo = NULL;
    nz_status status = nz_cast(ctx, diagonals, NZ_ANY_DTYPE, NZ_BOOL, &nonzero);
    if (status != NZ_OK)
        return status;
    diagonal_listing l = {shape, diagonals, offsets, nonzero};
    int64_t count = list_diagonals(&l);
    l.coords = new_array(ctx, index_dtype_for(shape), 2, count);
    l.values = l.coords ? new_array(ctx, diagonals->dtype, 0, count) : NULL;
    if (l.values)
        list_diagonals(&l);
    status =
        l.values ? nz_sparse_coo_tensor(ctx, l.values, l.coords, 2, shape, &coo) : NZ_OUT_OF_MEMORY;
    if (status == NZ_OK)
        status = nz_to_sparse_csr(ctx, coo, out);
    nz_release(nonzero);
    nz_release(l.coords);
    nz_release(l.values);
    nz_release(coo);
    return status;
}
