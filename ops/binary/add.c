#include "ops/entries.h"

#include <string.h>

static void launch_add(nz_job *job, const nz_tensor *out, int rank, const int64_t *shape,
                       const int64_t *x_strides, const int64_t *y_strides)
{
    if (out)
        NZ_LAUNCH_TYPED(job, add, nz_data(out), nz_data(job->in[0]), nz_data(job->in[1]),
                        nz_walk_of(rank, shape, x_strides, y_strides));
}

static const nz_tensor *add_dense(nz_job *job)
{
    const nz_tensor *x = job->in[0], *y = job->in[1];
    int rank = job->type->rank;
    int64_t shape[NZ_MAX_RANK], x_strides[NZ_MAX_RANK], y_strides[NZ_MAX_RANK];
    if (!nz_broadcast_shape(x, y, shape))
        return nz_job_refuse(job, "shapes %s and %s do not broadcast", NZ_SHAPE_OF(x),
                             NZ_SHAPE_OF(y));
    nz_broadcast_strides(x, rank, x_strides);
    nz_broadcast_strides(y, rank, y_strides);
    nz_tensor *sum = nz_job_dense(job, x->dtype, rank, shape);
    launch_add(job, sum, rank, shape, x_strides, y_strides);
    return sum;
}

static const nz_tensor *add_bias(nz_job *job)
{
    const nz_tensor *x = job->in[0], *y = job->in[1];
    int rank = 1 + x->rank - x->pattern->rank;
    int64_t shape[NZ_MAX_RANK], x_strides[NZ_MAX_RANK], y_strides[NZ_MAX_RANK];
    if (!nz_broadcast_shape(x, y, shape) || memcmp(shape, x->shape, x->rank * sizeof *shape) != 0)
        return nz_job_refuse(job, "a bias of shape %s does not fit shape %s", NZ_SHAPE_OF(y),
                             NZ_SHAPE_OF(x));
    shape[0] = x->pattern->nnz;
    memcpy(shape + 1, x->shape + x->pattern->rank, (rank - 1) * sizeof *shape);
    nz_row_major_strides(rank, shape, x_strides);
    nz_broadcast_strides(y, rank, y_strides);
    nz_tensor *sum = nz_job_like(job, x, x->dtype);
    launch_add(job, sum, rank, shape, x_strides, y_strides);
    return sum;
}

/* Lists the entries of x and then those of y, and groups them by coordinate. */
static const nz_arrangement *plan_union(nz_job *job, const nz_pattern *x, const nz_pattern *y)
{
    nz_plan_key key = {"union", &y->id, sizeof y->id};
    const nz_arrangement *plan = nz_job_find(job, nz_plans_of(x), key);
    if (plan)
        return plan;
    nz_dtype index_dtype = job->type->index_dtype;
    nz_coords both = nz_scratch_coords(job, index_dtype, x->rank, x->shape, x->nnz + y->nnz);
    if (job->status != NZ_OK)
        return NULL;
    nz_coords first = both, second = both;
    first.count = x->nnz;
    second.count = y->nnz;
    for (int axis = 0; axis < x->rank; axis++)
        second.axes[axis] = nz_index_from(both.axes[axis], x->nnz);
    NZ_LAUNCH(job, gather_coords, first, nz_entry_coords(job, x), NULL);
    NZ_LAUNCH(job, gather_coords, second, nz_entry_coords(job, y), NULL);
    nz_runs runs = nz_find_runs(job, both);
    nz_pattern *pattern =
        nz_pattern_from(job, x->layout, index_dtype, both, nz_run_heads(job, runs), runs.count);
    return nz_keep_arrangement(job, x, key, pattern, runs.order, runs.starts);
}

static const nz_tensor *add_different_patterns(nz_job *job)
{
    const nz_tensor *x = job->in[0], *y = job->in[1];
    const nz_arrangement *plan = plan_union(job, x->pattern, y->pattern);
    int item_size = nz_dtype_size(x->dtype);
    nz_buffer *both = nz_job_buffer(job, nz_stored_count(x) + nz_stored_count(y), item_size);
    if (!plan || !both)
        return NULL;
    for (int i = 0; i < 2; i++) {
        int64_t count = nz_stored_count(job->in[i]), step = 1;
        NZ_LAUNCH(job, copy, (char *)both->data + i * nz_stored_count(x) * item_size,
                  nz_data(job->in[i]), nz_walk_of(1, &count, &step, &step), item_size);
    }
    const nz_buffer *values = nz_arrange_values(job, plan, both, x->dtype, nz_entry_width(x));
    return nz_job_tensor(job, x->dtype, x->rank, x->shape, values, plan->pattern);
}

static const nz_tensor *add_sparse(nz_job *job)
{
    const nz_tensor *x = job->in[0], *y = job->in[1];
    if (!nz_same_shape(x, y))
        return nz_job_refuse(job, "shapes %s and %s differ", NZ_SHAPE_OF(x), NZ_SHAPE_OF(y));
    if (x->pattern != y->pattern)
        return add_different_patterns(job);
    int64_t count = nz_stored_count(x), step = 1;
    nz_tensor *sum = nz_job_like(job, x, x->dtype);
    launch_add(job, sum, 1, &count, &step, &step);
    return sum;
}

static nz_status infer(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    const nz_type *x = &in[0], *y = &in[1];
    (void)attrs;
    if (x->layout == NZ_DENSE) {
        out->rank = (int)nz_max(x->rank, y->rank);
    } else if (y->layout == NZ_DENSE) {
        if (y->rank < 1 || y->rank > x->rank - x->sparse_rank)
            return NZ_FAIL(NZ_INVALID,
                           "sparse plus dense is only a bias on the dense axes; use to_dense");
    } else {
        if (x->rank != y->rank || x->sparse_rank != y->sparse_rank)
            return NZ_FAIL(NZ_INVALID, "x has %d axes, %d of them sparse, but y has %d and %d",
                           x->rank, x->sparse_rank, y->rank, y->sparse_rank);
        out->index_dtype = x->index_dtype == y->index_dtype ? x->index_dtype : NZ_INT64;
        out->pattern = x->pattern == y->pattern ? x->pattern : 0;
    }
    return NZ_OK;
}

const nz_op nz_op_add = {
    .name = "add",
    .summary = "x + y. Dense tensors broadcast. Sparse ones have one shape, and give the union of "
               "their entries. A dense y is a bias on the dense axes of a sparse x.",
    .inputs = {{"x"}, {"y"}},
    .dtypes = NZ_FLOAT_DTYPES,
    .widens = true,
    .variants = {{"DD", NZ_DENSE, add_dense},
                 {"CC", NZ_COO, add_sparse},
                 {"RR", NZ_CSR, add_sparse},
                 {"CD", NZ_COO, add_bias}},
    .infer = infer,
};

nz_status nz_add(nz_context *ctx, const nz_tensor *x, const nz_tensor *y, nz_tensor **out)
{
    return nz_call_eagerly(ctx, &nz_op_add, (const nz_tensor *[]){x, y}, 2, NULL, 0, out);
}
