/* A mapped file that lasts as long as the tensors that lie in it. */
#ifndef NZ_IO_MAPPING_H
#define NZ_IO_MAPPING_H

#include "core/tensor.h"
#include "io/file.h"

typedef struct nz_mapping {
    nz_object object;
    nz_bytes contents;
} nz_mapping;

/* End it with nz_release. */
nz_status nz_mapping_open(const char *path, nz_mapping **out);

/* A dense tensor of the row-major elements at `data`, whose size the caller has checked. It lies in
 * `mapping` if it is large and aligned, and is otherwise a copy. `mapping` may be NULL. */
nz_status nz_dense_from_file(nz_context *ctx, const nz_mapping *mapping, nz_dtype dtype, int rank,
                             const int64_t *shape, const char *data, nz_tensor **out);

#endif
