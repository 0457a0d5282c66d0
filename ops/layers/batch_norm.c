#include "ops/fusion/loop.h"

#include <string.h>

enum { IS_TEST, MOMENTUM, EPSILON, DATA_LAYOUT, USE_GLOBAL_STATS, TRAINABLE_STATISTICS };
enum { FURTHER_RESULTS = 4 };

static void check_statistics(nz_job *job, int64_t channels, const nz_tensor *const statistics[4])
{
    for (int i = 0; i < 4; i++)
        if (statistics[i] && (statistics[i]->rank != 1 || statistics[i]->shape[0] != channels))
            nz_job_refuse(
                job, "the batch norm's %s has shape %s, but there are %" PRId64 " channels",
                nz_op_batch_norm.inputs[i + 1].name, NZ_SHAPE_OF(statistics[i]), channels);
}

static const char *fold(nz_job *job, int64_t channels, const double *batch)
{
    const nz_tensor *const *statistics = job->in + 1;
    void *norm = nz_job_scratch(job, nz_times(3, channels), nz_dtype_size(job->dtype));
    NZ_LAUNCH_TYPED(job, fold_norm, norm, channels, nz_data(statistics[0]), nz_data(statistics[1]),
                    nz_data(statistics[2]), nz_data(statistics[3]), job->attrs[EPSILON].reals[0],
                    batch);
    return norm;
}

static bool measures_batch(const nz_attr *attrs)
{
    return !attrs[USE_GLOBAL_STATS].ints[0] &&
           (!attrs[IS_TEST].ints[0] || attrs[TRAINABLE_STATISTICS].ints[0]);
}

static const double *measure(nz_job *job, int64_t outer, int64_t channels, int64_t inner)
{
    int64_t bytes = nz_times(channels, 2 * sizeof(double));
    double *batch = nz_job_scratch(job, 1, bytes);
    NZ_LAUNCH_TYPED(job, measure_batch, batch,
                    nz_job_scratch(job, nz_batch_parts(outer * inner) + 1, bytes),
                    nz_data(job->in[0]), outer, channels, inner);
    return batch;
}

static void give_further_results(nz_job *job, int64_t channels, const double *batch)
{
    const nz_tensor **results = job->results + 1;
    bool wanted = false;
    for (int i = 0; i < FURTHER_RESULTS; i++) {
        wanted |= nz_job_wants(job, i + 1);
        if (nz_job_wants(job, i + 1))
            results[i] = nz_job_dense(job, job->dtype, 1, &channels);
    }
    if (wanted)
        NZ_LAUNCH_TYPED(
            job, track_norm,
            {nz_data(results[0]), nz_data(results[1]), nz_data(results[2]), nz_data(results[3])},
            channels, nz_data(job->in[1]), nz_data(job->in[2]), batch,
            job->attrs[MOMENTUM].reals[0], job->attrs[EPSILON].reals[0]);
}

static bool channels_come_first(const char *data_layout)
{
    return strncmp(data_layout, "NC", 2) == 0;
}

static const nz_tensor *normalize_in_loop(nz_job *job, int64_t outer, int64_t channels,
                                          int64_t inner)
{
    static const nz_function steps[] = {NZ_FN_SUBTRACT, NZ_FN_MULTIPLY, NZ_FN_ADD};
    const nz_tensor *x = job->in[0];
    bool fits = nz_loop_fits(job, x) && !measures_batch(job->attrs);
    for (int i = 1; i < job->slots; i++)
        fits &= !nz_is_pending(job->in[i]);
    const char *norm = fits ? fold(job, channels, NULL) : NULL;
    for (int i = 0; norm && x && i < NZ_COUNT_OF(steps); i++) {
        nz_source row = {3,
                         {outer, channels, inner},
                         {norm + i * channels * nz_dtype_size(x->dtype), {0, 1, 0}}};
        const nz_tensor *operands[] = {x, nz_loop_load(job, row, NULL, x->dtype, x)};
        x = nz_loop_map(job, steps[i], (nz_parameters){0}, operands, x);
    }
    return norm ? x : NULL;
}

static const nz_tensor *normalize(nz_job *job)
{
    const nz_tensor *x = job->in[0];
    bool first = x->layout == NZ_DENSE && channels_come_first(job->attrs[DATA_LAYOUT].text);
    int axis = first ? 1 : x->rank - 1;
    int64_t channels = x->shape[axis], inner = nz_product(x->rank - axis - 1, x->shape + axis + 1);
    int64_t outer = nz_stored_count(x) > 0 ? nz_stored_count(x) / channels / inner : 0;
    check_statistics(job, channels, job->in + 1);
    if (job->loop)
        return normalize_in_loop(job, outer, channels, inner);
    const double *batch =
        outer > 0 && measures_batch(job->attrs) ? measure(job, outer, channels, inner) : NULL;
    const void *norm = fold(job, channels, batch);
    nz_tensor *y = nz_job_like(job, x, x->dtype);
    if (outer > 0)
        NZ_LAUNCH_TYPED(job, normalize, nz_data(y), nz_data(x), norm, outer, channels, inner);
    give_further_results(job, channels, batch);
    return y;
}

static nz_status infer(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    const char *layout = attrs[DATA_LAYOUT].text;
    if (layout[0] != 'N' || (!channels_come_first(layout) && layout[strlen(layout) - 1] != 'C'))
        return NZ_FAIL(NZ_INVALID, "data_layout '%s' is not a layout such as NHWC or NCHW", layout);
    if (in->rank < 2 || in->rank == in->sparse_rank)
        return NZ_FAIL(NZ_INVALID, "x needs a dense channel axis, after at least one other");
    for (int i = 1; i <= FURTHER_RESULTS; i++)
        out[i] = (nz_type){NZ_DENSE, in->dtype, .rank = 1};
    return NZ_OK;
}

const nz_op nz_op_batch_norm = {
    .name = "batch_norm",
    .summary = "scale * (x - mean) / sqrt(variance + epsilon) + bias on stored values. The "
               "channels are the last axis, or axis 1 of a dense x whose data_layout starts with "
               "NC. With is_test=False or trainable_statistics=True, and without use_global_stats, "
               "the mean and biased variance of the stored values are used instead, if there are "
               "any. The further results are mean_out and variance_out (momentum * given + (1 - "
               "momentum) * used), saved_mean (the mean used) and saved_variance, which as in "
               "Paddle is 1 / sqrt(variance used + epsilon).",
    .inputs =
        {{"x"}, {"mean"}, {"variance"}, {"scale", .optional = true}, {"bias", .optional = true}},
    .attrs = {{{"is_test", NZ_ATTR_BOOL, .ints = {true}}},
              {{"momentum", NZ_ATTR_REAL, .reals = {0.9}}},
              {{"epsilon", NZ_ATTR_REAL, .reals = {1e-5}}},
              {{"data_layout", NZ_ATTR_TEXT, .text = "NHWC"}},
              {{"use_global_stats", NZ_ATTR_BOOL}},
              {{"trainable_statistics", NZ_ATTR_BOOL}}},
    .extra_results = FURTHER_RESULTS,
    .dtypes = NZ_FLOAT_DTYPES,
    .widens = true,
    .variants = {{"CDDDD", NZ_COO, normalize}, {"DDDDD", NZ_DENSE, normalize}},
    .infer = infer,
    .fusion = NZ_FUSES_BROADCAST,
};

nz_status nz_batch_norm(nz_context *ctx, const nz_tensor *x, const nz_tensor *mean,
                        const nz_tensor *variance, const nz_tensor *scale, const nz_tensor *bias,
                        double epsilon, nz_tensor **out)
{
    const nz_tensor *in[] = {x, mean, variance, scale, bias};
    nz_attr attr = {"epsilon", NZ_ATTR_REAL, .reals = {epsilon}};
    return nz_call_eagerly(ctx, &nz_op_batch_norm, in, NZ_COUNT_OF(in), &attr, 1, out);
}

nz_status nz_batch_norm_training(nz_context *ctx, const nz_tensor *x, const nz_tensor *mean,
                                 const nz_tensor *variance, const nz_tensor *scale,
                                 const nz_tensor *bias, double epsilon, double momentum,
                                 nz_tensor **outputs, int output_count)
{
    const nz_tensor *in[] = {x, mean, variance, scale, bias};
    nz_attr attrs[] = {{"is_test", NZ_ATTR_BOOL, .ints = {false}},
                       {"epsilon", NZ_ATTR_REAL, .reals = {epsilon}},
                       {"momentum", NZ_ATTR_REAL, .reals = {momentum}}};
    return nz_op_call(ctx, nz_op_batch_norm.name, (nz_tensor *const *)in, NZ_COUNT_OF(in), attrs,
                      NZ_COUNT_OF(attrs), outputs, output_count);
}
