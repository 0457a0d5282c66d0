/* What can be asked of a tensor through its pattern. */
#include "sparse/pattern.h"

#include "core/sizes.h"

int nz_tensor_sparse_rank(const nz_tensor *x)
{
    return x->layout == NZ_DENSE ? 0 : x->pattern->rank;
}

int64_t nz_tensor_nnz(const nz_tensor *x)
{
    return x->layout == NZ_DENSE ? nz_product(x->rank, x->shape) : x->pattern->nnz;
}

int64_t nz_entry_width(const nz_tensor *x)
{
    return nz_product(x->rank - x->pattern->rank, x->shape + x->pattern->rank);
}

int64_t nz_entry_bytes(const nz_tensor *x)
{
    return nz_times(nz_entry_width(x), nz_dtype_size(x->dtype));
}

int64_t nz_stored_count(const nz_tensor *x)
{
    return nz_times(nz_tensor_nnz(x), x->layout == NZ_DENSE ? 1 : nz_entry_width(x));
}

const void *nz_tensor_indices(const nz_tensor *x)
{
    return x->layout == NZ_DENSE ? NULL : x->pattern->indices->data;
}

nz_dtype nz_tensor_index_dtype(const nz_tensor *x)
{
    return x->layout == NZ_DENSE ? NZ_ANY_DTYPE : x->pattern->index_dtype;
}

const int64_t *nz_tensor_offsets(const nz_tensor *x)
{
    return x->layout == NZ_CSR ? x->pattern->offsets->data : NULL;
}
