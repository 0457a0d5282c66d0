/* The part of batch_norm that a fused convolution shares. */
#ifndef NZ_OPS_LAYERS_BATCH_NORM_H
#define NZ_OPS_LAYERS_BATCH_NORM_H

#include "ops/job.h"

/* Whether batch_norm with these attributes takes its statistics from x. */
bool nz_norm_measures_batch(const nz_attr *attrs);

/* The `norm` of an nz_epilogue, for a bias that is followed by a batch norm. `statistics` are mean,
 * variance, scale and bias. Any tensor may be absent. */
const void *nz_fold_norm(nz_job *job, int64_t channels, const nz_tensor *bias,
                         const nz_tensor *const statistics[4], double epsilon);

#endif
