/* A job is one run of a driver.
 *
 * It holds everything that the driver makes, and hands it all to the collector at the end, so a
 * driver releases nothing. Its first failure sticks: after that, whatever allocates gives NULL,
 * launches do nothing and counts read as 0. A driver checks only before it follows a pointer. */
#ifndef NZ_OPS_JOB_H
#define NZ_OPS_JOB_H

#include "core/error.h"
#include "core/sizes.h"
#include "kernels/kernels.h"
#include "ops/op.h"
#include "sparse/pattern.h"

struct nz_job {
    const nz_stream *stream;
    const nz_tensor *const *in; /* dense ones are row-major; absent ones are NULL */
    int slots;
    const nz_attr *attrs; /* in the descriptor's order */
    const nz_type *type;  /* of the results */
    const nz_tensor *results[NZ_MAX_RESULTS];
    nz_status status;
    NZ_ARRAY(const void *) held;
};

/* Fails the job, unless it has failed already. Gives NULL, for the driver to return. */
void *nz_job_refuse(nz_job *job, const char *format, ...) NZ_PRINTF(2);

/* Takes over a reference and returns it. NULL stands for a failed allocation. */
void *nz_job_hold(nz_job *job, void *object);

void nz_job_finish(nz_job *job, nz_collector *collector);

/* Uninitialised memory for `count` items. */
nz_buffer *nz_job_buffer(nz_job *job, int64_t count, int64_t item_size);
void *nz_job_scratch(nz_job *job, int64_t count, int64_t item_size);
nz_pattern *nz_job_pattern(nz_job *job, nz_layout layout, nz_dtype index_dtype, int rank,
                           const int64_t *shape, int64_t nnz);

/* A tensor over `values`: sparse if there is a pattern, else row-major. */
nz_tensor *nz_job_tensor(nz_job *job, nz_dtype dtype, int rank, const int64_t *shape,
                         const nz_buffer *values, const nz_pattern *pattern);

/* Tensors with uninitialised values. The second has the layout, shape and pattern of x. */
nz_tensor *nz_job_dense(nz_job *job, nz_dtype dtype, int rank, const int64_t *shape);
nz_tensor *nz_job_like(nz_job *job, const nz_tensor *x, nz_dtype dtype);

/* A row-major copy of dense x, read with another shape and strides of the same rank. */
const nz_tensor *nz_job_strided_copy(nz_job *job, const nz_tensor *x, const int64_t *shape,
                                     const int64_t *strides);

/* A cached plan, which the job holds, or NULL. */
void *nz_job_find(nz_job *job, nz_cache *cache, nz_plan_key key);

/* Waits for the launches so far and copies from the device: the only way that a driver sees data.
 */
void nz_job_read(nz_job *job, void *host, const void *data, size_t size);
int64_t nz_job_count(nz_job *job, const int64_t *count);

void nz_job_launch(nz_job *job, nz_kernel kernel, const void *args, size_t size);

static inline void *nz_buffer_data(const nz_buffer *buffer)
{
    return buffer ? buffer->data : NULL;
}

static inline void *nz_data(const nz_tensor *x)
{
    return x ? x->buffer->data : NULL;
}

static inline const nz_real_kernels *nz_kernels_for(const nz_job *job, nz_dtype dtype)
{
    const nz_kernels *kernels = job->stream->device->kernels;
    return dtype == NZ_FLOAT32 ? &kernels->float32 : &kernels->float64;
}

/* The arguments after the kernel's name initialise its nz_NAME_args. */
#define NZ_LAUNCH(job, name, ...)                                                                  \
    nz_job_launch(job, (job)->stream->device->kernels->name, &(nz_##name##_args){__VA_ARGS__},     \
                  sizeof(nz_##name##_args))

/* For the kernels that are compiled for each floating-point type: that of the result. */
#define NZ_LAUNCH_REAL(job, name, ...)                                                             \
    nz_job_launch(job, nz_kernels_for(job, (job)->type->dtype)->name,                              \
                  &(nz_##name##_args){__VA_ARGS__}, sizeof(nz_##name##_args))

/* The driver of a variant that has nothing to do. */
const nz_tensor *nz_pass_input(nz_job *job);

#endif
