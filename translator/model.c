#include "translator/model.h"

#include "core/error.h"

#include <string.h>

enum { KIND_DENSE = 7, KIND_COO = 30, KIND_CSR = 31 };

enum {
    ATTR_INT = 0,
    ATTR_FLOAT = 1,
    ATTR_STRING = 2,
    ATTR_INTS = 3,
    ATTR_BOOLEAN = 6,
    ATTR_LONG = 9,
    ATTR_LONGS = 11,
    ATTR_FLOAT64 = 15,
    ATTR_SCALAR = 16
};

nz_status nz_model_open(nz_bytes file, nz_model *out)
{
    *out =
        (nz_model){.program = nzpd__program__unpack(NULL, file.size, (const uint8_t *)file.data)};
    if (!out->program || out->program->n_blocks == 0)
        return NZ_FAIL(NZ_INVALID, "not a Paddle .pdmodel program, or a truncated one");
    out->main = out->program->blocks[0];
    nz_status status = NZ_OK;
    for (size_t i = 0; i < out->main->n_variables && status == NZ_OK; i++)
        status = nz_names_set(&out->variables, out->main->variables[i]->name, (int)i);
    return status;
}

void nz_model_close(nz_model *model)
{
    nz_names_destroy(&model->variables);
    nzpd__program__free_unpacked(model->program, NULL);
}

nz_dtype nz_dtype_of_code(int64_t code)
{
    static const nz_dtype dtypes[] = {
        [0] = NZ_BOOL,    [1] = NZ_INT16,  [2] = NZ_INT32, [3] = NZ_INT64,   [5] = NZ_FLOAT32,
        [6] = NZ_FLOAT64, [20] = NZ_UINT8, [21] = NZ_INT8, [37] = NZ_UINT32, [38] = NZ_UINT64};
    return (uint64_t)code < sizeof dtypes / sizeof *dtypes ? dtypes[code] : NZ_ANY_DTYPE;
}

static const Nzpd__Tensor *tensor_of(const Nzpd__VariableType *type, nz_layout *layout)
{
    int kind = type ? type->kind : -1;
    *layout = kind == KIND_COO ? NZ_COO : kind == KIND_CSR ? NZ_CSR : NZ_DENSE;
    if (kind == KIND_DENSE)
        return type->dense ? type->dense->tensor : NULL;
    return kind == KIND_COO ? type->coo : kind == KIND_CSR ? type->csr : NULL;
}

nz_status nz_model_declaration(const nz_model *model, const char *variable, nz_port *out)
{
    int index = nz_names_get(&model->variables, variable);
    *out = (nz_port){.name = variable};
    const Nzpd__Tensor *tensor =
        index < 0 ? NULL : tensor_of(model->main->variables[index]->type, &out->layout);
    if (!tensor)
        return NZ_FAIL(NZ_INVALID, "variable '%s' is not declared as a dense, COO or CSR tensor",
                       variable);
    out->dtype = nz_dtype_of_code(tensor->dtype);
    if (out->dtype == NZ_ANY_DTYPE)
        return NZ_FAIL(
            NZ_UNSUPPORTED,
            "variable '%s' has dtype code %d, which is not bool, an integer, float32 or float64",
            variable, tensor->dtype);
    if (tensor->n_sizes > NZ_MAX_RANK)
        return NZ_FAIL(NZ_UNSUPPORTED, "variable '%s' has over %d axes", variable, NZ_MAX_RANK);
    for (; (size_t)out->rank < tensor->n_sizes; out->rank++)
        out->shape[out->rank] = tensor->sizes[out->rank] < 0 ? -1 : tensor->sizes[out->rank];
    return NZ_OK;
}

const Nzpd__Slot *nz_find_slot(Nzpd__Slot *const *slots, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (slots[i]->n_variables > 0 && strcmp(slots[i]->name, name) == 0)
            return slots[i];
    return NULL;
}

static nz_attr integer(int64_t value)
{
    return (nz_attr){.kind = NZ_ATTR_INT, .ints = {value}};
}

static nz_attr real(double value)
{
    return (nz_attr){.kind = NZ_ATTR_REAL, .reals = {value}};
}

static nz_attr integers(const Nzpd__Attr *attr)
{
    nz_attr list = {.kind = NZ_ATTR_INTS,
                    .count = (int)(attr->kind == ATTR_INTS ? attr->n_int32s : attr->n_int64s)};
    for (int i = 0; i < list.count && i < NZ_MAX_RANK; i++)
        list.ints[i] = attr->kind == ATTR_INTS ? attr->int32s[i] : attr->int64s[i];
    return list;
}

static bool convert(const Nzpd__Attr *attr, nz_attr *out)
{
    const Nzpd__Scalar *scalar = attr->scalar;
    if (attr->kind == ATTR_INT || attr->kind == ATTR_LONG)
        *out = integer(attr->kind == ATTR_INT ? attr->int32_value : attr->int64_value);
    else if (attr->kind == ATTR_FLOAT || attr->kind == ATTR_FLOAT64)
        *out = real(attr->kind == ATTR_FLOAT ? attr->float_value : attr->double_value);
    else if (attr->kind == ATTR_INTS || attr->kind == ATTR_LONGS)
        *out = integers(attr);
    else if (attr->kind == ATTR_STRING)
        *out = (nz_attr){.kind = NZ_ATTR_TEXT, .text = attr->text};
    else if (attr->kind == ATTR_BOOLEAN)
        *out = (nz_attr){.kind = NZ_ATTR_BOOL, .ints = {attr->flag != 0}};
    else if (attr->kind == ATTR_SCALAR && scalar && (scalar->has_real || scalar->has_integer))
        *out = scalar->has_real ? real(scalar->real) : integer(scalar->integer);
    else
        return false;
    return true;
}

nz_status nz_paddle_attr(const nz_paddle_op *op, const char *name, nz_attr *out)
{
    *out = (nz_attr){0};
    for (size_t i = 0; i < op->n_attrs; i++) {
        if (strcmp(op->attrs[i]->name, name) != 0)
            continue;
        if (!convert(op->attrs[i], out))
            return NZ_FAIL(NZ_UNSUPPORTED,
                           "attribute '%s' is not a constant number, list or string", name);
        out->name = name;
    }
    return NZ_OK;
}
