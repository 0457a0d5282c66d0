#include "io/mapping.h"

#include "core/context.h"
#include "core/error.h"
#include "core/parallel.h"
#include "core/sizes.h"
#include "dense/dense.h"

#include <string.h>

/* A smaller tensor costs little to copy, and then does not depend on the file. */
enum { LEAST_MAPPED_BYTES = 1 << 20 };

static void destroy(void *object)
{
    nz_file_unmap(((nz_mapping *)object)->contents);
}

nz_status nz_mapping_open(const char *path, nz_mapping **out)
{
    nz_mapping *mapping = nz_object_new(sizeof *mapping, destroy);
    nz_status status = mapping ? nz_file_map(path, false, &mapping->contents) : NZ_OUT_OF_MEMORY;
    if (status != NZ_OK)
        nz_release(mapping);
    *out = status == NZ_OK ? mapping : NULL;
    return status;
}

static void leave_mapping(void *mapping)
{
    nz_release(mapping);
}

typedef struct copying {
    char *to;
    const char *from;
} copying;

static void copy_range(const void *args, nz_range bytes)
{
    const copying *c = args;
    memcpy(c->to + bytes.begin, c->from + bytes.begin, bytes.end - bytes.begin);
}

nz_status nz_dense_from_file(nz_context *ctx, const nz_mapping *mapping, nz_dtype dtype, int rank,
                             const int64_t *shape, const char *data, nz_tensor **out)
{
    int64_t size = nz_times(nz_product(rank, shape), nz_dtype_size(dtype));
    if (size < LEAST_MAPPED_BYTES)
        return nz_dense_copy(ctx, dtype, rank, shape, data, out);
    if (mapping && (uintptr_t)data % nz_dtype_alignment(dtype) == 0) {
        nz_wrap_options held = {.release = leave_mapping, .release_arg = (void *)mapping};
        nz_status status = nz_dense_wrap(ctx, dtype, rank, shape, data, &held, out);
        if (status != NZ_OK)
            return status;
        nz_retain(mapping);
        (*out)->buffer->owned = (*out)->buffer->mapped = true;
        return NZ_OK;
    }
    *out = nz_dense_new(ctx->stream.device, dtype, rank, shape);
    if (!*out)
        return NZ_OUT_OF_MEMORY;
    nz_parallel_for(&ctx->stream, size, nz_grain_of_bytes(1), copy_range,
                    &(copying){(*out)->buffer->data, data});
    return NZ_OK;
}
