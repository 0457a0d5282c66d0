#include "ops/entries.h"
#include "ops/structure/pieces.h"

#include <string.h>

static const nz_tensor *find_nonzero(nz_job *job)
{
    const nz_tensor *x = job->in[0];
    if (x->layout != NZ_DENSE && !(x = nz_sorted_as(job, x, x->layout)))
        return NULL;
    nz_list_coords_args list = {.rank = x->rank};
    memcpy(list.shape, x->shape, sizeof list.shape);
    if (x->layout != NZ_DENSE)
        list.entries = nz_entry_coords(job, x->pattern);
    uint8_t *marks = nz_job_scratch(job, nz_stored_count(x), 1);
    NZ_LAUNCH(job, mark_nonzero, marks, nz_data(x), x->dtype, nz_stored_count(x), 1);
    const nz_buffer *positions = nz_marked_positions(job, marks, nz_stored_count(x), &list.count);
    int64_t shape[] = {list.count, x->rank};
    if (x->layout == NZ_DENSE && x->rank == 1)
        return nz_job_tensor(job, NZ_INT64, 2, shape, positions, NULL);
    nz_tensor *out = nz_job_dense(job, NZ_INT64, 2, shape);
    list.out = nz_data(out);
    list.positions = nz_buffer_data(positions);
    nz_job_launch(job, job->stream->device->kernels->list_coords, &list, sizeof list);
    return out;
}

static nz_status infer(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    (void)in;
    (void)attrs;
    out->dtype = NZ_INT64;
    out->rank = 2;
    return NZ_OK;
}

const nz_op nz_op_nonzero = {
    .name = "nonzero",
    .summary = "Where the elements that are not zero are, as int64 [n, rank], in row-major order.",
    .inputs = {{"x"}},
    .dtypes = NZ_ALL_DTYPES,
    .variants = {{"A", NZ_DENSE, find_nonzero}},
    .infer = infer,
};

nz_status nz_nonzero(nz_context *ctx, const nz_tensor *x, nz_tensor **out)
{
    return nz_call_eagerly(ctx, &nz_op_nonzero, &x, 1, NULL, 0, out);
}
