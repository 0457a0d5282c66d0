#include "ops/entries.h"
#include "ops/fusion/loop.h"
#include "ops/structure/pieces.h"

#include <string.h>

enum { AXES, STARTS, ENDS, DECREASE_AXIS };

static int64_t clamped(int64_t bound, int64_t size)
{
    return bound < 0 ? nz_max(bound + size, 0) : nz_min(bound, size);
}

static nz_box box_of(nz_job *job)
{
    const nz_tensor *x = job->in[0];
    nz_box box = {{0}};
    bool seen[NZ_MAX_RANK] = {false};
    memcpy(box.shape, x->shape, sizeof box.shape);
    for (int i = 0; i < job->attrs[AXES].count; i++) {
        int axis = nz_job_axis(job, x, job->attrs[AXES].ints[i]);
        if (axis < 0)
            break;
        if (seen[axis])
            nz_job_refuse(job, "axis %d is listed twice", axis);
        seen[axis] = true;
        box.first[axis] = clamped(job->attrs[STARTS].ints[i], x->shape[axis]);
        box.shape[axis] =
            nz_max(clamped(job->attrs[ENDS].ints[i], x->shape[axis]) - box.first[axis], 0);
    }
    return box;
}

static const nz_tensor *cut_dense(nz_job *job, const nz_tensor *x, const int64_t *first,
                                  const int64_t *shape)
{
    if (!x || memcmp(shape, x->shape, x->rank * sizeof *shape) == 0)
        return x;
    if (nz_product(x->rank, shape) == 0)
        return job->loop ? NULL : nz_job_dense(job, x->dtype, x->rank, shape);
    int64_t start = 0, size = nz_dtype_size(x->dtype);
    for (int axis = 0; axis < x->rank; axis++)
        start += first[axis] * x->strides[axis];
    if (job->loop)
        return nz_loop_view(job, x, start, shape, x->strides);
    nz_tensor *out = nz_job_dense(job, x->dtype, x->rank, shape);
    if (!out)
        return NULL;
    NZ_LAUNCH(job, copy, nz_data(out), (char *)nz_data(x) + start * size,
              nz_walk_of(x->rank, shape, out->strides, x->strides), (int)size);
    return out;
}

static const nz_tensor *slice_dense(nz_job *job)
{
    const nz_attr *dropped = &job->attrs[DECREASE_AXIS];
    nz_box box = box_of(job);
    const nz_tensor *out = cut_dense(job, job->in[0], box.first, box.shape);
    for (int i = 0; out && i < dropped->count; i++) {
        int axis = nz_job_axis(job, out, dropped->ints[i]);
        if (axis < 0 || box.shape[axis] != 1)
            return nz_job_refuse(job,
                                 "decrease_axis must name axes of size 1, once each, in shape %s",
                                 NZ_SHAPE_OF(out));
        box.shape[axis] = -1;
    }
    int rank = 0;
    for (int axis = 0; axis < job->in[0]->rank; axis++)
        if (box.shape[axis] >= 0)
            box.shape[rank++] = box.shape[axis];
    return out ? nz_values_as(job, out, rank, box.shape) : NULL;
}

static const nz_tensor *slice_csr(nz_job *job)
{
    nz_box box = box_of(job), batched = {{0}, {1}};
    const nz_tensor *x = nz_sorted_as(job, job->in[0], NZ_CSR);
    if (!x)
        return NULL;
    memcpy(batched.first + 3 - x->rank, box.first, x->rank * sizeof(int64_t));
    memcpy(batched.shape + 3 - x->rank, box.shape, x->rank * sizeof(int64_t));
    nz_entry_runs rows = nz_new_runs(job, batched.shape[0] * batched.shape[1]);
    NZ_LAUNCH(job, slice_rows, rows.begins, rows.offsets, x->pattern->offsets->data,
              nz_pattern_coords(x->pattern), x->shape[x->rank - 2], batched);
    return nz_rows_from_runs(job, x, box.shape, rows, -batched.first[2]);
}

static const nz_tensor *entries_inside(nz_job *job, const nz_tensor *x, const nz_box *box)
{
    nz_coords coords = nz_pattern_coords(x->pattern);
    if (memcmp(box->shape, coords.shape, coords.rank * sizeof(int64_t)) == 0)
        return x;
    uint8_t *marks = nz_job_scratch(job, coords.count, 1);
    NZ_LAUNCH(job, mark_inside, marks, coords, *box);
    int64_t nnz;
    const int64_t *kept = nz_buffer_data(nz_marked_positions(job, marks, coords.count, &nnz));
    const nz_tensor *out = nz_new_entries(job, x, x->pattern->index_dtype, box->shape, nnz);
    if (!out)
        return NULL;
    nz_coords moved = nz_pattern_coords(out->pattern);
    NZ_LAUNCH(job, gather_coords, moved, coords, kept);
    for (int axis = 0; axis < coords.rank; axis++) {
        nz_coords one = nz_axis_of(moved, axis);
        if (box->first[axis] > 0)
            NZ_LAUNCH(job, move_runs, one, one, .runs.total = nnz, .shift = {-box->first[axis]});
    }
    NZ_LAUNCH(job, gather_rows, nz_data(out), nz_data(x), kept, nnz, nz_entry_bytes(x));
    out->pattern->sorted = x->pattern->sorted;
    return out;
}

static const nz_tensor *slice_coo(nz_job *job)
{
    nz_box box = box_of(job);
    const nz_tensor *x = nz_sorted_as(job, entries_inside(job, job->in[0], &box), NZ_COO);
    if (!x)
        return NULL;
    int entry_axis = x->pattern->rank - 1;
    box.first[entry_axis] = 0;
    box.shape[entry_axis] = x->pattern->nnz;
    return nz_from_parts(
        job, x->pattern,
        cut_dense(job, nz_values_of(job, x), box.first + entry_axis, box.shape + entry_axis));
}

static nz_status infer(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    if (attrs[STARTS].count != attrs[AXES].count || attrs[ENDS].count != attrs[AXES].count)
        return NZ_FAIL(NZ_INVALID, "axes, starts and ends have %d, %d and %d entries",
                       attrs[AXES].count, attrs[STARTS].count, attrs[ENDS].count);
    if (attrs[DECREASE_AXIS].count > (in->layout == NZ_DENSE ? in->rank : 0))
        return NZ_FAIL(NZ_INVALID, "decrease_axis can drop only the axes of a dense tensor");
    out->rank -= attrs[DECREASE_AXIS].count;
    out->pattern = 0;
    return NZ_OK;
}

const nz_op nz_op_slice = {
    .name = "slice",
    .summary =
        "Keeps starts[i] up to ends[i] on each axes[i]. As in Python, a negative bound counts "
        "from the end, and one outside the axis stops at its edge. decrease_axis then drops axes "
        "of size 1 from a dense result.",
    .inputs = {{"x"}},
    .attrs = {{{"axes", NZ_ATTR_INTS}, .required = true},
              {{"starts", NZ_ATTR_INTS}, .required = true},
              {{"ends", NZ_ATTR_INTS}, .required = true},
              {{"decrease_axis", NZ_ATTR_INTS}}},
    .dtypes = NZ_ALL_DTYPES,
    .variants = {{"D", NZ_DENSE, slice_dense}, {"C", NZ_COO, slice_coo}, {"R", NZ_CSR, slice_csr}},
    .infer = infer,
    .fusion = NZ_FUSES_INJECTIVE,
};

nz_status nz_slice(nz_context *ctx, const nz_tensor *x, int count, const int64_t *axes,
                   const int64_t *starts, const int64_t *ends, nz_tensor **out)
{
    nz_attr attrs[] = {nz_ints_attr("axes", count, axes), nz_ints_attr("starts", count, starts),
                       nz_ints_attr("ends", count, ends)};
    return nz_call_eagerly(ctx, &nz_op_slice, &x, 1, attrs, NZ_COUNT_OF(attrs), out);
}
