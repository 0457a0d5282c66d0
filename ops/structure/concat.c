#include "ops/job.h"

#include <string.h>

static bool joined_shape(nz_job *job, int axis, int64_t *shape)
{
    const nz_tensor *first = job->in[0];
    memcpy(shape, first->shape, sizeof first->shape);
    for (int i = 1; i < job->slots; i++) {
        const nz_tensor *part = job->in[i];
        bool fits = part->rank == first->rank;
        for (int other = 0; fits && other < first->rank; other++)
            fits = other == axis || part->shape[other] == first->shape[other];
        shape[axis] = nz_plus(shape[axis], part->shape[axis]);
        if (!fits || shape[axis] == NZ_TOO_LARGE)
            nz_job_refuse(job, "shapes %s and %s cannot be joined on axis %d", NZ_SHAPE_OF(first),
                          NZ_SHAPE_OF(part), axis);
    }
    return job->status == NZ_OK;
}

static const nz_tensor *concat_dense(nz_job *job)
{
    int rank = job->type->rank, item_size = nz_dtype_size(job->type->dtype);
    int axis = nz_axis_from(job->attrs[0].ints[0], rank);
    int64_t shape[NZ_MAX_RANK], before = 0;
    if (axis < 0)
        return nz_job_refuse(job, "shape %s has no axis %" PRId64, NZ_SHAPE_OF(job->in[0]),
                             job->attrs[0].ints[0]);
    nz_tensor *joined =
        joined_shape(job, axis, shape) ? nz_job_dense(job, job->type->dtype, rank, shape) : NULL;
    for (int i = 0; joined && nz_tensor_nnz(joined) > 0 && i < job->slots; i++) {
        const nz_tensor *part = job->in[i];
        NZ_LAUNCH(job, copy, (char *)nz_data(joined) + before * joined->strides[axis] * item_size,
                  nz_data(part), nz_walk_of(rank, part->shape, joined->strides, part->strides),
                  item_size);
        before += part->shape[axis];
    }
    return joined;
}

const nz_op nz_op_concat = {
    .name = "concat",
    .summary = "Joins a list of tensors along an axis.",
    .inputs = {{"x", .list = true}},
    .attrs = {{{"axis", NZ_ATTR_INT}}},
    .dtypes = NZ_ALL_DTYPES,
    .variants = {{"D", NZ_DENSE, concat_dense}},
};

nz_status nz_concat(nz_context *ctx, nz_tensor *const *parts, int count, int axis, nz_tensor **out)
{
    nz_attr attr = {"axis", NZ_ATTR_INT, .ints = {axis}};
    return nz_op_call(ctx, "concat", parts, count, &attr, 1, out, 1);
}
