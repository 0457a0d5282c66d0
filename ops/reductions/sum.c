/* A sparse sum takes the dense axes first. Entries that are grouped already are then summed where
 * they lie. Others are added into a dense array if that is not much larger than they are, and are
 * sorted if it is. */
#include "ops/reductions/axes.h"
#include "ops/reductions/groups.h"

enum { DTYPE = NZ_AXIS_ATTR + 1, KEEPDIM };

enum {
    MOST_CELLS_PER_ENTRY = 4,
    /* A part of the entries gets a dense array of its own if it has this much to add into it. */
    PART_ENTRIES_PER_CELL = 3,
    PART_ELEMENTS = 4096
};

/* Rows of values: one for each entry of a pattern. */
typedef struct entry_values {
    const nz_pattern *pattern;
    const nz_buffer *buffer;
    nz_dtype dtype;
    int64_t width;
} entry_values;

/* The summed axes that go. The first of them stays in a COO that would have no sparse axis, and
 * the last ones in a CSR that would have fewer than two. */
static unsigned dropped_axes(const nz_type *x, const nz_attr *attrs)
{
    unsigned axes = attrs[KEEPDIM].ints[0] ? 0 : nz_axes_named(&attrs[NZ_AXIS_ATTR], x->rank);
    unsigned sparse = nz_first_axes(x->sparse_rank);
    if (x->layout == NZ_CSR)
        return x->rank > 2 ? axes & -axes : 0;
    return x->layout == NZ_COO && (axes & sparse) == sparse ? axes & ~1U : axes;
}

static const nz_tensor *addends(nz_job *job)
{
    const nz_tensor *x = job->in[0];
    if (*job->attrs[DTYPE].text)
        x = nz_job_cast(job, x, job->type->dtype);
    return nz_job_cast(job, x, nz_reducing_dtype(job->type->dtype));
}

static const nz_tensor *sum_dense(nz_job *job)
{
    const nz_tensor *x = addends(job);
    return x ? nz_reduce_dense(job, (nz_reducer){x->dtype, NZ_REDUCE_SUM}, x) : NULL;
}

static entry_values sum_within_entries(nz_job *job, const nz_tensor *x, unsigned axes)
{
    int first = x->pattern->rank - 1, rank = x->rank - first;
    int64_t shape[NZ_MAX_RANK] = {x->pattern->nnz}, left[NZ_MAX_RANK];
    for (int axis = 1; axis < rank; axis++)
        shape[axis] = x->shape[first + axis];
    axes = axes >> first & ~1U;
    nz_reduced_shape(rank, shape, axes, 0, left);
    nz_reducer sum = {x->dtype, NZ_REDUCE_SUM};
    return (entry_values){x->pattern,
                          axes ? nz_reduce_axes(job, sum, x->buffer, rank, shape, axes) : x->buffer,
                          x->dtype, nz_product(rank - 1, left + 1)};
}

static entry_values sum_runs(nz_job *job, entry_values x, unsigned summed, unsigned dropped)
{
    const nz_arrangement *plan = nz_plan_runs(job, x.pattern, summed, dropped);
    if (!plan)
        return x;
    if (plan->order)
        x.buffer = nz_gather_rows(job, x.buffer->data, nz_times(x.width, nz_dtype_size(x.dtype)),
                                  plan->order->data, x.pattern->nnz);
    nz_segments runs = {plan->pattern->nnz, x.pattern->nnz, x.width, nz_buffer_data(plan->starts)};
    x.buffer = nz_reduce_segments(job, (nz_reducer){x.dtype, NZ_REDUCE_SUM}, x.buffer, runs);
    x.pattern = plan->pattern;
    return x;
}

/* A power of two, so that threads get equal shares. */
static int64_t count_parts(int64_t entries, int64_t cells, int64_t width)
{
    int64_t most = entries / (PART_ENTRIES_PER_CELL * cells + PART_ELEMENTS / width);
    return INT64_C(1) << (nz_index_bits(nz_max(most, 1) + 1) - 1);
}

/* The sums come out in double precision. */
static entry_values sum_cells(nz_job *job, entry_values x, unsigned summed, unsigned dropped)
{
    nz_coords kept = nz_kept_coords(job, x.pattern, summed);
    const nz_arrangement *plan = nz_plan_cells(job, x.pattern, summed, dropped, kept);
    if (!plan)
        return x;
    nz_dtype part = nz_part_dtype(x.dtype);
    int64_t cells = nz_product(kept.rank, kept.shape);
    int64_t parts = count_parts(kept.count, cells, x.width);
    x.dtype = part != x.dtype ? NZ_COMPLEX128 : part == NZ_FLOAT32 ? NZ_FLOAT64 : part;
    int64_t row_bytes = x.width * nz_dtype_size(x.dtype);
    const nz_buffer *sums = nz_job_buffer(job, parts * cells, row_bytes);
    nz_sum_cells_args args = {nz_buffer_data(sums), x.buffer->data, kept, parts, row_bytes / 8};
    nz_job_launch(job, job->stream->device->kernels->sum_cells[part], &args, sizeof args);
    if (parts > 1)
        sums = nz_reduce_segments(job, (nz_reducer){x.dtype, NZ_REDUCE_SUM}, sums,
                                  (nz_segments){1, parts, cells * x.width});
    if (plan->pattern->nnz < cells)
        sums = nz_gather_rows(job, nz_buffer_data(sums), row_bytes, plan->order->data,
                              plan->pattern->nnz);
    return (entry_values){plan->pattern, sums, x.dtype, x.width};
}

static entry_values sum_entries(nz_job *job, entry_values x, unsigned summed, unsigned dropped)
{
    int64_t kept[NZ_MAX_RANK];
    int rank = nz_reduced_shape(x.pattern->rank, x.pattern->shape, summed, summed, kept);
    int64_t elements = nz_times(nz_product(rank, kept), x.width);
    bool compact = elements > 0 && elements <= MOST_CELLS_PER_ENTRY * x.pattern->nnz;
    if (compact && !nz_is_grouped(x.pattern, summed))
        return sum_cells(job, x, summed, dropped);
    return sum_runs(job, x, summed, dropped);
}

static const nz_tensor *sum_sparse(nz_job *job)
{
    const nz_tensor *x = addends(job);
    if (!x)
        return NULL;
    nz_type type = nz_type_of(x);
    unsigned axes = nz_axes_named(&job->attrs[NZ_AXIS_ATTR], x->rank);
    unsigned dropped = dropped_axes(&type, job->attrs), sparse = nz_first_axes(type.sparse_rank);
    entry_values sums = sum_within_entries(job, x, axes);
    if (sums.buffer && (axes & sparse))
        sums = sum_entries(job, sums, axes & sparse, dropped & sparse);
    int64_t shape[NZ_MAX_RANK];
    int rank = nz_reduced_shape(x->rank, x->shape, axes, dropped, shape);
    return nz_job_tensor(job, sums.dtype, rank, shape, sums.buffer, sums.pattern);
}

static nz_status infer(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    nz_status status = nz_check_axes(&attrs[NZ_AXIS_ATTR], in->rank);
    if (status != NZ_OK)
        return status;
    unsigned dropped = dropped_axes(in, attrs), sparse = nz_first_axes(in->sparse_rank);
    out->rank -= __builtin_popcount(dropped);
    out->sparse_rank -= __builtin_popcount(dropped & sparse);
    if (nz_axes_named(&attrs[NZ_AXIS_ATTR], in->rank) & sparse)
        out->pattern = 0;
    if (!*attrs[DTYPE].text && !nz_dtype_in(in->dtype, NZ_INEXACT_DTYPES))
        out->dtype = nz_dtype_kind(in->dtype) == 'u' ? NZ_UINT64 : NZ_INT64;
    return NZ_OK;
}

const nz_op nz_op_sum = {
    .name = "sum",
    .summary =
        "Sums over the axes, or over all if none is given. x is first cast to dtype; without "
        "one, bools and integers give int64, or uint64 if unsigned. A sparse result has an "
        "entry wherever one was summed, and is sorted unless only dense axes were. Without "
        "keepdim the summed axes go, but a COO keeps one sparse axis and a CSR two axes.",
    .inputs = {{"x"}},
    .attrs = {{{"axis", NZ_ATTR_INTS}, .fixed = true},
              NZ_DTYPE_ATTR("", NZ_ALL_DTYPES),
              {{"keepdim", NZ_ATTR_BOOL}, .fixed = true}},
    .dtypes = NZ_ALL_DTYPES,
    .variants = {{"D", NZ_DENSE, sum_dense}, {"C", NZ_COO, sum_sparse}, {"R", NZ_CSR, sum_sparse}},
    .infer = infer,
};

nz_status nz_sum(nz_context *ctx, const nz_tensor *x, int axis_count, const int64_t *axes,
                 nz_dtype dtype, bool keepdim, nz_tensor **out)
{
    nz_attr attrs[] = {nz_ints_attr("axis", axis_count, axes),
                       nz_dtype_attr("dtype", dtype),
                       {"keepdim", NZ_ATTR_BOOL, .ints = {keepdim}}};
    return nz_call_eagerly(ctx, &nz_op_sum, &x, 1, attrs, NZ_COUNT_OF(attrs), out);
}
