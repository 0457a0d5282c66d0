/* The same entries in another form. Coalesce, layout conversions, transpose, reshape and index
 * casts are all this one operation, and its plan is cached on the source pattern. */
#ifndef NZ_OPS_REARRANGE_H
#define NZ_OPS_REARRANGE_H

#include "ops/job.h"

/* Every field is int64 so that this can be a plan's key. */
typedef struct nz_form {
    int64_t layout, index_dtype;
    int64_t keep_order;        /* only the index dtype changes; otherwise the result is sorted */
    int64_t perm[NZ_MAX_RANK]; /* the sparse axes are first taken in this order... */
    int64_t rank;              /* ...and then, if this is not 0, reshaped */
    int64_t shape[NZ_MAX_RANK];
} nz_form;

/* The form that sparse x has once it is sorted. */
nz_form nz_sorted_form(const nz_tensor *x);

/* The dense axes of x follow the new sparse ones. */
const nz_tensor *nz_rearrange(nz_job *job, const nz_tensor *x, const nz_form *form);

#endif
