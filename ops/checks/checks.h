/* Autocompare, forced fallback and the check of fused groups, as the rest of the library sees them.
 */
#ifndef NZ_OPS_CHECKS_CHECKS_H
#define NZ_OPS_CHECKS_CHECKS_H

#include "ops/reference/reference.h"

#include <nzrt/checks.h>

/* Gives the context's device the choice that the options and the environment make. */
nz_status nz_start_checks(nz_context *ctx, const nz_context_options *options);

nz_check nz_check_of(const nz_device *device, const nz_op *op);

/* Sets `comparisons` and `mismatches`. */
void nz_count_checks(const nz_device *device, nz_context_info *info);

/* As nz_run_driver, for a call that has a check. It waits for the results. */
nz_status nz_run_checked_call(nz_collector *collector, const nz_call *call, const nz_tensor **in,
                              int slots, unsigned spent, const nz_attr *attrs, nz_tensor **results);

/* Compares a fused group's result with that of its ops run one by one, and reports a mismatch as
 * autocompare does. It waits for both. `inputs` are those of the group, for the report. */
nz_status nz_check_fused(nz_collector *collector, const char *group_name, const char *variable,
                         const nz_tensor *fused, const nz_tensor *unfused,
                         const nz_tensor *const *inputs, int input_count);

/* Reports the first of a group's inputs that differs from the copy `before` of it, which
 * nz_plain_inputs made in this job. */
nz_status nz_check_fused_inputs(nz_job *job, const char *group_name, const nz_plain *const *before);

#endif
