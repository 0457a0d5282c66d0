/* indices, values and size: the parts of a tensor, with no copy. */
#include "ops/job.h"

#include <string.h>

static const nz_tensor *take_indices(nz_job *job)
{
    const nz_pattern *pattern = job->in[0]->pattern;
    nz_tensor *indices =
        nz_job_tensor(job, pattern->index_dtype, 2, (int64_t[]){pattern->rank, pattern->nnz},
                      pattern->indices, NULL);
    if (indices)
        indices->pattern = nz_retain(pattern);
    return indices;
}

static nz_status infer_indices(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    (void)attrs;
    out->dtype = in->index_dtype;
    out->rank = 2;
    return NZ_OK;
}

const nz_op nz_op_indices = {
    .name = "indices",
    .summary = "The coordinates, as [sparse axes, nnz]. A tensor that is built on them shares the "
               "pattern of x and its plans.",
    .inputs = {{"x"}},
    .dtypes = NZ_ALL_DTYPES,
    .variants = {{"C", NZ_DENSE, take_indices}},
    .infer = infer_indices,
};

nz_status nz_indices(nz_context *ctx, const nz_tensor *x, nz_tensor **out)
{
    return nz_call_eagerly(ctx, &nz_op_indices, &x, 1, NULL, 0, out);
}

static const nz_tensor *take_values(nz_job *job)
{
    const nz_tensor *x = job->in[0];
    int64_t shape[NZ_MAX_RANK] = {x->pattern->nnz};
    memcpy(shape + 1, x->shape + x->pattern->rank, (job->type->rank - 1) * sizeof *shape);
    return nz_job_tensor(job, x->dtype, job->type->rank, shape, x->buffer, NULL);
}

static nz_status infer_values(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    (void)attrs;
    out->rank = 1 + in->rank - in->sparse_rank;
    return NZ_OK;
}

const nz_op nz_op_values = {
    .name = "values",
    .summary = "The stored values, as [nnz, dense axes...], in the order of the entries.",
    .inputs = {{"x"}},
    .dtypes = NZ_ALL_DTYPES,
    .variants = {{"C", NZ_DENSE, take_values}, {"R", NZ_DENSE, take_values}},
    .infer = infer_values,
};

nz_status nz_values(nz_context *ctx, const nz_tensor *x, nz_tensor **out)
{
    return nz_call_eagerly(ctx, &nz_op_values, &x, 1, NULL, 0, out);
}

static const nz_tensor *take_size(nz_job *job)
{
    const nz_tensor *x = job->in[0];
    int axis = nz_axis_from(job->attrs[0].ints[0], x->rank);
    if (axis < 0)
        return nz_job_refuse(job, "shape %s has no axis %" PRId64, NZ_SHAPE_OF(x),
                             job->attrs[0].ints[0]);
    nz_tensor *size = nz_job_dense(job, NZ_INT64, 0, NULL);
    NZ_LAUNCH(job, fill, nz_data(size), 1, sizeof(int64_t), {x->shape[axis]});
    return size;
}

static nz_status infer_size(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    (void)in;
    (void)attrs;
    out->dtype = NZ_INT64;
    out->rank = 0;
    return NZ_OK;
}

const nz_op nz_op_size = {
    .name = "size",
    .summary = "The length of one axis, as an int64 scalar. It can stand for a number in an "
               "attribute.",
    .inputs = {{"x"}},
    .attrs = {{{"axis", NZ_ATTR_INT}, .required = true}},
    .dtypes = NZ_ALL_DTYPES,
    .variants = {{"D", NZ_DENSE, take_size},
                 {"C", NZ_DENSE, take_size},
                 {"R", NZ_DENSE, take_size}},
    .infer = infer_size,
};
