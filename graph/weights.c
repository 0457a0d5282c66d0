#include "graph/weights.h"

#include "core/error.h"

nz_status nz_weights_open(nz_weights *weights)
{
    if (weights->contents.data)
        return NZ_OK;
    if (!weights->path)
        return NZ_FAIL(NZ_INVALID, "none were given; name their file, as with --params");
    nz_status status = nz_mapping_open(weights->path, &weights->mapping);
    if (status == NZ_OK)
        weights->contents = weights->mapping->contents;
    return status;
}

void nz_weights_close(nz_weights *weights)
{
    nz_release(weights->mapping);
}

void nz_blame_weights(const nz_weights *weights)
{
    nz_error_prefix("%s", weights->path ? weights->path : "weights");
}
