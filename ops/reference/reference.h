/* Each op has a reference: the function nz_reference_NAME, which is short and plainly right. It
 * follows entries, never the dense size, and gives each value a bound on a right kernel's error.
 *
 * A reference checks nothing, since it runs only on a call that the op's driver has accepted. It
 * gives the driver's types, shapes and order of entries, and shares an input's pattern wherever the
 * driver does. From the job it reads attrs, slots, dtype and type, which are never widened. */
#ifndef NZ_OPS_REFERENCE_REFERENCE_H
#define NZ_OPS_REFERENCE_REFERENCE_H

#include "ops/reference/plain.h"

/* Absent inputs are NULL. Sets each result that the job wants, unless the job fails. A result may
 * be an input. */
typedef void nz_reference(nz_job *job, const nz_plain *const *in, const nz_plain **out);

#define NZ_DECLARE_REFERENCE(name) nz_reference nz_reference_##name;
NZ_OPS(NZ_DECLARE_REFERENCE)

/* The shape of the driver's first result. A reference takes it where it follows from the inputs'
 * shapes and the attributes, as no kernel then had a part in it. */
static inline const int64_t *nz_result_shape(const nz_job *job)
{
    return job->results[0]->shape;
}

/* Zeros of the first result's type and of that shape. */
static inline nz_plain *nz_plain_result(nz_job *job, int64_t nnz)
{
    return nz_plain_new(job, job->type[0], nz_result_shape(job), nnz);
}

nz_reference *nz_reference_of(const nz_op *op);

/* The plain forms of job->in, as they are. Take them before dispatch prepares the inputs. */
const nz_plain **nz_plain_inputs(nz_job *job);

/* Casts the operands to the call's dtype, and runs the reference of its op. The driver must have
 * run in this job and left it unfailed, with its results in job->results. */
void nz_run_reference(nz_job *job, const nz_call *call, const nz_plain *const *in,
                      const nz_plain *out[NZ_MAX_RESULTS]);

#endif
