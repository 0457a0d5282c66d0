#include "ops/entries.h"
#include "ops/fused.h"

#include <string.h>

/* The dense axes go before sparse axis `split`. */
static const nz_tensor *scatter(nz_job *job, int split)
{
    const nz_tensor *x = job->in[0];
    int sparse_rank = x->pattern->rank, dense_rank = x->rank - sparse_rank;
    int64_t shape[NZ_MAX_RANK];
    memcpy(shape, x->shape, split * sizeof *shape);
    memcpy(shape + split, x->shape + sparse_rank, dense_rank * sizeof *shape);
    memcpy(shape + split + dense_rank, x->shape + split, (sparse_rank - split) * sizeof *shape);
    nz_tensor *dense = nz_job_dense(job, x->dtype, x->rank, shape);
    if (dense && nz_tensor_nnz(dense) > 0)
        NZ_LAUNCH(job, scatter, nz_data(dense), nz_data(x), nz_entry_coords(job, x->pattern), split,
                  nz_entry_width(x), nz_dtype_size(x->dtype));
    return dense;
}

static const nz_tensor *from_sparse(nz_job *job)
{
    return scatter(job, job->in[0]->pattern->rank);
}

const nz_op nz_op_to_dense = {
    .name = "to_dense",
    .summary = "Converts to dense, with zeros where nothing is stored.",
    .inputs = {{"x"}},
    .dtypes = NZ_ALL_DTYPES,
    .variants = {{"C", NZ_DENSE, from_sparse},
                 {"R", NZ_DENSE, from_sparse},
                 {"D", NZ_DENSE, nz_pass_input}},
};

nz_status nz_to_dense(nz_context *ctx, const nz_tensor *x, nz_tensor **out)
{
    return nz_to_layout(ctx, x, NZ_DENSE, out);
}

static const nz_tensor *transposed(nz_job *job)
{
    return scatter(job, (int)job->attrs[0].ints[0]);
}

const nz_op nz_op_to_dense_transposed = {
    .name = "to_dense",
    .inputs = {{"x"}},
    .attrs = {{{"split", NZ_ATTR_INT}, .required = true}},
    .dtypes = NZ_ALL_DTYPES,
    .variants = {{"C", NZ_DENSE, transposed}},
};
