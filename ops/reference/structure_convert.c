/* References of the ops that give the same elements in another layout or shape. */
#include "ops/reference/reference.h"

#include "dense/dense.h"

#include <string.h>

/* The entries and values of x, with the result's type and shape. */
static const nz_plain *as_result(nz_job *job, const nz_plain *x)
{
    nz_plain *y = nz_plain_on(job, x, job->type[0], nz_result_shape(job));
    if (y)
        nz_plain_copy(y, 0, x, 0, nz_plain_count(x));
    return y;
}

void nz_reference_coalesce(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    *out = nz_plain_sorted(job, in[0]);
}

void nz_reference_to_dense(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    const nz_plain *x = in[0];
    if (x->type.layout == NZ_DENSE) {
        *out = x;
        return;
    }
    nz_plain *y = nz_plain_result(job, 1);
    nz_plain_overlay(y, x);
    *out = y;
}

static const nz_plain *slices_not_zero(nz_job *job, const nz_plain *x)
{
    int axes = job->type->sparse_rank;
    nz_plain slices = *x;
    slices.width = nz_product(x->type.rank - axes, x->shape + axes);
    slices.nnz = x->width > 0 ? x->width / slices.width : 0;
    int64_t count = 0;
    for (int64_t slice = 0; slice < slices.nnz; slice++)
        count += !nz_plain_entry_is_zero(&slices, slice);
    nz_plain *y = nz_plain_result(job, count);
    for (int64_t slice = 0, entry = 0; y && slice < slices.nnz; slice++) {
        if (nz_plain_entry_is_zero(&slices, slice))
            continue;
        nz_plain_set_coords(y, entry, nz_plain_place(x, slice * y->width).at);
        nz_plain_copy(y, entry++ * y->width, x, slice * y->width, y->width);
    }
    return y;
}

void nz_reference_to_sparse_coo(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    nz_layout from = in[0]->type.layout;
    *out = from == job->type->layout ? in[0]
           : from == NZ_DENSE        ? slices_not_zero(job, in[0])
                                     : as_result(job, nz_plain_sorted(job, in[0]));
}

void nz_reference_to_sparse_csr(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    nz_reference_to_sparse_coo(job, in, out);
}

void nz_reference_nonzero(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    const nz_plain *x = nz_plain_sorted(job, in[0]);
    if (!x)
        return;
    int64_t shape[] = {0, x->type.rank};
    for (int64_t i = 0; i < nz_plain_count(x); i++)
        shape[0] += nz_plain_get(x, i) != 0;
    nz_plain *y = nz_plain_dense(job, NZ_INT64, 2, shape);
    for (int64_t i = 0, found = 0; y && i < nz_plain_count(x); i++)
        if (nz_plain_get(x, i) != 0)
            memcpy((int64_t *)y->values + shape[1] * found++, nz_plain_place(x, i).at,
                   shape[1] * sizeof(int64_t));
    *out = y;
}

void nz_reference_reshape(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    const nz_plain *x = nz_plain_sorted(job, in[0]);
    nz_plain *y = x ? nz_plain_result(job, x->nnz) : NULL;
    if (!y)
        return;
    nz_plain_copy(y, 0, x, 0, nz_plain_count(x));
    for (int64_t entry = 0; entry < x->nnz; entry++) {
        int64_t position = 0;
        for (int axis = 0; axis < x->type.sparse_rank; axis++)
            position = position * x->shape[axis] + nz_plain_coords(x, entry)[axis];
        for (int axis = y->type.sparse_rank - 1; axis >= 0; position /= y->shape[axis--])
            nz_plain_coords(y, entry)[axis] = position % y->shape[axis];
    }
    *out = y;
}

void nz_reference_transpose(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    const nz_attr *given = job->attrs;
    int rank = in[0]->type.rank, perm[NZ_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        perm[axis] = given->count > 0 ? nz_axis_from(given->ints[axis], rank) : rank - 1 - axis;
    *out = nz_plain_moved(job, in[0], perm, (int64_t[NZ_MAX_RANK]){0}, nz_result_shape(job));
}

static int64_t bound_on(int64_t size, int64_t bound)
{
    return nz_min(nz_max(bound < 0 ? bound + size : bound, 0), size);
}

void nz_reference_slice(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    enum { AXES, STARTS, ENDS };
    const nz_plain *x = in[0];
    int perm[NZ_MAX_RANK];
    int64_t first[NZ_MAX_RANK] = {0}, shape[NZ_MAX_RANK];
    for (int axis = 0; axis < x->type.rank; axis++) {
        perm[axis] = axis;
        shape[axis] = x->shape[axis];
    }
    for (int i = 0; i < job->attrs[AXES].count; i++) {
        int axis = nz_axis_from(job->attrs[AXES].ints[i], x->type.rank);
        first[axis] = bound_on(x->shape[axis], job->attrs[STARTS].ints[i]);
        shape[axis] = nz_max(bound_on(x->shape[axis], job->attrs[ENDS].ints[i]) - first[axis], 0);
    }
    *out = as_result(job, nz_plain_moved(job, x, perm, first, shape));
}
