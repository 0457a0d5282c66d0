#include "ops/reductions/axes.h"
#include "ops/fusion/loop.h"

#include <float.h>
#include <math.h>
#include <string.h>

static int named_count(const nz_attr *axis)
{
    return axis->kind == NZ_ATTR_INTS ? axis->count : 1;
}

nz_status nz_check_axes(const nz_attr *axis, int rank)
{
    unsigned seen = 0;
    for (int i = 0; i < named_count(axis); i++) {
        int found = nz_axis_from(axis->ints[i], rank);
        if (found < 0)
            return NZ_FAIL(NZ_INVALID, "axis %" PRId64 " is out of range for %d axes",
                           axis->ints[i], rank);
        if (nz_has_axis(seen, found))
            return NZ_FAIL(NZ_INVALID, "axis %d is given twice", found);
        seen |= 1U << found;
    }
    return NZ_OK;
}

unsigned nz_axes_named(const nz_attr *axis, int rank)
{
    unsigned axes = 0;
    for (int i = 0; i < named_count(axis); i++)
        axes |= 1U << nz_axis_from(axis->ints[i], rank);
    return axes ? axes : nz_first_axes(rank);
}

int64_t nz_product_of_axes(int rank, const int64_t *shape, unsigned axes)
{
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count = nz_times(count, nz_has_axis(axes, axis) ? shape[axis] : 1);
    return count;
}

int nz_reduced_shape(int rank, const int64_t *shape, unsigned reduced, unsigned dropped,
                     int64_t *out)
{
    int left = 0;
    for (int axis = 0; axis < rank; axis++)
        if (!nz_has_axis(dropped, axis))
            out[left++] = nz_has_axis(reduced, axis) ? 1 : shape[axis];
    return left;
}

nz_dtype nz_reducing_dtype(nz_dtype dtype)
{
    return nz_dtype_kind(dtype) == 'c' ? dtype : nz_working_dtype(dtype);
}

nz_dtype nz_quickest_dtype(nz_dtype dtype, int64_t terms)
{
    int bits = (dtype == NZ_BOOL ? 1 : 8 * nz_dtype_size(dtype)) + nz_index_bits(terms);
    if (nz_dtype_in(dtype, NZ_INEXACT_DTYPES) || bits > DBL_MANT_DIG)
        return nz_reducing_dtype(dtype);
    return bits > FLT_MANT_DIG ? NZ_FLOAT64 : NZ_FLOAT32;
}

nz_dtype nz_part_dtype(nz_dtype dtype)
{
    return dtype == NZ_COMPLEX64 ? NZ_FLOAT32 : dtype == NZ_COMPLEX128 ? NZ_FLOAT64 : dtype;
}

static const nz_buffer *reduce_and_divide(nz_job *job, nz_reducer reducer, const nz_buffer *values,
                                          nz_segments segments, int64_t divisor)
{
    nz_dtype part = nz_part_dtype(reducer.dtype);
    int size = nz_dtype_size(part);
    segments.width = nz_times(segments.width, nz_dtype_size(reducer.dtype) / size);
    int64_t partials = nz_partial_count(segments);
    nz_buffer *out = nz_job_buffer(job, nz_times(segments.count, segments.width), size);
    nz_reduce_segments_args args = {nz_buffer_data(out),
                                    nz_buffer_data(values),
                                    partials ? nz_job_scratch(job, partials, size) : NULL,
                                    segments,
                                    reducer.how,
                                    divisor,
                                    reducer.convert};
    nz_job_launch(job, job->stream->device->kernels->reduce_segments[part], &args, sizeof args);
    return out;
}

const nz_buffer *nz_reduce_segments(nz_job *job, nz_reducer reducer, const nz_buffer *values,
                                    nz_segments segments)
{
    return reduce_and_divide(job, reducer, values, segments, 0);
}

static const nz_buffer *reduce_nothing(nz_job *job, nz_reducer reducer, int64_t results)
{
    nz_dtype part = nz_part_dtype(reducer.dtype);
    int size = nz_dtype_size(part);
    nz_buffer *out = nz_job_buffer(job, results, nz_dtype_size(reducer.dtype));
    nz_fill_args args = {nz_buffer_data(out),
                         nz_times(results, nz_dtype_size(reducer.dtype) / size), size};
    if (reducer.mean && part == NZ_FLOAT32)
        memcpy(args.item.bytes, &(float){NAN}, sizeof(float));
    else if (reducer.mean)
        args.item.real = NAN;
    nz_job_launch(job, job->stream->device->kernels->fill, &args, sizeof args);
    return out;
}

/* Makes one axis of each run of axes that are all reduced or all kept. Gives the new rank. */
static int merge_axes(int rank, const int64_t *shape, unsigned *axes, int64_t *merged)
{
    unsigned before = *axes;
    int last = 0;
    merged[0] = 1;
    *axes = 1;
    for (int axis = 0; axis < rank; axis++) {
        unsigned reduced = nz_has_axis(before, axis);
        if (shape[axis] > 1 && reduced != nz_has_axis(*axes, last)) {
            merged[++last] = 1;
            *axes |= reduced << last;
        }
        merged[last] *= shape[axis];
    }
    return last + 1;
}

/* The longest axis goes first, which leaves the least for the others. */
const nz_buffer *nz_reduce_axes(nz_job *job, nz_reducer reducer, const nz_buffer *values, int rank,
                                const int64_t *shape, unsigned axes)
{
    if (nz_product(rank, shape) == 0)
        return reduce_nothing(job, reducer, nz_product_of_axes(rank, shape, ~axes));
    int64_t merged[NZ_MAX_RANK + 1], count = nz_product_of_axes(rank, shape, axes);
    rank = merge_axes(rank, shape, &axes, merged);
    for (bool done = false; !done;) {
        int longest = 0;
        for (int axis = 1; axis < rank; axis++)
            if (nz_has_axis(axes, axis) && merged[axis] > merged[longest])
                longest = axis;
        nz_segments segments = nz_segments_along(rank, merged, longest);
        merged[longest] = 1;
        done = nz_product_of_axes(rank, merged, axes) == 1;
        values =
            reduce_and_divide(job, reducer, values, segments, done && reducer.mean ? count : 0);
        reducer.convert = NZ_ANY_DTYPE;
    }
    return values;
}

const nz_tensor *nz_reduce_in_loop(nz_job *job, const nz_tensor *x, nz_reduction how, unsigned axes,
                                   const nz_tensor *like)
{
    if (!x || !nz_loop_fits(job, x) || nz_dtype_kind(x->dtype) == 'c')
        return NULL;
    nz_tensor values = nz_values_form(x);
    int64_t merged[NZ_MAX_RANK + 1] = {0};
    int rank = merge_axes(values.rank, values.shape, &axes, merged);
    if (merged[0] == 1)
        axes &= ~1U;
    if (__builtin_popcount(axes) != 1)
        return NULL;
    return nz_loop_reduce(job, x, how, nz_segments_along(rank, merged, __builtin_ctz(axes)), like);
}

const nz_tensor *nz_reduce_dense(nz_job *job, const nz_tensor *x, nz_reduction how, bool mean)
{
    unsigned axes = nz_axes_named(&job->attrs[NZ_AXIS_ATTR], x->rank);
    int64_t terms = how == NZ_REDUCE_SUM ? nz_product_of_axes(x->rank, x->shape, axes) : 1;
    nz_dtype dtype = nz_quickest_dtype(x->dtype, terms);
    int64_t shape[NZ_MAX_RANK];
    int rank =
        nz_reduced_shape(x->rank, x->shape, axes, job->type->rank < x->rank ? axes : 0, shape);
    if (job->loop) {
        nz_tensor like = nz_form_of(rank, shape, NULL);
        x = nz_reduce_in_loop(job, nz_loop_cast(job, x, dtype), how, axes, &like);
        return mean ? nz_loop_map(job, NZ_FN_DIVIDE_SCALAR, (nz_parameters){{(double)terms}}, &x, x)
                    : x;
    }
    nz_reducer reducer = {dtype, how, mean, dtype == x->dtype ? NZ_ANY_DTYPE : x->dtype};
    const nz_buffer *values = nz_reduce_axes(job, reducer, x->buffer, x->rank, x->shape, axes);
    return nz_job_tensor(job, dtype, rank, shape, values, NULL);
}
