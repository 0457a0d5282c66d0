/* The reference of fused_attention. */
#include "ops/reference/reference.h"

enum { QUERY, KEY, VALUE, MASK, PADDING, ALLOWED };
enum { ROW_GRAIN = 4 };

typedef struct attention {
    const nz_plain *const *in;
    const nz_plain *mask; /* sorted */
    const int64_t *order; /* where its entries are in the given mask */
    int64_t queries, keys, depth, width;
    int64_t sharers, batch_heads; /* the heads that share a mask, and a row of padding */
    double *weights;              /* [entries, sharers]; scores at first, and -1 if excluded */
    nz_plain *out, *softmax;
} attention;

/* One query of one head. */
typedef struct row {
    int64_t head, query;
    nz_range entries;
    nz_wide_real epsilons; /* the relative error of its weights, or NZ_UNSPECIFIED */
} row;

static int64_t key_of(const attention *a, int64_t entry)
{
    return nz_plain_coords(a->mask, entry)[a->mask->type.rank - 1];
}

static double *weight_of(const attention *a, const row *r, int64_t entry)
{
    return &a->weights[entry * a->sharers + r->head % a->sharers];
}

static bool attends(const attention *a, const row *r, int64_t entry)
{
    const nz_plain *padding = a->in[PADDING], *allowed = a->in[ALLOWED];
    int64_t key = key_of(a, entry);
    return (!padding || nz_plain_get(padding, r->head / a->batch_heads * a->keys + key) != 0) &&
           (!allowed || nz_plain_get(allowed, r->query * a->keys + key) != 0);
}

static nz_estimate score_of(const attention *a, const row *r, int64_t entry)
{
    nz_series sum = {a->out->type.dtype};
    nz_plain_add_products(&sum, a->in[QUERY], (r->head * a->queries + r->query) * a->depth,
                          a->in[KEY], (r->head * a->keys + key_of(a, entry)) * a->depth, a->depth);
    nz_estimate total = nz_series_running_total(&sum);
    nz_wide_real root = sqrtl(nz_max(a->depth, 1));
    return (nz_estimate){creall(total.value) / root, total.slack / root};
}

/* The error of the scores becomes a relative error of the weights. A row is left open if a score is
 * infinite, or so large that rounding it can change which key wins. */
static void weigh_row(const attention *a, row *r)
{
    nz_series total = {a->out->type.dtype};
    nz_wide_real top = -INFINITY, error = 0;
    bool open = false;
    for (int64_t entry = r->entries.begin; entry < r->entries.end; entry++) {
        nz_estimate score = attends(a, r, entry) ? score_of(a, r, entry) : nz_exactly(-INFINITY);
        *weight_of(a, r, entry) = (double)creall(score.value);
        top = nz_wide_extreme(true, top, *weight_of(a, r, entry));
        open |= score.slack < 0 || score.slack * nz_epsilon_of(total.dtype) > 0.125;
        error = fmaxl(error, score.slack);
    }
    for (int64_t entry = r->entries.begin; entry < r->entries.end; entry++)
        if (attends(a, r, entry))
            nz_series_add(&total,
                          *weight_of(a, r, entry) = (double)expl(*weight_of(a, r, entry) - top));
    for (int64_t entry = r->entries.begin; entry < r->entries.end; entry++) {
        double *weight = weight_of(a, r, entry);
        *weight = attends(a, r, entry) ? (double)(*weight / creall(total.value)) : -1;
    }
    r->epsilons = open
                      ? NZ_UNSPECIFIED
                      : 8 + 2 * error + nz_series_running_total(&total).slack / creall(total.value);
}

/* A kernel may lose a weight that is too small to be normal, and then 0 * inf is NaN. */
static nz_estimate blend(const attention *a, const row *r, int64_t channel)
{
    nz_series sum = {a->out->type.dtype};
    nz_wide_real least = nz_least_normal_of(sum.dtype), lost = 0;
    for (int64_t entry = r->entries.begin; entry < r->entries.end; entry++) {
        double weight = *weight_of(a, r, entry);
        if (weight < 0)
            continue;
        nz_wide_real value = nz_plain_real(
            a->in[VALUE], (r->head * a->keys + key_of(a, entry)) * a->width + channel);
        nz_series_add(&sum, weight * value);
        if (weight < 4 * least)
            lost += 4 * least * fabsl(value);
    }
    nz_estimate total = nz_series_running_total(&sum);
    if (r->epsilons < 0 || total.slack < 0 || isinf(lost))
        return (nz_estimate){total.value, NZ_UNSPECIFIED};
    if (sum.terms > 0)
        total.slack += r->epsilons * sum.size + lost / nz_epsilon_of(sum.dtype);
    return total;
}

static void attend_rows(const void *args, nz_range rows)
{
    const attention *a = args;
    int shared = a->mask->type.rank == 2;
    for (int64_t i = rows.begin; i < rows.end; i++) {
        row r = {i / a->queries, i % a->queries};
        r.entries = nz_plain_span(a->mask, 2 - shared, (int64_t[]){r.head, r.query} + shared);
        weigh_row(a, &r);
        for (int64_t channel = 0; channel < a->width; channel++)
            nz_plain_set(a->out, i * a->width + channel, blend(a, &r, channel));
        for (int64_t entry = r.entries.begin; a->softmax && entry < r.entries.end; entry++) {
            double weight = *weight_of(a, &r, entry);
            nz_estimate given = {weight,
                                 r.epsilons < 0 ? NZ_UNSPECIFIED : r.epsilons * (weight + DBL_MIN)};
            nz_plain_set(a->softmax, a->order[entry] * a->sharers + r.head % a->sharers,
                         weight < 0 ? nz_exactly(0) : given);
        }
    }
}

void nz_reference_fused_attention(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    int last = in[QUERY]->type.rank - 1;
    const int64_t *shape = in[QUERY]->shape;
    int64_t heads = nz_product(last - 1, shape);
    attention a = {in,
                   nz_plain_sorted(job, in[MASK]),
                   nz_plain_order(job, in[MASK]),
                   .queries = shape[last - 1],
                   .keys = in[KEY]->shape[last - 1],
                   .depth = shape[last],
                   .width = in[VALUE]->shape[last],
                   .sharers = in[MASK]->type.rank == 2 ? heads : 1,
                   .batch_heads = last == 3 ? shape[1] : 1};
    a.weights = nz_plain_array(job, nz_times(in[MASK]->nnz, a.sharers), sizeof *a.weights);
    out[0] = a.out = nz_plain_result(job, 1);
    if (nz_job_wants(job, 1))
        out[1] = a.softmax = nz_plain_on(job, in[MASK], job->type[1], job->results[1]->shape);
    if (job->status == NZ_OK && in[MASK]->nnz > 0 && (a.width > 0 || a.softmax))
        nz_parallel_for(job->stream, heads * a.queries, ROW_GRAIN, attend_rows, &a);
}
