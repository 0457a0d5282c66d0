#include "ops/entries.h"
#include "ops/structure/pieces.h"
#include "ops/subset.h"

/* The coordinates of dense x's elements that are not zero, as [rank, n]. */
static const nz_tensor *nonzero_cells(nz_job *job, const nz_tensor *x)
{
    if (!x)
        return NULL;
    nz_subset cells = nz_nonzero_subset(job, nz_data(x), x->dtype, nz_tensor_nnz(x), 1);
    const nz_tensor *found = nz_job_dense(job, NZ_INT64, 2, (int64_t[]){x->rank, cells.size});
    if (found && x->rank > 0)
        nz_subset_coords(
            job, nz_coords_over(nz_data(found), NZ_INT64, x->rank, x->shape, cells.size), cells);
    return found;
}

/* The same for sparse x: of the cells among its values, the first coordinate is an entry. */
static const nz_tensor *nonzero_entries(nz_job *job, const nz_tensor *x)
{
    x = nz_sorted_as(job, x, x->layout);
    const nz_tensor *cells = nonzero_cells(job, nz_values_of(job, x));
    if (!cells)
        return NULL;
    int64_t count = cells->shape[1], *entries = nz_data(cells);
    const nz_tensor *found = nz_job_dense(job, NZ_INT64, 2, (int64_t[]){x->rank, count});
    if (!found)
        return NULL;
    int sparse_rank = x->pattern->rank;
    NZ_LAUNCH(job, gather_coords,
              nz_coords_over(nz_data(found), NZ_INT64, sparse_rank, x->shape, count),
              nz_entry_coords(job, x->pattern), entries);
    nz_copy_integers(job, (int64_t *)nz_data(found) + sparse_rank * count, entries + count,
                     (x->rank - sparse_rank) * count);
    return found;
}

static const nz_tensor *find_nonzero(nz_job *job)
{
    const nz_tensor *x = job->in[0];
    const nz_tensor *found = (x->layout == NZ_DENSE ? nonzero_cells : nonzero_entries)(job, x);
    if (!found)
        return NULL;
    int64_t count = found->shape[1], shape[] = {count, x->rank};
    if (x->rank == 1)
        return nz_job_tensor(job, NZ_INT64, 2, shape, found->buffer, NULL);
    return nz_job_strided_copy(job, found, shape, (int64_t[]){1, count});
}

static nz_status infer(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    (void)in;
    (void)attrs;
    out->dtype = NZ_INT64;
    out->rank = 2;
    return NZ_OK;
}

const nz_op nz_op_nonzero = {
    .name = "nonzero",
    .summary = "Where the elements that are not zero are, as int64 [n, rank], in row-major order.",
    .inputs = {{"x"}},
    .dtypes = NZ_ALL_DTYPES,
    .variants = {{"A", NZ_DENSE, find_nonzero}},
    .infer = infer,
};

nz_status nz_nonzero(nz_context *ctx, const nz_tensor *x, nz_tensor **out)
{
    return nz_call_eagerly(ctx, &nz_op_nonzero, &x, 1, NULL, 0, out);
}
