/* Reads a broadcast dense tensor at the entries of a sparse one. */
#ifndef NZ_OPS_BINARY_SAMPLE_H
#define NZ_OPS_BINARY_SAMPLE_H

#include "ops/job.h"

/* Whether `dense` broadcasts to a shape without enlarging it. */
bool nz_broadcasts_to(const nz_tensor *dense, int rank, const int64_t *shape);

/* A tensor of that shape on `pattern`, with the elements of `dense`, which broadcasts to it. */
const nz_tensor *nz_sample(nz_job *job, const nz_tensor *dense, const nz_pattern *pattern, int rank,
                           const int64_t *shape);

/* function(x, y) at the entries of the one that is sparse. The other broadcasts to its shape. */
const nz_tensor *nz_combine_at_entries(nz_job *job, nz_function function, const nz_tensor *x,
                                       const nz_tensor *y);

/* The same for sparse y that broadcasts to x, without its dense form. The first tells whether that
 * is so much larger than both that the second is to be used. */
bool nz_is_worth_looking_up(const nz_tensor *x, const nz_tensor *y);
const nz_tensor *nz_combine_by_looking_up(nz_job *job, nz_function function, const nz_tensor *x,
                                          const nz_tensor *y);

#endif
