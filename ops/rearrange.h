/* The same entries in another form. Coalesce, layout conversions, transpose, reshape and index
 * casts are all this one operation, and its plan is cached on the source pattern. */
#ifndef NZ_OPS_REARRANGE_H
#define NZ_OPS_REARRANGE_H

#include "ops/job.h"

/* Every field is int64 so that this can be a plan's key. */
typedef struct nz_form {
    int64_t layout, index_dtype;
    int64_t keep_order;        /* only for CSR to COO and index casts; otherwise it is sorted */
    int64_t perm[NZ_MAX_RANK]; /* the sparse axes are taken in this order, or... */
    int64_t rank;              /* ...if this is not 0, reshaped */
    int64_t shape[NZ_MAX_RANK];
} nz_form;

/* The form that sparse x has once it is sorted. */
nz_form nz_sorted_form(const nz_tensor *x);

/* The dense axes of x follow the new sparse ones. */
const nz_tensor *nz_rearrange(nz_job *job, const nz_tensor *x, const nz_form *form);

/* The same entries in the same order, as COO. It is cached, so tensors that are made on it share
 * it. */
const nz_pattern *nz_pattern_as_coo(nz_job *job, const nz_pattern *pattern);

/* A pattern as the row-by-row kernels take it: CSR with int32 columns, where every sparse axis
 * before the last counts rows. Its entry i is entry order[i] of the source; order is NULL if they
 * are in the same order. Columns are sorted if `sorted` asks for it, or the source is not CSR. With
 * `transposed`, the last two sparse axes are swapped first. The job holds both parts. */
typedef struct nz_rows {
    const nz_pattern *pattern; /* NULL on failure */
    const int64_t *order;
} nz_rows;

nz_rows nz_rows_of(nz_job *job, const nz_pattern *pattern, bool transposed, bool sorted);

#endif
