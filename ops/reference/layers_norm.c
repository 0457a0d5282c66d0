/* The reference of batch_norm. */
#include "ops/reference/reference.h"

#include <string.h>

enum { X, MEAN, VARIANCE, SCALE, BIAS };
enum { IS_TEST, MOMENTUM, EPSILON, DATA_LAYOUT, USE_GLOBAL_STATS, TRAINABLE_STATISTICS };

/* The statistics that are used. `inverse` is 1 / sqrt(variance + epsilon). */
typedef struct channel {
    nz_estimate mean, variance, inverse;
    nz_series sum;
} channel;

typedef struct norm {
    const nz_plain *const *in;
    int64_t count, inner; /* of channels, and of the values in one step between them */
    channel *channels;
} norm;

static int64_t channel_of(const norm *n, int64_t i)
{
    return i / n->inner % n->count;
}

/* Sums each channel's values, or their squared distances from its mean. */
static void sum_channels(const norm *n, bool squares)
{
    for (int64_t c = 0; c < n->count; c++)
        n->channels[c].sum = (nz_series){NZ_FLOAT64};
    for (int64_t i = 0; i < nz_plain_count(n->in[X]); i++) {
        channel *c = &n->channels[channel_of(n, i)];
        nz_wide_real value = nz_plain_real(n->in[X], i), distance = value - creall(c->mean.value);
        nz_series_add(&c->sum, squares ? distance * distance : value);
    }
}

/* Kernels sum short runs in the dtype, and the runs in float64. */
static nz_estimate mean_of(const norm *n, const nz_series *sum)
{
    nz_estimate mean = nz_series_running_mean(sum);
    mean.slack *= DBL_EPSILON / nz_epsilon_of(n->in[X]->type.dtype);
    mean.slack += 8 * sum->size / sum->terms;
    return mean;
}

static void measure(const norm *n)
{
    sum_channels(n, false);
    for (channel *c = n->channels; c < n->channels + n->count; c++)
        c->mean = mean_of(n, &c->sum);
    sum_channels(n, true);
    for (channel *c = n->channels; c < n->channels + n->count; c++) {
        c->variance = mean_of(n, &c->sum);
        /* It may come of the mean square, less a squared mean that is no greater than itself. */
        c->variance.slack =
            4 * c->variance.slack + 2 * c->mean.slack * sqrtl(creall(c->variance.value));
    }
}

/* The bound allows for x * a + b, with the other terms folded into a and b. */
static nz_estimate normalized(const void *args, int64_t i)
{
    const norm *n = args;
    int64_t which = channel_of(n, i);
    const channel *c = &n->channels[which];
    nz_wide_real x = nz_plain_real(n->in[X], i), mean = creall(c->mean.value);
    nz_wide_real scale = n->in[SCALE] ? nz_plain_real(n->in[SCALE], which) : 1;
    nz_wide_real bias = n->in[BIAS] ? nz_plain_real(n->in[BIAS], which) : 0;
    nz_wide_real gain = scale * creall(c->inverse.value);
    return (nz_estimate){(x - mean) * gain + bias,
                         fabsl(gain) * (3 * (fabsl(x) + fabsl(mean)) + c->mean.slack) +
                             fabsl(scale * (x - mean)) * c->inverse.slack + 2 * fabsl(bias)};
}

static nz_estimate blended(nz_wide_real momentum, nz_wide_real given, nz_estimate used)
{
    nz_wide_real old = momentum * given, fresh = (1 - momentum) * creall(used.value);
    return (nz_estimate){old + fresh,
                         2 * (fabsl(old) + fabsl(fresh)) + fabsl(1 - momentum) * used.slack};
}

static void give_statistics(nz_job *job, const norm *n, bool measured, const nz_plain **out)
{
    double momentum = job->attrs[MOMENTUM].reals[0];
    for (int result = 1; result <= 4; result++) {
        nz_plain *y =
            nz_job_wants(job, result) ? nz_plain_dense(job, job->dtype, 1, &n->count) : NULL;
        for (int64_t i = 0; y && i < n->count; i++) {
            const channel *c = &n->channels[i];
            nz_estimate used =
                (nz_estimate[]){c->mean, c->variance, c->mean, c->inverse}[result - 1];
            bool runs = measured && result <= VARIANCE;
            nz_plain_set(y, i,
                         runs ? blended(momentum, nz_plain_real(n->in[result], i), used) : used);
        }
        out[result] = y;
    }
}

void nz_reference_batch_norm(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    const nz_plain *x = in[X];
    const nz_attr *attrs = job->attrs;
    bool first = x->type.layout == NZ_DENSE && strncmp(attrs[DATA_LAYOUT].text, "NC", 2) == 0;
    norm n = {in, in[MEAN]->width, first ? nz_product(x->type.rank - 2, x->shape + 2) : 1};
    if (!(n.channels = nz_plain_array(job, n.count, sizeof *n.channels)))
        return;
    for (int64_t c = 0; c < n.count; c++)
        n.channels[c] = (channel){nz_exactly(nz_plain_get(in[MEAN], c)),
                                  nz_exactly(nz_plain_get(in[VARIANCE], c))};
    bool measured = nz_plain_count(x) > 0 && !attrs[USE_GLOBAL_STATS].ints[0] &&
                    (!attrs[IS_TEST].ints[0] || attrs[TRAINABLE_STATISTICS].ints[0]);
    if (measured)
        measure(&n);
    for (channel *c = n.channels; c < n.channels + n.count; c++) {
        nz_wide_real spread = creall(c->variance.value) + attrs[EPSILON].reals[0];
        c->inverse = nz_within(3 + c->variance.slack / spread, 1 / sqrtl(spread));
    }
    out[0] = nz_plain_fill(job, nz_plain_like(job, x, job->dtype), normalized, &n);
    give_statistics(job, &n, measured, out);
}
