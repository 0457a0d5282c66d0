#include "ops/layers/batch_norm.h"

#include <string.h>

enum { IS_TEST, MOMENTUM, EPSILON, DATA_LAYOUT, USE_GLOBAL_STATS, TRAINABLE_STATISTICS };

const void *nz_fold_norm(nz_job *job, int64_t channels, const nz_tensor *bias,
                         const nz_tensor *const statistics[4], double epsilon)
{
    if (bias && bias->shape[0] != 1 && bias->shape[0] != channels)
        nz_job_refuse(job, "a bias of shape %s does not fit %" PRId64 " channels",
                      NZ_SHAPE_OF(bias), channels);
    for (int i = 0; i < 4; i++)
        if (statistics[i] && (statistics[i]->rank != 1 || statistics[i]->shape[0] != channels))
            nz_job_refuse(
                job, "the batch norm's %s has shape %s, but there are %" PRId64 " channels",
                nz_op_batch_norm.inputs[i + 1].name, NZ_SHAPE_OF(statistics[i]), channels);
    void *norm = nz_job_scratch(job, nz_times(3, channels), nz_dtype_size(job->type->dtype));
    NZ_LAUNCH_TYPED(job, fold_norm, norm, channels, nz_data(bias), bias && bias->shape[0] > 1,
                    nz_data(statistics[0]), nz_data(statistics[1]), nz_data(statistics[2]),
                    nz_data(statistics[3]), epsilon);
    return norm;
}

static bool channels_come_first(const char *data_layout)
{
    return strncmp(data_layout, "NC", 2) == 0;
}

static const nz_tensor *normalize(nz_job *job)
{
    const nz_tensor *x = job->in[0];
    bool first = x->layout == NZ_DENSE && channels_come_first(job->attrs[DATA_LAYOUT].text);
    int axis = first ? 1 : x->rank - 1;
    int64_t channels = x->shape[axis], inner = nz_product(x->rank - axis - 1, x->shape + axis + 1);
    const void *norm = nz_fold_norm(job, channels, NULL, job->in + 1, job->attrs[EPSILON].reals[0]);
    nz_tensor *y = nz_job_like(job, x, x->dtype);
    if (nz_stored_count(x) > 0)
        NZ_LAUNCH_TYPED(job, normalize, nz_data(y), nz_data(x), norm,
                        nz_stored_count(x) / channels / inner, channels, inner);
    return y;
}

static nz_status infer(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    const char *layout = attrs[DATA_LAYOUT].text;
    (void)out;
    if (!attrs[USE_GLOBAL_STATS].ints[0] &&
        (!attrs[IS_TEST].ints[0] || attrs[TRAINABLE_STATISTICS].ints[0]))
        return NZ_FAIL(NZ_UNSUPPORTED,
                       "training mode is not supported; export the model after eval()");
    if (layout[0] != 'N' || (!channels_come_first(layout) && layout[strlen(layout) - 1] != 'C'))
        return NZ_FAIL(NZ_INVALID, "data_layout '%s' is not a layout such as NHWC or NCHW", layout);
    if (in->rank < 2 || in->rank == in->sparse_rank)
        return NZ_FAIL(NZ_INVALID, "x needs a dense channel axis, after at least one other");
    return NZ_OK;
}

const nz_op nz_op_batch_norm = {
    .name = "batch_norm",
    .summary = "scale * (x - mean) / sqrt(variance + epsilon) + bias on stored values, for "
               "inference. The channels are the last axis, or axis 1 of a dense x whose "
               "data_layout starts with NC.",
    .inputs =
        {{"x"}, {"mean"}, {"variance"}, {"scale", .optional = true}, {"bias", .optional = true}},
    .attrs = {{{"is_test", NZ_ATTR_BOOL, .ints = {true}}},
              {{"momentum", NZ_ATTR_REAL, .reals = {0.9}}},
              {{"epsilon", NZ_ATTR_REAL, .reals = {1e-5}}},
              {{"data_layout", NZ_ATTR_TEXT, .text = "NHWC"}},
              {{"use_global_stats", NZ_ATTR_BOOL}},
              {{"trainable_statistics", NZ_ATTR_BOOL}}},
    .dtypes = NZ_FLOAT_DTYPES,
    .widens = true,
    .variants = {{"CDDDD", NZ_COO, normalize}, {"DDDDD", NZ_DENSE, normalize}},
    .infer = infer,
};

nz_status nz_batch_norm(nz_context *ctx, const nz_tensor *x, const nz_tensor *mean,
                        const nz_tensor *variance, const nz_tensor *scale, const nz_tensor *bias,
                        double epsilon, nz_tensor **out)
{
    const nz_tensor *in[] = {x, mean, variance, scale, bias};
    nz_attr attr = {"epsilon", NZ_ATTR_REAL, .reals = {epsilon}};
    return nz_call_eagerly(ctx, &nz_op_batch_norm, in, NZ_COUNT_OF(in), &attr, 1, out);
}
