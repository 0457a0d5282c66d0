/* Reads .pdiparams. Its records have no names: they are the persistable variables in sorted order,
 * so each is checked against what the model declares. */
#include "translator/model.h"

#include "core/sizes.h"

#include <errno.h>
#include <paddle.pb-c.h>
#include <stdlib.h>
#include <string.h>

/* Far more than a dtype and the sizes of any rank take. */
enum { MAX_DESCRIPTION_BYTES = 4096 };

/* Takes a little-endian unsigned field. Gives -1 if the file has ended. */
static int64_t take_field(nz_bytes *file, int size)
{
    int64_t value = 0;
    const char *field = nz_bytes_take(file, size);
    if (field)
        memcpy(&value, field, size);
    return field ? value : -1;
}

/* What comes before the elements. NULL if that is cut short or is something else. */
static Nzpd__Tensor *take_description(nz_bytes *file)
{
    int64_t version = take_field(file, 4), levels = take_field(file, 8);
    while (levels > 0 && nz_bytes_take(file, take_field(file, 8)))
        levels--;
    if (version != 0 || levels != 0 || take_field(file, 4) != 0)
        return NULL;
    int64_t size = take_field(file, 4);
    const char *bytes = size <= MAX_DESCRIPTION_BYTES ? nz_bytes_take(file, size) : NULL;
    return bytes ? nzpd__tensor__unpack(NULL, size, (const uint8_t *)bytes) : NULL;
}

static nz_status check_description(const Nzpd__Tensor *stored, const nz_port *declared)
{
    nz_dtype dtype = nz_dtype_of_code(stored->dtype);
    int rank = (int)nz_min((int64_t)stored->n_sizes, NZ_MAX_RANK);
    bool same = dtype == declared->dtype && stored->n_sizes == (size_t)declared->rank;
    for (int axis = 0; same && axis < rank; axis++)
        same = stored->sizes[axis] == declared->shape[axis] && declared->shape[axis] >= 0;
    if (same)
        return NZ_OK;
    return NZ_FAIL(
        NZ_INVALID, "these weights do not match the model: '%s' should be %s %s, but is %s %s",
        declared->name, nz_dtype_name(declared->dtype), NZ_SHAPE_OF(declared),
        dtype ? nz_dtype_name(dtype) : "another dtype", nz_format_shape(rank, stored->sizes).text);
}

static nz_status take_record(nz_context *ctx, const nz_mapping *mapping, nz_bytes *file,
                             const nz_port *declared, nz_tensor **out)
{
    errno = 0;
    Nzpd__Tensor *stored = take_description(file);
    if (!stored && errno == ENOMEM)
        return NZ_NO_MEMORY();
    if (!stored)
        return NZ_FAIL(
            NZ_INVALID,
            "there is no record for '%s'; the file is truncated, or is not this model's .pdiparams",
            declared->name);
    nz_status status = check_description(stored, declared);
    nzpd__tensor__free_unpacked(stored, NULL);
    if (status != NZ_OK)
        return status;
    int64_t size =
        nz_times(nz_product(declared->rank, declared->shape), nz_dtype_size(declared->dtype));
    const char *elements = nz_bytes_take(file, size);
    if (!elements)
        return NZ_FAIL(NZ_INVALID, "the file is truncated within '%s'", declared->name);
    return nz_dense_from_file(ctx, mapping, declared->dtype, declared->rank, declared->shape,
                              elements, out);
}

static nz_status add_param(nz_context *ctx, const nz_model *model, const char *name,
                           const nz_mapping *mapping, nz_bytes *file, nz_graph *graph)
{
    nz_value value = {.kind = NZ_VALUE_PARAM, .name = nz_graph_string(graph, name, strlen(name))};
    nz_port declared;
    int index;
    nz_status status = value.name ? nz_model_tensor(model, name, &declared) : NZ_OUT_OF_MEMORY;
    if (status == NZ_OK)
        status = take_record(ctx, mapping, file, &declared, &value.tensor);
    if (status == NZ_OK)
        status = nz_graph_add_value(graph, value, &index);
    nz_release(value.tensor);
    return status;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

nz_status nz_read_params(nz_context *ctx, const nz_model *model, nz_weights *weights,
                         nz_graph *graph)
{
    NZ_ARRAY(const char *) names = {0};
    nz_status status = NZ_OK;
    for (int i = 0; i < model->variables.count && status == NZ_OK; i++)
        if (model->variables.items[i].weight)
            status = NZ_APPEND(names, model->variables.items[i].port.name);
    if (status == NZ_OK && names.count > 0) {
        qsort(names.items, names.count, sizeof *names.items, compare_names);
        status = nz_weights_open(weights);
    }
    nz_bytes file = weights->contents;
    for (int i = 0; i < names.count && status == NZ_OK; i++)
        status = add_param(ctx, model, names.items[i], weights->mapping, &file, graph);
    if (status == NZ_OK && file.size > 0)
        status = NZ_FAIL(NZ_INVALID,
                         "these weights do not match the model: %" PRId64
                         " bytes are left after its %d tensors",
                         file.size, names.count);
    if (status != NZ_OK)
        nz_blame_weights(weights);
    free(names.items);
    return status;
}
