/* Matches the entries of two sparse tensors. They have the same sparse axes, and any mix of layouts
 * and index widths. A result has the layout of x and the wider indices. If the two share a pattern
 * it has that too; otherwise it is sorted, and the plan is cached.
 *
 * Each function gives NULL once the job has failed, when x and y may be NULL too. */
#ifndef NZ_OPS_BINARY_MATCH_H
#define NZ_OPS_BINARY_MATCH_H

#include "ops/job.h"

typedef enum nz_overlap { NZ_UNION, NZ_INTERSECTION } nz_overlap;

/* Whether two patterns of one shape list the same entries in the same order and form. */
bool nz_patterns_are_equal(nz_job *job, const nz_pattern *x, const nz_pattern *y);

/* function(x, y), where an absent entry counts as zeros. x and y have one shape and dtype. */
const nz_tensor *nz_combine_sparse(nz_job *job, nz_function function, nz_overlap overlap,
                                   const nz_tensor *x, const nz_tensor *y);

/* The union, with the values of y where both have an entry. x and y have one shape and dtype. */
const nz_tensor *nz_overlay(nz_job *job, const nz_tensor *x, const nz_tensor *y);

/* Replaces each by its entries in the intersection. False if the job has failed. */
bool nz_intersect(nz_job *job, const nz_tensor **x, const nz_tensor **y);

/* For `infer`: gives `out`, which starts as the type of x, the index width and pattern number. */
void nz_infer_match(const nz_type *x, const nz_type *y, nz_type *out);

#endif
