#include "ops/rearrange.h"

enum { INDEX_DTYPE, VALUE_DTYPE };

static const nz_tensor *cast_values(nz_job *job, const nz_tensor *x)
{
    if (!x || x->dtype == job->type->dtype)
        return x;
    nz_tensor *y = nz_job_like(job, x, job->type->dtype);
    NZ_LAUNCH(job, cast, nz_data(y), nz_data(x), job->type->dtype, x->dtype, nz_stored_count(x));
    return y;
}

static const nz_tensor *cast_dense(nz_job *job)
{
    return cast_values(job, job->in[0]);
}

static const nz_tensor *cast_sparse(nz_job *job)
{
    nz_form form = nz_sorted_form(job->in[0]);
    form.index_dtype = job->type->index_dtype;
    form.keep_order = true;
    return cast_values(job, nz_rearrange(job, job->in[0], &form));
}

static nz_status take_dtype(const nz_attr *attr, unsigned allowed, nz_dtype *dtype)
{
    if (!*attr->text)
        return NZ_OK;
    *dtype = nz_dtype_from_name(attr->text);
    if (!(allowed & NZ_DTYPE_BIT(*dtype)))
        return NZ_FAIL(NZ_INVALID, "%s cannot be '%s'; it must be %s", attr->name, attr->text,
                       allowed == NZ_INDEX_DTYPES ? "int32 or int64"
                                                  : "bool, float32, float64 or an integer dtype");
    return NZ_OK;
}

static nz_status infer(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    if (in->layout == NZ_DENSE && *attrs[INDEX_DTYPE].text)
        return NZ_FAIL(NZ_INVALID, "a dense tensor has no indices to cast; use value_dtype");
    nz_status status = take_dtype(&attrs[INDEX_DTYPE], NZ_INDEX_DTYPES, &out->index_dtype);
    if (out->index_dtype != in->index_dtype)
        out->pattern = 0;
    return status != NZ_OK ? status : take_dtype(&attrs[VALUE_DTYPE], NZ_ALL_DTYPES, &out->dtype);
}

const nz_op nz_op_cast = {
    .name = "cast",
    .summary = "Changes the dtype of the indices, the values or both; an empty name keeps it. A "
               "real becomes an integer by dropping its fraction: it saturates, and NaN gives 0.",
    .inputs = {{"x"}},
    .attrs = {{{"index_dtype", NZ_ATTR_TEXT, .text = ""}},
              {{"value_dtype", NZ_ATTR_TEXT, .text = ""}}},
    .dtypes = NZ_ALL_DTYPES,
    .variants = {{"D", NZ_DENSE, cast_dense},
                 {"C", NZ_COO, cast_sparse},
                 {"R", NZ_CSR, cast_sparse}},
    .infer = infer,
};

nz_status nz_cast(nz_context *ctx, const nz_tensor *x, nz_dtype index_dtype, nz_dtype value_dtype,
                  nz_tensor **out)
{
    nz_attr attrs[] = {
        {"index_dtype", NZ_ATTR_TEXT, .text = index_dtype ? nz_dtype_name(index_dtype) : ""},
        {"value_dtype", NZ_ATTR_TEXT, .text = value_dtype ? nz_dtype_name(value_dtype) : ""}};
    return nz_call_eagerly(ctx, &nz_op_cast, &x, 1, attrs, NZ_COUNT_OF(attrs), out);
}
