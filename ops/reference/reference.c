#include "ops/reference/reference.h"

#define ADDRESS(name) nz_reference_##name,
static nz_reference *const references[] = {NZ_OPS(ADDRESS)};

nz_reference *nz_reference_of(const nz_op *op)
{
    for (int i = 0; i < NZ_COUNT_OF(references); i++)
        if (nz_ops[i] == op)
            return references[i];
    return NULL;
}

const nz_plain **nz_plain_inputs(nz_job *job)
{
    const nz_plain **in = nz_plain_array(job, job->slots, sizeof(nz_plain *));
    for (int i = 0; in && i < job->slots; i++)
        in[i] = nz_plain_of(job, job->in[i]);
    return job->status == NZ_OK ? in : NULL;
}

void nz_run_reference(nz_job *job, const nz_call *call, const nz_plain *const *in,
                      const nz_plain *out[NZ_MAX_RESULTS])
{
    const nz_plain **operands = nz_plain_array(job, job->slots, sizeof(nz_plain *));
    for (int i = 0; operands && i < job->slots; i++)
        operands[i] =
            nz_op_input(call->op, i)->dtypes ? in[i] : nz_plain_cast(job, in[i], call->dtype);
    nz_dtype working_dtype = job->dtype;
    const nz_type *working_type = job->type;
    job->dtype = call->dtype;
    job->type = call->results;
    for (int i = 0; i < NZ_MAX_RESULTS; i++)
        out[i] = NULL;
    if (job->status == NZ_OK)
        nz_reference_of(call->op)(job, operands, out);
    job->dtype = working_dtype;
    job->type = working_type;
}
