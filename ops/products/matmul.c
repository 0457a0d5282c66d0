#include "ops/rearrange.h"

#include <string.h>

/* A product as [batches, rows, inner] times [batches, inner, columns]. */
typedef struct product {
    int64_t batches, rows, inner, columns;
    int64_t left_step, right_step; /* between batches; 0 for an operand that has none */
    nz_tensor *out;
} product;

static int batch_rank(int rank)
{
    return (int)nz_max(rank - 2, 0);
}

/* Checks the shapes and allocates the result, which is NULL on failure. */
static product prepare(nz_job *job)
{
    const nz_tensor *x = job->in[0], *y = job->in[1], *batched = x->rank > 2 ? x : y;
    int rank = batch_rank(batched->rank);
    int64_t shape[NZ_MAX_RANK];
    product p = {.batches = nz_product(rank, batched->shape),
                 .rows = x->rank > 1 ? x->shape[x->rank - 2] : 1,
                 .inner = x->shape[x->rank - 1],
                 .columns = y->rank > 1 ? y->shape[y->rank - 1] : 1};
    if (p.inner != y->shape[batch_rank(y->rank)] ||
        (y->rank > 2 && memcmp(batched->shape, y->shape, rank * sizeof *shape) != 0))
        nz_job_refuse(job, "shapes %s and %s cannot be multiplied", NZ_SHAPE_OF(x), NZ_SHAPE_OF(y));
    if (nz_max(nz_max(p.rows, p.inner), p.columns) > INT32_MAX)
        nz_job_refuse(job, "shapes %s and %s pass the limit of %d on each axis of a product",
                      NZ_SHAPE_OF(x), NZ_SHAPE_OF(y), INT32_MAX);
    p.left_step = x->rank > 2 ? nz_times(p.rows, p.inner) : 0;
    p.right_step = y->rank > 2 ? nz_times(p.inner, p.columns) : 0;
    memcpy(shape, batched->shape, rank * sizeof *shape);
    if (x->rank > 1)
        shape[rank++] = p.rows;
    if (y->rank > 1)
        shape[rank++] = p.columns;
    p.out = nz_job_dense(job, x->dtype, rank, shape);
    return p;
}

static const nz_tensor *dense_times_dense(nz_job *job)
{
    product p = prepare(job);
    if (!p.out || nz_tensor_nnz(p.out) == 0)
        return p.out;
    if (p.inner == 0)
        NZ_LAUNCH(job, fill, nz_data(p.out), nz_tensor_nnz(p.out), nz_dtype_size(p.out->dtype),
                  {0});
    else
        NZ_LAUNCH(job, gemm, nz_data(p.out), nz_data(job->in[0]), nz_data(job->in[1]), p.out->dtype,
                  p.batches, p.rows, p.inner, p.columns, p.left_step, p.right_step);
    return p.out;
}

static const nz_tensor *sparse_times_dense(nz_job *job)
{
    product p = prepare(job);
    if (!p.out || nz_tensor_nnz(p.out) == 0)
        return p.out;
    nz_form form = nz_sorted_form(job->in[0]);
    form.keep_order = form.layout == NZ_CSR;
    form.layout = NZ_CSR;
    form.index_dtype = NZ_INT32;
    const nz_tensor *a = nz_rearrange(job, job->in[0], &form);
    if (!a)
        return NULL;
    nz_spmm_args args = {nz_data(p.out),
                         a->pattern->offsets->data,
                         a->pattern->indices->data,
                         nz_data(a),
                         nz_data(job->in[1]),
                         p.batches,
                         p.rows,
                         p.inner,
                         p.columns,
                         a->pattern->nnz,
                         p.right_step};
    int64_t workspace = nz_spmm_workspace(&args, nz_dtype_size(a->dtype), job->stream->threads);
    if (workspace > 0)
        args.workspace = nz_job_scratch(job, job->stream->threads, workspace);
    nz_job_launch(job, NZ_TYPED_KERNEL(job, spmm), &args, sizeof args);
    return p.out;
}

static nz_status infer(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    const nz_type *x = &in[0], *y = &in[1];
    (void)attrs;
    if (x->layout != NZ_DENSE && (x->rank < 2 || x->rank > 3 || x->sparse_rank < x->rank))
        return NZ_FAIL(NZ_INVALID,
                       "a sparse x must be a matrix or a batch of them, with no dense axes");
    bool same_batches =
        x->rank == y->rank || y->rank <= 2 || (x->rank <= 2 && x->layout == NZ_DENSE);
    if (x->rank < 1 || y->rank < 1 || !same_batches)
        return NZ_FAIL(NZ_INVALID, "tensors of rank %d and %d cannot be multiplied", x->rank,
                       y->rank);
    out->rank = batch_rank((int)nz_max(x->rank, y->rank)) + (x->rank > 1) + (y->rank > 1);
    return NZ_OK;
}

const nz_op nz_op_matmul = {
    .name = "matmul",
    .summary = "The matrix product. A dense operand may be a vector, and one without batch axes "
               "serves every batch of the other. Otherwise the batch axes must be equal.",
    .inputs = {{"x"}, {"y"}},
    .dtypes = NZ_FLOAT_DTYPES,
    .widens = true,
    .variants = {{"RD", NZ_DENSE, sparse_times_dense},
                 {"CD", NZ_DENSE, sparse_times_dense},
                 {"DD", NZ_DENSE, dense_times_dense}},
    .infer = infer,
};

nz_status nz_matmul(nz_context *ctx, const nz_tensor *x, const nz_tensor *y, nz_tensor **out)
{
    return nz_call_eagerly(ctx, &nz_op_matmul, (const nz_tensor *[]){x, y}, 2, NULL, 0, out);
}
