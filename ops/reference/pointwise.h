/* What the references of the elementwise and binary ops share. */
#ifndef NZ_OPS_REFERENCE_POINTWISE_H
#define NZ_OPS_REFERENCE_POINTWISE_H

#include "ops/reference/reference.h"

/* The operands' values at one place. */
typedef struct nz_point {
    nz_wide x, y;
    nz_dtype dtype;
    const nz_attr *attrs;
} nz_point;

typedef nz_estimate nz_point_rule(const nz_point *p);

/* Gives z, with the rule's value for each one that it stores. The operands broadcast to z, and
 * count as 0 where they store nothing. y may be NULL. */
const nz_plain *nz_pointwise(nz_job *job, nz_point_rule *rule, const nz_plain *x, const nz_plain *y,
                             nz_plain *z);

/* Dense zeros of the job's result type, in the shape that all its inputs broadcast to. */
nz_plain *nz_plain_broadcast(nz_job *job, const nz_plain *const *in);

/* Whether two tensors of one sparse rank list the same entries in the same order. */
bool nz_plain_same_entries(const nz_plain *x, const nz_plain *y);

#endif
