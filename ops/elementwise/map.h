/* Applies a function to arrays, for drivers. Operands may have any `dtype` that the function's op
 * takes, with no need to widen them. `out` has nz_function_result(function, dtype), and may be an
 * operand that is read in its own order, but overlaps no other. Like a launch, these do nothing
 * once the job has failed. */
#ifndef NZ_OPS_ELEMENTWISE_MAP_H
#define NZ_OPS_ELEMENTWISE_MAP_H

#include "ops/job.h"

/* An operand whose row i is row at[i] of `values`. Without a list (at.data is NULL) it is row i,
 * and -1 in a list stands for zeros. */
typedef struct nz_picked {
    const void *values;
    nz_index_array at;
    bool one_per_row; /* each row of `values` is one element, which serves the whole width */
} nz_picked;

nz_map_operand nz_picked_operand(nz_picked picked, int64_t width);

/* out[i] = function(in[i]) */
void nz_map_unary(nz_job *job, nz_function function, nz_dtype dtype, void *out, const void *in,
                  int64_t count, nz_parameters parameters);

/* out[i] = function(left, right) at step i of a walk through left, then right. Both are row-major,
 * so along the walk's last axis each steps by 1 or 0. */
void nz_map_walk(nz_job *job, nz_function function, nz_dtype dtype, void *out, const void *left,
                 const void *right, nz_walk walk);

/* out[i, :] = function(row i of left, row i of right), for `rows` rows of `width`. A function of
 * one operand ignores `right`, so NZ_FN_COPY is a plain gather. */
void nz_map_rows(nz_job *job, nz_function function, nz_dtype dtype, void *out, nz_picked left,
                 nz_picked right, int64_t rows, int64_t width);

#endif
