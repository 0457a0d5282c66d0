#include "ops/job.h"

#include <stdlib.h>
#include <string.h>

void *nz_job_refuse(nz_job *job, const char *format, ...)
{
    if (job->status != NZ_OK)
        return NULL;
    va_list args;
    va_start(args, format);
    nz_error_set_list(format, args);
    va_end(args);
    job->status = NZ_INVALID;
    return NULL;
}

void *nz_job_hold(nz_job *job, void *object)
{
    if (job->status == NZ_OK)
        job->status = object ? NZ_APPEND(job->held, object) : NZ_OUT_OF_MEMORY;
    if (job->status == NZ_OK)
        return object;
    nz_release(object);
    return NULL;
}

void nz_job_finish(nz_job *job, nz_collector *collector)
{
    for (int i = 0; i < job->held.count; i++)
        nz_collect(collector, job->held.items[i]);
    free(job->held.items);
}

nz_buffer *nz_job_buffer(nz_job *job, int64_t count, int64_t item_size)
{
    if (job->status != NZ_OK)
        return NULL;
    return nz_job_hold(job, nz_buffer_new(job->stream->device, nz_times(count, item_size)));
}

void *nz_job_scratch(nz_job *job, int64_t count, int64_t item_size)
{
    return nz_buffer_data(nz_job_buffer(job, count, item_size));
}

nz_pattern *nz_job_pattern(nz_job *job, nz_layout layout, nz_dtype index_dtype, int rank,
                           const int64_t *shape, int64_t nnz)
{
    nz_pattern *pattern = NULL;
    if (job->status == NZ_OK)
        job->status =
            nz_pattern_new(job->stream->device, layout, index_dtype, rank, shape, nnz, &pattern);
    return nz_job_hold(job, pattern);
}

nz_tensor *nz_job_tensor(nz_job *job, nz_dtype dtype, int rank, const int64_t *shape,
                         const nz_buffer *values, const nz_pattern *pattern)
{
    if (job->status != NZ_OK)
        return NULL;
    return nz_job_hold(job,
                       pattern ? nz_tensor_new(pattern->layout, dtype, rank, shape, values, pattern)
                               : nz_dense_over(values, dtype, rank, shape));
}

nz_tensor *nz_job_dense(nz_job *job, nz_dtype dtype, int rank, const int64_t *shape)
{
    nz_buffer *values = nz_job_buffer(job, nz_product(rank, shape), nz_dtype_size(dtype));
    return nz_job_tensor(job, dtype, rank, shape, values, NULL);
}

nz_tensor *nz_job_like(nz_job *job, const nz_tensor *x, nz_dtype dtype)
{
    nz_buffer *values = nz_job_buffer(job, nz_stored_count(x), nz_dtype_size(dtype));
    return nz_job_tensor(job, dtype, x->rank, x->shape, values,
                         x->layout == NZ_DENSE ? NULL : x->pattern);
}

const nz_tensor *nz_job_cast(nz_job *job, const nz_tensor *x, nz_dtype dtype)
{
    if (!x || x->dtype == dtype)
        return x;
    nz_tensor *y = nz_job_like(job, x, dtype);
    NZ_LAUNCH(job, cast, nz_data(y), nz_data(x), dtype, x->dtype, nz_stored_count(x));
    return y;
}

const nz_tensor *nz_job_strided_copy(nz_job *job, const nz_tensor *x, const int64_t *shape,
                                     const int64_t *strides)
{
    nz_tensor *copy = nz_job_dense(job, x->dtype, x->rank, shape);
    if (copy)
        NZ_LAUNCH(job, copy, nz_data(copy), nz_data(x),
                  nz_walk_of(x->rank, shape, copy->strides, strides), nz_dtype_size(x->dtype));
    return copy;
}

void *nz_job_find(nz_job *job, nz_cache *cache, nz_plan_key key)
{
    void *plan = nz_cache_find(cache, key);
    return plan ? nz_job_hold(job, plan) : NULL;
}

void nz_job_read(nz_job *job, void *host, const void *data, size_t size)
{
    if (job->status == NZ_OK)
        job->stream->device->type->read_back(job->stream, host, data, size);
    else
        memset(host, 0, size);
}

int64_t nz_job_count(nz_job *job, const int64_t *count)
{
    int64_t value;
    nz_job_read(job, &value, count, sizeof value);
    return value;
}

void nz_job_launch(nz_job *job, nz_kernel kernel, const void *args, size_t size)
{
    if (job->status == NZ_OK)
        job->stream->device->type->launch(job->stream, kernel, args, size);
}

const nz_tensor *nz_pass_input(nz_job *job)
{
    return job->in[0];
}
