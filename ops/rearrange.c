#include "ops/rearrange.h"

#include "ops/entries.h"

#include <string.h>

static nz_form sorted_form(const nz_pattern *pattern)
{
    nz_form form = {.layout = pattern->layout, .index_dtype = pattern->index_dtype};
    for (int axis = 0; axis < pattern->rank; axis++)
        form.perm[axis] = axis;
    return form;
}

nz_form nz_sorted_form(const nz_tensor *x)
{
    return sorted_form(x->pattern);
}

/* A stable sort of sorted entries can leave out the trailing axes that are still in order. */
static int axes_to_sort(const nz_form *form, int rank)
{
    int count = rank - 1;
    while (count > 0 && form->perm[count - 1] < form->perm[count])
        count--;
    return count;
}

static nz_pattern *in_same_order(nz_job *job, const nz_pattern *from, const nz_form *form)
{
    nz_pattern *to =
        nz_job_pattern(job, form->layout, form->index_dtype, from->rank, from->shape, from->nnz);
    if (!to)
        return NULL;
    nz_coords stored = nz_pattern_coords(to);
    if (to->layout != from->layout) {
        nz_coords rows = stored;
        stored = nz_axis_of(stored, stored.rank - 1);
        rows.rank--;
        NZ_LAUNCH(job, expand_rows, rows, from->offsets->data);
    } else if (from->offsets) {
        nz_release(to->offsets);
        to->offsets = nz_retain(from->offsets);
    }
    NZ_LAUNCH(job, gather_coords, stored, nz_pattern_coords(from), NULL);
    to->sorted = from->sorted;
    return to;
}

static nz_pattern *sorted_pattern(nz_job *job, const nz_pattern *from, const nz_form *form,
                                  nz_buffer **order)
{
    nz_coords source = nz_entry_coords(job, from), coords = source;
    for (int axis = 0; axis < from->rank; axis++) {
        coords.shape[axis] = source.shape[form->perm[axis]];
        coords.axes[axis] = source.axes[form->perm[axis]];
    }
    nz_coords sort_by = coords;
    int moved = axes_to_sort(form, from->rank);
    if (from->sorted)
        sort_by.rank = moved;
    *order = moved > 0 ? nz_sort(job, sort_by) : nz_sorted_order(job, from);
    if (form->rank > 0) {
        nz_coords reshaped =
            nz_scratch_coords(job, NZ_INT64, (int)form->rank, form->shape, from->nnz);
        NZ_LAUNCH(job, reshape_coords, reshaped, coords);
        coords = reshaped;
    }
    return nz_pattern_from(job, form->layout, form->index_dtype, coords, nz_buffer_data(*order),
                           from->nnz);
}

static const nz_arrangement *plan_for(nz_job *job, const nz_pattern *from, nz_form form)
{
    /* Forms that come to the same thing share a plan. */
    form.keep_order |= from->sorted && form.rank == 0 && axes_to_sort(&form, from->rank) == 0 &&
                       (form.layout == NZ_COO || from->layout == NZ_CSR);
    nz_plan_key key = {"form", &form, sizeof form};
    const nz_arrangement *plan = nz_job_find(job, nz_plans_of(from), key);
    if (plan)
        return plan;
    nz_buffer *order = NULL;
    nz_pattern *to = form.keep_order ? in_same_order(job, from, &form)
                                     : sorted_pattern(job, from, &form, &order);
    return nz_keep_arrangement(job, from, key, to, order, NULL);
}

static bool has_form(const nz_pattern *pattern, const nz_form *form)
{
    return form->layout == pattern->layout && form->index_dtype == pattern->index_dtype &&
           form->rank == 0 && axes_to_sort(form, pattern->rank) == 0 &&
           (pattern->sorted || form->keep_order);
}

const nz_tensor *nz_rearrange(nz_job *job, const nz_tensor *x, const nz_form *form)
{
    if (has_form(x->pattern, form))
        return x;
    const nz_arrangement *plan = plan_for(job, x->pattern, *form);
    if (!plan)
        return NULL;
    int sparse_rank = plan->pattern->rank, dense_rank = x->rank - x->pattern->rank;
    int64_t shape[NZ_MAX_RANK];
    memcpy(shape, plan->pattern->shape, sparse_rank * sizeof *shape);
    memcpy(shape + sparse_rank, x->shape + x->pattern->rank, dense_rank * sizeof *shape);
    const nz_buffer *values = nz_arrange_values(job, plan, x->buffer, x->dtype, nz_entry_width(x));
    return nz_job_tensor(job, x->dtype, sparse_rank + dense_rank, shape, values, plan->pattern);
}

const nz_pattern *nz_pattern_as_coo(nz_job *job, const nz_pattern *pattern)
{
    if (pattern->layout == NZ_COO)
        return pattern;
    nz_form form = sorted_form(pattern);
    form.layout = NZ_COO;
    form.keep_order = true;
    const nz_arrangement *plan = plan_for(job, pattern, form);
    return plan ? plan->pattern : NULL;
}

nz_rows nz_rows_of(nz_job *job, const nz_pattern *pattern, bool transposed, bool sorted)
{
    nz_form form = {NZ_CSR, NZ_INT32,
                    pattern->layout == NZ_CSR && !transposed && (pattern->sorted || !sorted)};
    for (int axis = 0, last = pattern->rank - 1; axis <= last; axis++)
        form.perm[axis] = transposed && axis >= last - 1 ? 2 * last - 1 - axis : axis;
    if (has_form(pattern, &form))
        return (nz_rows){pattern};
    const nz_arrangement *plan = plan_for(job, pattern, form);
    return plan ? (nz_rows){plan->pattern, nz_buffer_data(plan->order)} : (nz_rows){0};
}
