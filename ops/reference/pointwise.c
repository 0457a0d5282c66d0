#include "ops/reference/pointwise.h"

#include <string.h>

enum { GRAIN = 2048 };

typedef struct operand {
    const nz_plain *plain; /* sorted, unless aligned */
    bool aligned;          /* its values lie as those of the result do */
} operand;

typedef struct pointwise_args {
    nz_point_rule *rule;
    operand x, y;
    nz_plain *z;
    const nz_attr *attrs;
} pointwise_args;

bool nz_plain_same_entries(const nz_plain *x, const nz_plain *y)
{
    return x->nnz == y->nnz &&
           memcmp(x->coords, y->coords, x->nnz * x->type.sparse_rank * sizeof *x->coords) == 0;
}

static operand operand_for(nz_job *job, const nz_plain *x, const nz_plain *z)
{
    bool aligned = x && x->type.rank == z->type.rank &&
                   x->type.sparse_rank == z->type.sparse_rank &&
                   memcmp(x->shape, z->shape, sizeof x->shape) == 0 && nz_plain_same_entries(x, z);
    return (operand){aligned ? x : nz_plain_sorted(job, x), aligned};
}

static nz_wide value_for(operand from, const nz_plain *z, int64_t i)
{
    const nz_plain *x = from.plain;
    if (!x || from.aligned)
        return x ? nz_plain_get(x, i) : 0;
    nz_place place = nz_plain_place(z, i);
    int64_t *at = place.at + z->type.rank - x->type.rank;
    for (int axis = 0; axis < x->type.rank; axis++)
        at[axis] = x->shape[axis] == 1 ? 0 : at[axis];
    int64_t index = nz_plain_find(x, at);
    if (index < 0)
        return 0;
    for (int axis = x->type.sparse_rank; axis < x->type.rank; axis++)
        index = index * x->shape[axis] + at[axis];
    return nz_plain_get(x, index);
}

static void apply_rule(const void *args, nz_range range)
{
    const pointwise_args *a = args;
    nz_point p = {.dtype = a->x.plain->type.dtype, .attrs = a->attrs};
    for (int64_t i = range.begin; i < range.end; i++) {
        p.x = value_for(a->x, a->z, i);
        p.y = value_for(a->y, a->z, i);
        nz_plain_set(a->z, i, a->rule(&p));
    }
}

const nz_plain *nz_pointwise(nz_job *job, nz_point_rule *rule, const nz_plain *x, const nz_plain *y,
                             nz_plain *z)
{
    if (!z)
        return NULL;
    pointwise_args args = {rule, operand_for(job, x, z), operand_for(job, y, z), z, job->attrs};
    if (job->status == NZ_OK)
        nz_parallel_for(job->stream, nz_plain_count(z), GRAIN, apply_rule, &args);
    return z;
}

nz_plain *nz_plain_broadcast(nz_job *job, const nz_plain *const *in)
{
    int rank = job->type->rank;
    int64_t shape[NZ_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = 1;
        for (int i = 0; i < job->slots; i++) {
            int own = axis - rank + in[i]->type.rank;
            if (own >= 0 && in[i]->shape[own] != 1)
                shape[axis] = in[i]->shape[own];
        }
    }
    return nz_plain_dense(job, job->type->dtype, rank, shape);
}
