/* From an op and its operands to a running driver. */
#include "ops/job.h"

#include "core/text.h"

#include <stdlib.h>

enum { LIST_SIZE = 512 };

nz_type nz_type_of(const nz_tensor *x)
{
    if (!x)
        return (nz_type){0};
    return (nz_type){
        x->layout, x->dtype, nz_tensor_index_dtype(x), x->rank, nz_tensor_sparse_rank(x), 0};
}

static bool matches(const nz_variant *variant, const nz_type *in, int slots)
{
    for (int i = 0; i < slots; i++)
        if (in[i].layout != NZ_ANY_LAYOUT && in[i].layout != nz_variant_layout(variant, i))
            return false;
    return true;
}

static void explain_layouts(const nz_op *op, const nz_type *in, int slots)
{
    char given[LIST_SIZE] = "", candidates[LIST_SIZE] = "";
    for (int i = 0; i < slots; i++)
        if (in[i].layout != NZ_ANY_LAYOUT)
            nz_list_add(given, sizeof given, nz_layout_name(in[i].layout));
    for (int v = 0; v < NZ_MAX_VARIANTS && op->variants[v].run; v++) {
        char layouts[LIST_SIZE / 4] = "", candidate[LIST_SIZE / 2];
        for (int i = 0; i < nz_op_input_count(op); i++)
            nz_list_add(layouts, sizeof layouts,
                        nz_layout_name(nz_variant_layout(&op->variants[v], i)));
        snprintf(candidate, sizeof candidate, "(%s)", layouts);
        nz_list_add(candidates, sizeof candidates, candidate);
    }
    nz_error_set("no kernel takes (%s); the candidates are %s; convert with to_dense, "
                 "to_sparse_coo or to_sparse_csr",
                 given, candidates);
}

static nz_status check_dtype(const char *input, nz_dtype dtype, unsigned allowed)
{
    if (allowed & NZ_DTYPE_BIT(dtype))
        return NZ_OK;
    char names[LIST_SIZE] = "";
    for (int other = NZ_BOOL; other < NZ_DTYPE_END; other++)
        if (allowed & NZ_DTYPE_BIT(other))
            nz_list_add(names, sizeof names, nz_dtype_name(other));
    return NZ_FAIL(NZ_INVALID, "input '%s' is %s, but must be one of %s; use cast", input,
                   nz_dtype_name(dtype), names);
}

/* `lead` gets the position of the first input that is not indices. */
static nz_status check_inputs(const nz_op *op, const nz_type *in, int slots, int *lead)
{
    *lead = -1;
    for (int i = 0; i < slots; i++) {
        const nz_input_spec *spec = nz_op_input(op, i);
        if (in[i].layout == NZ_ANY_LAYOUT) {
            if (!spec->optional)
                return NZ_FAIL(NZ_INVALID, "input '%s' is missing", spec->name);
            continue;
        }
        if (!spec->indices && *lead < 0)
            *lead = i;
        if (!spec->indices && in[i].dtype != in[*lead].dtype)
            return NZ_FAIL(NZ_INVALID, "input '%s' is %s but '%s' is %s; use cast",
                           nz_op_input(op, *lead)->name, nz_dtype_name(in[*lead].dtype), spec->name,
                           nz_dtype_name(in[i].dtype));
        nz_status status =
            check_dtype(spec->name, in[i].dtype, spec->indices ? NZ_INDEX_DTYPES : op->dtypes);
        if (status != NZ_OK)
            return status;
    }
    return NZ_OK;
}

static nz_status resolve(const nz_op *op, const nz_type *in, int slots, const nz_attr *attrs,
                         nz_call *out)
{
    int lead, v = 0;
    while (v < NZ_MAX_VARIANTS && op->variants[v].run && !matches(&op->variants[v], in, slots))
        v++;
    if (v == NZ_MAX_VARIANTS || !op->variants[v].run) {
        explain_layouts(op, in, slots);
        return NZ_UNSUPPORTED;
    }
    nz_status status = check_inputs(op, in, slots, &lead);
    if (status != NZ_OK)
        return status;
    nz_type result = in[nz_max(lead, 0)];
    if (op->variants[v].result != result.layout)
        result.pattern = 0;
    result.layout = op->variants[v].result;
    if (result.layout == NZ_DENSE)
        result = (nz_type){.layout = NZ_DENSE, .dtype = result.dtype, .rank = result.rank};
    *out = (nz_call){op, &op->variants[v], {result}};
    return op->infer ? op->infer(in, attrs, out->results) : NZ_OK;
}

nz_status nz_resolve(const nz_op *op, const nz_type *in, int slots, const nz_attr *attrs,
                     nz_call *out)
{
    nz_status status = resolve(op, in, slots, attrs, out);
    if (status != NZ_OK)
        nz_error_prefix("%s", op->name);
    return status;
}

nz_status nz_execute(nz_context *ctx, nz_collector *collector, const nz_call *call,
                     const nz_tensor **in, int slots, const nz_attr *attrs, nz_tensor **results)
{
    nz_job job = {
        .stream = &ctx->stream, .in = in, .slots = slots, .attrs = attrs, .type = call->results};
    for (int i = 0; i < slots; i++)
        if (in[i] && in[i]->layout == NZ_DENSE && !nz_is_row_major(in[i]))
            in[i] = nz_job_strided_copy(&job, in[i], in[i]->shape, in[i]->strides);
    if (job.status == NZ_OK)
        job.results[0] = call->variant->run(&job);
    for (int i = 0; i <= call->op->extra_results; i++)
        results[i] = job.status == NZ_OK ? nz_retain(job.results[i]) : NULL;
    nz_job_finish(&job, collector);
    if (job.status != NZ_OK)
        nz_error_prefix("%s", call->op->name);
    return job.status;
}

static nz_status resolve_and_execute(nz_context *ctx, const nz_op *op, const nz_tensor *const *in,
                                     int count, int slots, const nz_attr *attrs,
                                     nz_tensor **results)
{
    const nz_tensor **operands = calloc(slots, sizeof(const nz_tensor *) + sizeof(nz_type));
    if (!operands)
        return NZ_NO_MEMORY();
    nz_type *types = (nz_type *)(operands + slots);
    for (int i = 0; i < count; i++) {
        operands[i] = in[i];
        types[i] = nz_type_of(in[i]);
    }
    nz_call call;
    nz_status status = nz_resolve(op, types, slots, attrs, &call);
    if (status == NZ_OK) {
        nz_collector collector = nz_collector_open(ctx);
        status = nz_execute(ctx, &collector, &call, operands, slots, attrs, results);
        nz_collector_close(&collector);
    }
    free(operands);
    return status;
}

nz_status nz_call_eagerly(nz_context *ctx, const nz_op *op, const nz_tensor *const *in, int count,
                          const nz_attr *attrs, int attr_count, nz_tensor **results)
{
    nz_attr bound[NZ_MAX_ATTRS];
    int slots;
    for (int i = 0; i <= op->extra_results; i++)
        results[i] = NULL;
    if (!ctx)
        return NZ_FAIL(NZ_INVALID, "%s: the context is NULL", op->name);
    nz_status status = nz_op_count_slots(op, in ? count : 0, &slots);
    if (status == NZ_OK)
        status = nz_bind_attrs(op, attrs, attr_count, bound);
    if (status != NZ_OK)
        return status;
    return resolve_and_execute(ctx, op, in, in ? count : 0, slots, bound, results);
}

nz_status nz_op_call(nz_context *ctx, const char *name, nz_tensor *const *inputs, int input_count,
                     const nz_attr *attrs, int attr_count, nz_tensor **outputs, int output_count)
{
    for (int i = 0; i < output_count; i++)
        outputs[i] = NULL;
    const nz_op *op = name ? nz_op_find(name) : NULL;
    if (!op)
        return NZ_FAIL(NZ_UNSUPPORTED, "there is no op '%s'", name ? name : "");
    if (output_count != 1 + op->extra_results)
        return NZ_FAIL(NZ_INVALID, "%s gives %d result(s), not %d", name, 1 + op->extra_results,
                       output_count);
    return nz_call_eagerly(ctx, op, (const nz_tensor *const *)inputs, input_count, attrs,
                           attr_count, outputs);
}

nz_status nz_to_layout(nz_context *ctx, const nz_tensor *x, nz_layout layout, nz_tensor **out)
{
    const nz_op *op = layout == NZ_DENSE ? &nz_op_to_dense
                      : layout == NZ_COO ? &nz_op_to_sparse_coo
                                         : &nz_op_to_sparse_csr;
    return nz_call_eagerly(ctx, op, &x, 1, NULL, 0, out);
}
