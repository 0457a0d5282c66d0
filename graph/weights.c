#include "graph/weights.h"

#include "core/error.h"

nz_status nz_weights_open(nz_weights *weights)
{
    if (weights->contents.data)
        return NZ_OK;
    if (!weights->path)
        return NZ_FAIL(NZ_INVALID, "none were given; name their file, as with --params");
    return nz_file_map(weights->path, false, &weights->contents);
}

void nz_weights_close(nz_weights *weights)
{
    if (weights->path)
        nz_file_unmap(weights->contents);
}

void nz_blame_weights(const nz_weights *weights)
{
    nz_error_prefix("%s", weights->path ? weights->path : "weights");
}
