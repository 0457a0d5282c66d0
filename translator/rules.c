#include "translator/rules.h"

#include "core/error.h"
#include "core/sizes.h"

#include <string.h>

static nz_attr *find_attr(nz_draft *d, const char *name)
{
    for (int i = 0; i < d->attr_count; i++)
        if (strcmp(d->attrs[i].name, name) == 0)
            return &d->attrs[i];
    return NULL;
}

/* A bool, integer or real attribute of the legacy op. */
static nz_status number_or(const nz_draft *d, const char *name, double absent, double *out)
{
    nz_attr attr;
    nz_status status = nz_paddle_attr(d->source, name, &attr);
    *out = !attr.name ? absent : attr.kind == NZ_ATTR_REAL ? attr.reals[0] : (double)attr.ints[0];
    return status;
}

static nz_status declared_rank(const nz_draft *d, const char *slot, int *rank)
{
    const Nzpd__Slot *found = nz_find_slot(d->source->inputs, d->source->n_inputs, slot);
    nz_port port = {0};
    nz_status status = found ? nz_model_declaration(d->model, found->variables[0], &port)
                             : NZ_FAIL(NZ_INVALID, "input '%s' is missing", slot);
    *rank = port.rank;
    return status;
}

/* Puts an op with one attribute in front of an input. */
static nz_status insert_before(nz_draft *d, int input, const nz_op *op, nz_attr attr)
{
    int value = d->inputs.items[input];
    nz_op_use use = {.op = op, .inputs = &value, .input_count = 1, .attrs = &attr, .attr_count = 1};
    return nz_graph_add_op(d->graph, &use, &d->inputs.items[input]);
}

static nz_status pass_through(nz_draft *d)
{
    d->op = NULL;
    return NZ_OK;
}

/* Paddle's saver puts a scale by 1 before each output, which would copy it for nothing. */
static nz_status drop_identity_scale(nz_draft *d)
{
    double scale, bias = 0;
    nz_status status = number_or(d, "scale", 1, &scale);
    if (status == NZ_OK)
        status = number_or(d, "bias", 0, &bias);
    return status == NZ_OK && scale == 1 && bias == 0 ? pass_through(d) : status;
}

static nz_status name_dtypes(nz_draft *d)
{
    for (nz_attr *attr = d->attrs; attr < d->attrs + d->attr_count; attr++) {
        int64_t code = attr->kind == NZ_ATTR_INT ? attr->ints[0] : INT64_MAX;
        if (code != -1 && nz_dtype_of_code(code) == NZ_ANY_DTYPE)
            return NZ_FAIL(NZ_UNSUPPORTED, "%s is not bool, an integer, float32 or float64",
                           attr->name);
        attr->kind = NZ_ATTR_TEXT;
        attr->text = code == -1 ? "" : nz_dtype_name(nz_dtype_of_code(code));
    }
    return NZ_OK;
}

/* Paddle's defaults are for training on NCHW, and ours for inference on NHWC. */
static nz_status default_to_paddle_norm(nz_draft *d)
{
    if (!find_attr(d, "data_layout"))
        d->attrs[d->attr_count++] = (nz_attr){"data_layout", NZ_ATTR_TEXT, .text = "NCHW"};
    if (!find_attr(d, "is_test"))
        d->attrs[d->attr_count++] = (nz_attr){"is_test", NZ_ATTR_BOOL, .ints = {false}};
    return NZ_OK;
}

/* Paddle lines the lower-ranked operand up at `axis`, and NumPy at the end. */
static nz_status align_operands(nz_draft *d)
{
    int ranks[2] = {0};
    double axis;
    nz_status status = number_or(d, "axis", -1, &axis);
    for (int i = 0; i < 2 && status == NZ_OK; i++)
        status = declared_rank(d, i ? "Y" : "X", &ranks[i]);
    int lower = ranks[1] <= ranks[0], gap = ranks[!lower] - ranks[lower];
    if (status != NZ_OK || axis == -1 || gap == 0 || axis == gap)
        return status;
    if (!(axis >= 0 && axis < gap))
        return NZ_FAIL(NZ_INVALID, "axis %g does not suit ranks %d and %d", axis, ranks[0],
                       ranks[1]);
    nz_attr shape = {.name = "shape", .kind = NZ_ATTR_INTS, .count = ranks[!lower] - (int)axis};
    for (int i = ranks[lower]; i < shape.count; i++)
        shape.ints[i] = 1;
    return insert_before(d, lower, &nz_op_reshape, shape);
}

static nz_status transpose_if(nz_draft *d, int input, const char *flag)
{
    double wanted;
    int rank = 0;
    nz_status status = number_or(d, flag, 0, &wanted);
    if (status == NZ_OK && wanted != 0)
        status = declared_rank(d, input ? "Y" : "X", &rank);
    if (status != NZ_OK || rank < 2)
        return status;
    nz_attr perm = {.name = "perm", .kind = NZ_ATTR_INTS, .count = rank};
    for (int axis = 0; axis < rank; axis++)
        perm.ints[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return insert_before(d, input, &nz_op_transpose, perm);
}

static nz_status transpose_operands(nz_draft *d)
{
    nz_status status = transpose_if(d, 0, "trans_x");
    return status != NZ_OK ? status : transpose_if(d, 1, "trans_y");
}

static const nz_rule rules[] = {
    {.type = "sparse_add", &nz_op_add},
    {.type = "sparse_batch_norm", &nz_op_batch_norm, .adjust = default_to_paddle_norm},
    {.type = "sparse_cast", &nz_op_cast, .adjust = name_dtypes},
    {.type = "sparse_coalesce", &nz_op_coalesce},
    {.type = "sparse_conv3d", &nz_op_conv3d},
    {.type = "sparse_indices", &nz_op_indices},
    {.type = "sparse_matmul", &nz_op_matmul},
    {.type = "sparse_relu", &nz_op_relu},
    {.type = "sparse_reshape", &nz_op_reshape},
    {.type = "sparse_scale", &nz_op_scale},
    {.type = "sparse_sparse_coo_tensor",
     &nz_op_sparse_coo_tensor,
     .renamed = {"shape", "dense_shape"}},
    {.type = "sparse_to_dense", &nz_op_to_dense},
    {.type = "sparse_to_sparse_coo", &nz_op_to_sparse_coo},
    {.type = "sparse_to_sparse_csr", &nz_op_to_sparse_csr},
    {.type = "sparse_transpose", &nz_op_transpose},
    {.type = "sparse_values", &nz_op_values},

    {"assign", &nz_op_scale, {"X"}, .result = "Out", .adjust = pass_through},
    {"batch_norm",
     &nz_op_batch_norm,
     {"X", "Mean", "Variance", "Scale", "Bias"},
     .result = "Y",
     .adjust = default_to_paddle_norm},
    {"cast", &nz_op_cast, {"X"}, .result = "Out", {"value_dtype", "out_dtype"}, name_dtypes},
    {"concat", &nz_op_concat, {"X"}, .result = "Out"},
    {"elementwise_add", &nz_op_add, {"X", "Y"}, .result = "Out", .adjust = align_operands},
    {"matmul_v2", &nz_op_matmul, {"X", "Y"}, .result = "Out", .adjust = transpose_operands},
    {"relu", &nz_op_relu, {"X"}, .result = "Out"},
    {"reshape2", &nz_op_reshape, {"X"}, .result = "Out"},
    {"scale", &nz_op_scale, {"X"}, .result = "Out", .adjust = drop_identity_scale},
    {"transpose2", &nz_op_transpose, {"X"}, .result = "Out", {"perm", "axis"}},
};

const nz_rule *nz_find_rule(const char *type)
{
    for (int i = 0; i < NZ_COUNT_OF(rules); i++)
        if (strcmp(rules[i].type, type) == 0)
            return &rules[i];
    return NULL;
}
