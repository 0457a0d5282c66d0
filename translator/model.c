#include "translator/model.h"

#include "core/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_BYTES = 256 * 1000 * 1000 };

nz_number nz_whole_number(int64_t integer)
{
    return (nz_number){integer, (double)integer, NZ_ABSENT};
}

nz_number nz_real_number(double real)
{
    int64_t nearest_end = real > 0 ? INT64_MAX : INT64_MIN;
    return (nz_number){fabs(real) < 0x1p63 ? (int64_t)real : nearest_end, real, NZ_ABSENT};
}

void *nz_model_zeros(nz_model *model, size_t count, size_t size)
{
    if (model->status != NZ_OK)
        return NULL;
    void *block = calloc(count + 1, size);
    if (block && NZ_APPEND(model->memory, block) == NZ_OK)
        return block;
    free(block);
    model->status = NZ_NO_MEMORY();
    return NULL;
}

const char *nz_model_string(nz_model *model, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = nz_model_zeros(model, size, 1);
    return copy ? memcpy(copy, text, size) : "";
}

const char *nz_model_name(nz_model *model, const char *name)
{
    if (model->status == NZ_OK)
        model->status = nz_check_name_length(name);
    return nz_model_string(model, name);
}

void nz_model_declare(nz_model *model, nz_variable variable)
{
    int index = model->variables.count;
    if (nz_names_get(&model->declared, variable.port.name) >= 0)
        return;
    if (NZ_MODEL_APPEND(model, model->variables, variable) == NZ_OK)
        model->status = nz_names_set(&model->declared, variable.port.name, index);
}

void nz_model_refuse(nz_model *model, const char *format, ...)
{
    va_list args;
    if (model->status != NZ_OK)
        return;
    va_start(args, format);
    nz_error_set_list(format, args);
    va_end(args);
    model->status = NZ_INVALID;
}

static int compare_columns(const void *left, const void *right)
{
    const nz_model_port *a = left, *b = right;
    return (a->column > b->column) - (a->column < b->column);
}

/* Paddle 2 saves the feeds in reverse. */
static void sort_ports(nz_model_ports *ports)
{
    if (ports->count > 0)
        qsort(ports->items, ports->count, sizeof *ports->items, compare_columns);
}

nz_status nz_model_open(nz_program_format format, nz_bytes file, nz_model *out)
{
    *out = (nz_model){.format = format};
    if (file.size > MAX_FILE_BYTES)
        nz_model_refuse(out, "the file is past the limit of %d bytes", MAX_FILE_BYTES);
    else
        (format == NZ_PROGRAM_PADDLE_JSON ? nz_read_json : nz_read_pdmodel)(file, out);
    sort_ports(&out->feeds);
    sort_ports(&out->fetches);
    return out->status;
}

void nz_model_close(nz_model *model)
{
    nz_names_destroy(&model->declared);
    for (int i = 0; i < model->memory.count; i++)
        free(model->memory.items[i]);
    free(model->memory.items);
    free(model->ops.items);
    free(model->variables.items);
    free(model->feeds.items);
    free(model->fetches.items);
}

const nz_port *nz_model_declaration(const nz_model *model, const char *variable)
{
    int index = nz_names_get(&model->declared, variable);
    return index < 0 ? NULL : &model->variables.items[index].port;
}

nz_status nz_model_tensor(const nz_model *model, const char *variable, nz_port *out)
{
    const nz_port *port = nz_model_declaration(model, variable);
    if (!port || port->layout == NZ_ANY_LAYOUT)
        return NZ_FAIL(NZ_INVALID, "variable '%s' is not declared as a dense, COO or CSR tensor",
                       variable);
    if (port->dtype == NZ_ANY_DTYPE)
        return NZ_FAIL(NZ_UNSUPPORTED, "variable '%s' has a dtype that nzrt lacks, such as float8",
                       variable);
    if (port->rank < 0)
        return NZ_FAIL(NZ_UNSUPPORTED, "variable '%s' has over %d axes", variable, NZ_MAX_RANK);
    *out = *port;
    return NZ_OK;
}

const nz_paddle_attr *nz_paddle_attr_of(const nz_paddle_op *op, const char *name)
{
    for (int i = 0; i < op->attr_count; i++)
        if (nz_is_word(name, strlen(name), op->attrs[i].name))
            return &op->attrs[i];
    return NULL;
}

nz_dtype nz_dtype_of_code(int64_t code)
{
    static const char *const names[] = {
        [0] = "bool",       [1] = "int16",       [2] = "int32",   [3] = "int64",  [4] = "float16",
        [5] = "float32",    [6] = "float64",     [20] = "uint8",  [21] = "int8",  [22] = "bfloat16",
        [23] = "complex64", [24] = "complex128", [37] = "uint32", [38] = "uint64"};
    const char *name = (uint64_t)code < sizeof names / sizeof *names ? names[code] : NULL;
    return name ? nz_dtype_from_name(name) : NZ_ANY_DTYPE;
}
