/* Value-only ops. They never look at indices, so every layout shares one driver. */
#include "ops/job.h"

#define ON_EVERY_LAYOUT(driver)                                                                    \
    {"D", NZ_DENSE, driver}, {"C", NZ_COO, driver}, {"R", NZ_CSR, driver},

static const nz_tensor *relu(nz_job *job)
{
    const nz_tensor *x = job->in[0];
    nz_tensor *y = nz_job_like(job, x, x->dtype);
    NZ_LAUNCH_TYPED(job, relu, nz_data(y), nz_data(x), nz_stored_count(x));
    return y;
}

const nz_op nz_op_relu = {
    .name = "relu",
    .summary = "max(x, 0), on stored values. The pattern stays, and so does NaN.",
    .inputs = {{"x"}},
    .dtypes = NZ_FLOAT_DTYPES,
    .widens = true,
    .variants = {ON_EVERY_LAYOUT(relu)},
};

nz_status nz_relu(nz_context *ctx, const nz_tensor *x, nz_tensor **out)
{
    return nz_call_eagerly(ctx, &nz_op_relu, &x, 1, NULL, 0, out);
}

static const nz_tensor *scale(nz_job *job)
{
    enum { SCALE, BIAS, BIAS_AFTER_SCALE };
    const nz_tensor *x = job->in[0];
    double bias = job->attrs[BIAS].reals[0];
    bool after = job->attrs[BIAS_AFTER_SCALE].ints[0];
    nz_tensor *y = nz_job_like(job, x, x->dtype);
    /* Adding -0 changes nothing, not even the sign of a zero. */
    NZ_LAUNCH_TYPED(job, scale, nz_data(y), nz_data(x), nz_stored_count(x), after ? -0.0 : bias,
                    job->attrs[SCALE].reals[0], after ? bias : -0.0);
    return y;
}

const nz_op nz_op_scale = {
    .name = "scale",
    .summary = "scale * x + bias on stored values, or scale * (x + bias) if bias_after_scale is "
               "False.",
    .inputs = {{"x"}},
    .attrs = {{{"scale", NZ_ATTR_REAL, .reals = {1}}},
              {{"bias", NZ_ATTR_REAL}},
              {{"bias_after_scale", NZ_ATTR_BOOL, .ints = {true}}}},
    .dtypes = NZ_FLOAT_DTYPES,
    .widens = true,
    .variants = {ON_EVERY_LAYOUT(scale)},
};

nz_status nz_scale(nz_context *ctx, const nz_tensor *x, double scale, double bias, nz_tensor **out)
{
    nz_attr attrs[] = {{"scale", NZ_ATTR_REAL, .reals = {scale}},
                       {"bias", NZ_ATTR_REAL, .reals = {bias}}};
    return nz_call_eagerly(ctx, &nz_op_scale, &x, 1, attrs, NZ_COUNT_OF(attrs), out);
}
