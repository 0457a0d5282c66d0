/* Autocompare, forced fallback and the check of fused groups, as the rest of the library sees them.
 */
#ifndef NZ_OPS_CHECKS_CHECKS_H
#define NZ_OPS_CHECKS_CHECKS_H

#include "ops/op.h"

#include <nzrt/checks.h>

/* Compares a fused group's result with that of its ops run one by one, and reports a mismatch as
 * autocompare does. It waits for both. `inputs` are those of the group, for the report. */
nz_status nz_check_fused(nz_collector *collector, const char *group_name, const char *variable,
                         const nz_tensor *fused, const nz_tensor *unfused,
                         const nz_tensor *const *inputs, int input_count);

#endif
