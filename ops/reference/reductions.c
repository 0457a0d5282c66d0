/* Ops along axes. A lane is the stored values whose places differ on those axes only. */
#include "ops/reference/reference.h"

#include <stdlib.h>
#include <string.h>

enum { GRAIN = 2048 };

typedef struct lanes lanes;
typedef void lane_work(const lanes *l, int64_t lane, int64_t *values, int64_t length);

struct lanes {
    const nz_plain *x;
    const nz_attr *attrs;
    unsigned axes;   /* a bit for each */
    nz_plain *z;     /* zeros, one for each lane: x with size 1 on the axes */
    int64_t *starts; /* of each lane in `values`, and the end of the last */
    int64_t *values; /* their numbers in x, lane by lane, and in order within each */
    nz_plain *out[2];
    lane_work *work;
};

static unsigned axes_named(const nz_attr *axis, int rank)
{
    unsigned axes = 0;
    for (int i = 0; i < (axis->kind == NZ_ATTR_INTS ? axis->count : 1); i++)
        axes |= 1U << (axis->ints[i] < 0 ? axis->ints[i] + rank : axis->ints[i]);
    return axes ? axes : (1U << rank) - 1;
}

/* Fills `targets` with the entry of the result that each entry of x goes to. */
static nz_plain *collapse(nz_job *job, const nz_plain *x, unsigned axes, int64_t *targets)
{
    nz_type type = x->type;
    int64_t shape[NZ_MAX_RANK];
    type.dtype = job->type->dtype;
    for (int axis = 0; axis < type.rank; axis++)
        shape[axis] = axes >> axis & 1 ? 1 : x->shape[axis];
    for (int64_t entry = 0; entry < x->nnz; entry++)
        targets[entry] = entry;
    if (axes % (1U << type.sparse_rank) == 0)
        return nz_plain_on(job, x, type, shape);
    nz_plain *sites = nz_plain_sites(job, type.sparse_rank, x->nnz);
    for (int64_t i = 0; sites && i < x->nnz * type.sparse_rank; i++)
        sites->coords[i] = axes >> i % type.sparse_rank & 1 ? 0 : x->coords[i];
    nz_plain *z = nz_plain_distinct(job, sites, type, shape);
    for (int64_t entry = 0; sites && z && entry < x->nnz; entry++)
        targets[entry] = nz_plain_find(z, nz_plain_coords(sites, entry));
    return z;
}

static int64_t lane_of(const lanes *l, const int64_t *targets, int64_t i)
{
    nz_place place = nz_plain_place(l->x, i);
    int64_t lane = targets[i / l->x->width];
    for (int axis = l->x->type.sparse_rank; axis < l->x->type.rank; axis++)
        if (!(l->axes >> axis & 1))
            lane = lane * l->x->shape[axis] + place.at[axis];
    return lane;
}

/* A counting sort. */
static lanes find_lanes(nz_job *job, const nz_plain *x, const nz_attr *axis)
{
    int64_t *targets = x ? nz_plain_array(job, x->nnz, sizeof *targets) : NULL;
    if (!targets)
        return (lanes){0};
    lanes l = {x, job->attrs, axes_named(axis, x->type.rank)};
    if (!(l.z = collapse(job, x, l.axes, targets)))
        return l;
    l.starts = nz_plain_array(job, nz_plain_count(l.z) + 1, sizeof *l.starts);
    l.values = nz_plain_array(job, nz_plain_count(x), sizeof *l.values);
    if (!l.values)
        return l;
    for (int64_t i = 0; i < nz_plain_count(x); i++)
        l.starts[lane_of(&l, targets, i)]++;
    for (int64_t lane = 0; lane < nz_plain_count(l.z); lane++)
        l.starts[lane + 1] += l.starts[lane];
    for (int64_t i = nz_plain_count(x) - 1; i >= 0; i--)
        l.values[--l.starts[lane_of(&l, targets, i)]] = i;
    return l;
}

static void work_on_lanes(const void *args, nz_range range)
{
    const lanes *l = args;
    for (int64_t lane = range.begin; lane < range.end; lane++)
        l->work(l, lane, l->values + l->starts[lane], l->starts[lane + 1] - l->starts[lane]);
}

static void for_each_lane(nz_job *job, lanes l, lane_work *work)
{
    if (job->status != NZ_OK || !l.z)
        return;
    int64_t count = nz_plain_count(l.z), length = nz_plain_count(l.x) / (count + 1);
    l.work = work;
    nz_parallel_for(job->stream, count, 1 + GRAIN / (length + 1), work_on_lanes, &l);
}

/* Drops the first of the axes, sparse and dense, until z has that type. They have size 1, so no
 * value moves. */
static void drop_axes(nz_plain *z, unsigned axes, nz_type type)
{
    int sparse_rank = z->type.sparse_rank, sparse = sparse_rank - type.sparse_rank, rank = 0;
    int dense = z->type.rank - type.rank - sparse;
    unsigned dropped = 0;
    int64_t shape[NZ_MAX_RANK] = {0};
    for (int axis = 0; axis < z->type.rank; axis++)
        if (axes >> axis & 1 && (axis < sparse_rank ? sparse-- : dense--) > 0)
            dropped |= 1U << axis;
        else
            shape[rank++] = z->shape[axis];
    for (int64_t i = 0, kept = 0; type.sparse_rank < sparse_rank && i < z->nnz * sparse_rank; i++)
        if (!(dropped >> i % sparse_rank & 1))
            z->coords[kept++] = z->coords[i];
    memcpy(z->shape, shape, sizeof shape);
    z->type = type;
}

static const nz_plain *reduce(nz_job *job, const nz_plain *x, lane_work *work)
{
    lanes l = find_lanes(job, x, job->attrs);
    for_each_lane(job, l, work);
    if (l.z)
        drop_axes(l.z, l.axes, *job->type);
    return l.z;
}

/* Kernels add in blocks, except that they may add sparse entries one by one in float64. */
static nz_estimate total_in(const nz_plain *x, const nz_series *sum)
{
    bool running = x->type.layout != NZ_DENSE && nz_has_double_parts(sum->dtype);
    return running ? nz_series_running_total(sum) : nz_series_total(sum);
}

static nz_estimate sum_of(const nz_plain *x, const int64_t *values, int64_t length)
{
    nz_series sum = {x->type.dtype};
    for (int64_t i = 0; i < length; i++)
        nz_series_add(&sum, nz_plain_get(x, values[i]));
    return total_in(x, &sum);
}

static void add_up(const lanes *l, int64_t lane, int64_t *values, int64_t length)
{
    nz_plain_set(l->z, lane, sum_of(l->x, values, length));
}

void nz_reference_sum(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    *out = reduce(job, nz_plain_cast(job, *in, job->type->dtype), add_up);
}

static void average(const lanes *l, int64_t lane, int64_t *values, int64_t length)
{
    nz_estimate sum = sum_of(l->x, values, length);
    nz_plain_set(l->z, lane, (nz_estimate){sum.value / (nz_wide_real)length, sum.slack / length});
}

void nz_reference_mean(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    *out = reduce(job, *in, average);
}

static nz_wide_real extreme(const nz_plain *x, const int64_t *values, int64_t length, bool greatest)
{
    nz_wide_real best = greatest ? -INFINITY : INFINITY;
    for (int64_t i = 0; i < length; i++)
        best = nz_wide_extreme(greatest, best, nz_plain_real(x, values[i]));
    return best;
}

static void take_greatest(const lanes *l, int64_t lane, int64_t *values, int64_t length)
{
    nz_plain_set(l->z, lane, nz_exactly(extreme(l->x, values, length, true)));
}

void nz_reference_max(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    *out = reduce(job, *in, take_greatest);
}

static void take_least(const lanes *l, int64_t lane, int64_t *values, int64_t length)
{
    nz_plain_set(l->z, lane, nz_exactly(extreme(l->x, values, length, false)));
}

void nz_reference_min(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    *out = reduce(job, *in, take_least);
}

/* NaN is the greatest. */
static int compare_values(const nz_plain *x, int64_t i, int64_t j)
{
    nz_wide_real a = nz_plain_real(x, i), b = nz_plain_real(x, j);
    return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : (a > b) - (a < b);
}

static void find_greatest(const lanes *l, int64_t lane, int64_t *values, int64_t length)
{
    int64_t best = 0;
    for (int64_t i = 1; i < length; i++)
        best = compare_values(l->x, values[i], values[best]) > 0 ? i : best;
    nz_plain_set(l->z, lane, nz_exactly(best));
}

void nz_reference_argmax(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    *out = reduce(job, *in, find_greatest);
}

enum { TOP_K, TOP_AXIS, TOP_LARGEST };

static int best_first(const void *first, const void *second, void *args)
{
    const lanes *l = args;
    int64_t i = *(const int64_t *)first, j = *(const int64_t *)second;
    int sign = compare_values(l->x, i, j);
    return sign == 0 ? (i > j) - (i < j) : l->attrs[TOP_LARGEST].ints[0] ? -sign : sign;
}

static void take_best(const lanes *l, int64_t lane, int64_t *values, int64_t length)
{
    int axis = __builtin_ctz(l->axes);
    nz_place place = nz_plain_place(l->z, lane);
    qsort_r(values, length, sizeof *values, best_first, (void *)l);
    for (int64_t j = 0; j < l->attrs[TOP_K].ints[0]; j++) {
        place.at[axis] = j;
        int64_t i = nz_plain_index(l->out[0], l->x->type.rank, place.at);
        nz_plain_copy(l->out[0], i, l->x, values[j], 1);
        nz_plain_set(l->out[1], i, nz_exactly(nz_plain_place(l->x, values[j]).at[axis]));
    }
}

void nz_reference_topk(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    int rank = job->type->rank;
    unsigned axes = axes_named(&job->attrs[TOP_AXIS], rank);
    int64_t shape[NZ_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = axes >> axis & 1 ? job->attrs[TOP_K].ints[0] : (*in)->shape[axis];
    lanes l = nz_product(rank, shape) ? find_lanes(job, *in, &job->attrs[TOP_AXIS]) : (lanes){0};
    for (int r = 0; r < NZ_COUNT_OF(l.out); r++)
        out[r] = l.out[r] = nz_plain_dense(job, job->type[r].dtype, rank, shape);
    for_each_lane(job, l, take_best);
}

/* The rounding of x - top becomes a relative error of its exponential. */
static void normalise(const lanes *l, const int64_t *values, int64_t length, bool logarithm)
{
    nz_wide_real top = extreme(l->x, values, length, true);
    nz_series sum = {l->x->type.dtype};
    for (int64_t i = 0; i < length; i++)
        nz_series_add(&sum, expl(nz_plain_real(l->x, values[i]) - top));
    nz_wide_real total = creall(sum.value), log_total = logl(total);
    nz_wide_real slack = 8 + total_in(l->x, &sum).slack / total;
    for (int64_t i = 0; i < length; i++) {
        nz_wide_real gap = top - nz_plain_real(l->x, values[i]);
        nz_plain_set(*l->out, values[i],
                     logarithm ? (nz_estimate){-gap - log_total, slack + 2 * (gap + log_total)}
                               : nz_within(slack + 2 * gap, expl(-gap) / total));
    }
}

static void softmax(const lanes *l, int64_t lane, int64_t *values, int64_t length)
{
    (void)lane;
    normalise(l, values, length, false);
}

static void log_softmax(const lanes *l, int64_t lane, int64_t *values, int64_t length)
{
    (void)lane;
    normalise(l, values, length, true);
}

static const nz_plain *map_lanes(nz_job *job, const nz_plain *x, lane_work *work)
{
    lanes l = nz_plain_count(x) ? find_lanes(job, x, job->attrs) : (lanes){0};
    *l.out = nz_plain_like(job, x, x->type.dtype);
    for_each_lane(job, l, work);
    return *l.out;
}

void nz_reference_softmax(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    *out = map_lanes(job, *in, softmax);
}

void nz_reference_log_softmax(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    *out = map_lanes(job, *in, log_softmax);
}
