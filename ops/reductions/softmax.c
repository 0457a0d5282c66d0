/* On a sparse axis, entries that are not grouped already are gathered into runs and put back. */
#include "ops/rearrange.h"
#include "ops/reductions/axes.h"
#include "ops/reductions/groups.h"

/* A pattern may be taken as CSR rows if it has no more than this many for each entry. */
enum { MOST_ROWS_PER_ENTRY = 4 };

static const nz_buffer *normalize(nz_job *job, const nz_buffer *values, nz_segments segments,
                                  bool log)
{
    int size = nz_dtype_size(job->dtype);
    int64_t partials = nz_partial_count(segments);
    nz_buffer *out = nz_job_buffer(job, nz_times(segments.rows, segments.width), size);
    void *peaks = partials ? nz_job_scratch(job, partials, size) : NULL;
    void *totals = partials ? nz_job_scratch(job, partials, size) : NULL;
    NZ_LAUNCH_TYPED(job, softmax_segments, nz_buffer_data(out), nz_buffer_data(values), peaks,
                    totals, segments, log);
    return out;
}

/* Whether nz_rows_of, whose plans the products use too, can group the entries along an axis. */
static bool suits_rows(const nz_pattern *pattern, int axis)
{
    int64_t rows = 1;
    for (int other = 0; other < pattern->rank; other++) {
        if (pattern->shape[other] > INT32_MAX)
            return false;
        rows = nz_times(rows, other == axis ? 1 : pattern->shape[other]);
    }
    return pattern->rank >= 2 && axis >= pattern->rank - 2 &&
           rows <= MOST_ROWS_PER_ENTRY * pattern->nnz && !nz_is_grouped(pattern, 1U << axis);
}

/* Fills in the count and starts of the runs along an axis. Gives the entries' order, if any. */
static const int64_t *find_runs(nz_job *job, const nz_pattern *pattern, int axis, nz_segments *runs)
{
    bool last = axis == pattern->rank - 1;
    nz_rows rows = {pattern, NULL};
    if (suits_rows(pattern, axis)) {
        rows = nz_rows_of(job, pattern, !last, false);
    } else if (pattern->layout != NZ_CSR || !last) {
        const nz_arrangement *plan = nz_plan_runs(job, pattern, 1U << axis, 0);
        runs->count = plan ? plan->pattern->nnz : 0;
        runs->starts = plan ? nz_buffer_data(plan->starts) : NULL;
        return plan ? nz_buffer_data(plan->order) : NULL;
    }
    runs->count = rows.pattern ? nz_pattern_rows(rows.pattern) : 0;
    runs->starts = rows.pattern ? rows.pattern->offsets->data : NULL;
    return rows.order;
}

/* Gathering by the inverse is faster than scattering, where threads would share cache lines. */
static const int64_t *inverse_of(nz_job *job, const nz_pattern *pattern, int axis,
                                 const int64_t *order)
{
    nz_plan_key key = {"places in runs", &axis, sizeof axis};
    nz_buffer *inverse = nz_job_find(job, nz_plans_of(pattern), key);
    if (!inverse) {
        inverse = nz_job_buffer(job, pattern->nnz, sizeof *order);
        NZ_LAUNCH(job, invert_order, nz_buffer_data(inverse), order, pattern->nnz);
        if (job->status == NZ_OK)
            nz_cache_keep(nz_plans_of(pattern), key, inverse);
    }
    return nz_buffer_data(inverse);
}

static const nz_buffer *along_sparse_axis(nz_job *job, const nz_tensor *x, int axis, bool log)
{
    nz_segments runs = {.rows = x->pattern->nnz, .width = nz_entry_width(x)};
    const int64_t *order = find_runs(job, x->pattern, axis, &runs);
    if (!order)
        return normalize(job, x->buffer, runs, log);
    int64_t row_bytes = runs.width * nz_dtype_size(x->dtype);
    const nz_buffer *grouped = nz_gather_rows(job, nz_data(x), row_bytes, order, runs.rows);
    return nz_gather_rows(job, nz_buffer_data(normalize(job, grouped, runs, log)), row_bytes,
                          inverse_of(job, x->pattern, axis, order), runs.rows);
}

static const nz_buffer *along_dense_axis(nz_job *job, const nz_tensor *x, int axis, bool log)
{
    int sparse_rank = nz_tensor_sparse_rank(x);
    nz_segments segments =
        nz_segments_along(x->rank - sparse_rank, x->shape + sparse_rank, axis - sparse_rank);
    int64_t entries = sparse_rank ? x->pattern->nnz : 1;
    segments.count *= entries;
    segments.rows *= entries;
    return normalize(job, x->buffer, segments, log);
}

static const nz_tensor *run(nz_job *job, bool log)
{
    const nz_tensor *x = job->in[0];
    int axis = nz_axis_from(job->attrs[NZ_AXIS_ATTR].ints[0], x->rank);
    if (nz_stored_count(x) == 0)
        return x;
    const nz_buffer *values = axis < nz_tensor_sparse_rank(x) ? along_sparse_axis(job, x, axis, log)
                                                              : along_dense_axis(job, x, axis, log);
    return nz_job_tensor(job, x->dtype, x->rank, x->shape, values,
                         x->layout == NZ_DENSE ? NULL : x->pattern);
}

static const nz_tensor *softmax(nz_job *job)
{
    return run(job, false);
}

static const nz_tensor *log_softmax(nz_job *job)
{
    return run(job, true);
}

static nz_status infer(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    (void)out;
    return nz_check_axes(&attrs[NZ_AXIS_ATTR], in->rank);
}

const nz_op nz_op_softmax = {
    .name = "softmax",
    .summary = "exp(x) divided by its sum along an axis. Absent entries count as -inf, so a sparse "
               "result has the pattern and order of x.",
    .inputs = {{"x"}},
    .attrs = {{{"axis", NZ_ATTR_INT, .ints = {-1}}, .fixed = true}},
    .dtypes = NZ_FLOAT_DTYPES,
    .widens = true,
    .variants = {{"D", NZ_DENSE, softmax}, {"C", NZ_COO, softmax}, {"R", NZ_CSR, softmax}},
    .infer = infer,
};

const nz_op nz_op_log_softmax = {
    .name = "log_softmax",
    .summary = "The logarithm of softmax, worked out without underflow. A sparse result has the "
               "pattern and order of x.",
    .inputs = {{"x"}},
    .attrs = {{{"axis", NZ_ATTR_INT, .ints = {-1}}, .fixed = true}},
    .dtypes = NZ_FLOAT_DTYPES,
    .widens = true,
    .variants = {{"D", NZ_DENSE, log_softmax},
                 {"C", NZ_COO, log_softmax},
                 {"R", NZ_CSR, log_softmax}},
    .infer = infer,
};

nz_status nz_softmax(nz_context *ctx, const nz_tensor *x, int axis, nz_tensor **out)
{
    nz_attr attr = {"axis", NZ_ATTR_INT, .ints = {axis}};
    return nz_call_eagerly(ctx, &nz_op_softmax, &x, 1, &attr, 1, out);
}

nz_status nz_log_softmax(nz_context *ctx, const nz_tensor *x, int axis, nz_tensor **out)
{
    nz_attr attr = {"axis", NZ_ATTR_INT, .ints = {axis}};
    return nz_call_eagerly(ctx, &nz_op_log_softmax, &x, 1, &attr, 1, out);
}
