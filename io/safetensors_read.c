#include "io/safetensors.h"

#include "core/text.h"
#include "io/json.h"
#include "ops/op.h"

#include <string.h>

enum { HEADER_LIMIT = 100 * 1000 * 1000 };

nz_dtype_code nz_safetensors_dtype(nz_dtype dtype)
{
    if (dtype == NZ_BFLOAT16)
        return (nz_dtype_code){"BF16"};
    nz_dtype_code code = {"BOOL"};
    if (dtype != NZ_BOOL)
        snprintf(code.text, sizeof code.text, "%c%d", nz_dtype_kind(dtype) - 'a' + 'A',
                 (uint8_t)(8 * nz_dtype_size(dtype)));
    return code;
}

/* The length of a list of sizes, or -1 if it is anything else. */
static int read_sizes(const json_t *list, int64_t sizes[NZ_MAX_RANK])
{
    if (!json_is_array(list) || json_array_size(list) > NZ_MAX_RANK)
        return -1;
    int count = (int)json_array_size(list);
    for (int i = 0; i < count; i++) {
        const json_t *item = json_array_get(list, i);
        sizes[i] = json_integer_value(item);
        if (!json_is_integer(item) || sizes[i] < 0)
            return -1;
    }
    return count;
}

static nz_status check_extents(const nz_safetensors *archive)
{
    const char *name;
    json_t *entry;
    json_object_foreach (archive->header, name, entry) {
        int64_t extent[NZ_MAX_RANK];
        if (strcmp(name, "__metadata__") == 0)
            continue;
        if (read_sizes(json_object_get(entry, "data_offsets"), extent) != 2 ||
            extent[0] > extent[1])
            return NZ_FAIL(NZ_INVALID, "tensor '%s' has no valid data_offsets", name);
        if (extent[1] > archive->data.size)
            return NZ_FAIL(NZ_INVALID,
                           "the file is truncated: tensor '%s' ends at byte %" PRId64
                           " of %" PRId64,
                           name, extent[1], archive->data.size);
    }
    return NZ_OK;
}

nz_status nz_safetensors_open(nz_bytes file, nz_safetensors *out)
{
    int64_t length = -1;
    const char *field = nz_bytes_take(&file, sizeof length);
    *out = (nz_safetensors){0};
    if (field)
        memcpy(&length, field, sizeof length);
    const char *text = length <= HEADER_LIMIT ? nz_bytes_take(&file, length) : NULL;
    if (!text)
        return NZ_FAIL(NZ_INVALID,
                       "not a safetensors file, or one that is truncated in its header");
    out->data = file;
    nz_status status = nz_json_parse((nz_bytes){text, length}, &out->header);
    if (status == NZ_INVALID)
        nz_error_prefix("the safetensors header is not a JSON object");
    if (status != NZ_OK)
        return status;
    if (!json_is_object(out->header))
        return NZ_FAIL(NZ_INVALID, "the safetensors header is not a JSON object");
    return check_extents(out);
}

void nz_safetensors_close(nz_safetensors *archive)
{
    json_decref(archive->header);
}

static nz_status refuse_name(const nz_safetensors *archive, const char *name)
{
    char names[512] = "";
    const char *other;
    json_t *entry;
    json_object_foreach (archive->header, other, entry) {
        if (strcmp(other, "__metadata__") != 0)
            nz_list_add(names, sizeof names, other);
    }
    if (!name)
        return NZ_FAIL(NZ_INVALID,
                       "say which tensor to read, as with --read INPUT:name=TENSOR; it has: %s",
                       names);
    return NZ_FAIL(NZ_INVALID, "there is no tensor '%s'; it has: %s", name, names);
}

static nz_status get_dense(nz_context *ctx, const nz_safetensors *archive, const char *name,
                           nz_tensor **out)
{
    const json_t *entry = json_object_get(archive->header, name);
    int64_t shape[NZ_MAX_RANK], extent[NZ_MAX_RANK];
    if (strcmp(name, "__metadata__") == 0 ||
        read_sizes(json_object_get(entry, "data_offsets"), extent) != 2)
        return refuse_name(archive, name);
    const char *code = nz_json_text(json_object_get(entry, "dtype"));
    nz_dtype dtype = NZ_DTYPE_END - 1;
    while (dtype != NZ_ANY_DTYPE && strcmp(code, nz_safetensors_dtype(dtype).text) != 0)
        dtype--;
    if (dtype == NZ_ANY_DTYPE)
        return NZ_FAIL(
            NZ_UNSUPPORTED,
            "tensor '%s' has dtype '%s', which is not BOOL, an integer, F16, BF16, F32, F64 or C64",
            name, code);
    int rank = read_sizes(json_object_get(entry, "shape"), shape);
    if (rank < 0 ||
        nz_times(nz_product(rank, shape), nz_dtype_size(dtype)) != extent[1] - extent[0])
        return NZ_FAIL(NZ_INVALID, "the shape of tensor '%s' does not match its %" PRId64 " bytes",
                       name, extent[1] - extent[0]);
    return nz_dense_copy(ctx, dtype, rank, shape, archive->data.data + extent[0], out);
}

static const char *with_suffix(char key[NZ_SAFETENSORS_NAME_SIZE], const char *name,
                               const char *suffix)
{
    int length = snprintf(key, NZ_SAFETENSORS_NAME_SIZE, "%s.%s", name, suffix);
    return length < NZ_SAFETENSORS_NAME_SIZE ? key : "";
}

/* NULL if there is no such note. */
static json_t *note_on(const nz_safetensors *archive, const char *name, const char *what)
{
    char key[NZ_SAFETENSORS_NAME_SIZE];
    return json_object_get(json_object_get(archive->header, "__metadata__"),
                           with_suffix(key, name, what));
}

static nz_status get_sparse(nz_context *ctx, const nz_safetensors *archive, const char *name,
                            nz_layout layout, nz_tensor **out)
{
    char key[NZ_SAFETENSORS_NAME_SIZE];
    int64_t shape[NZ_MAX_RANK];
    json_t *note = note_on(archive, name, "shape"), *sizes;
    nz_bytes text = {nz_json_text(note), (int64_t)json_string_length(note)};
    if (nz_json_parse(text, &sizes) == NZ_OUT_OF_MEMORY)
        return NZ_OUT_OF_MEMORY;
    int rank = read_sizes(sizes ? sizes : note, shape);
    json_decref(sizes);
    if (rank < 0 || (layout != NZ_COO && layout != NZ_CSR))
        return NZ_FAIL(NZ_INVALID,
                       "the metadata of sparse tensor '%s' has no valid shape and layout", name);
    nz_tensor *indices = NULL, *values = NULL, *coo = NULL;
    nz_status status = get_dense(ctx, archive, with_suffix(key, name, "indices"), &indices);
    if (status == NZ_OK)
        status = get_dense(ctx, archive, with_suffix(key, name, "values"), &values);
    if (status == NZ_OK)
        status = nz_sparse_coo_tensor(ctx, values, indices, rank, shape, &coo);
    if (status == NZ_OK)
        status = nz_to_layout(ctx, coo, layout, out);
    nz_release(indices);
    nz_release(values);
    nz_release(coo);
    return status;
}

nz_status nz_safetensors_get(nz_context *ctx, const nz_safetensors *archive, const char *name,
                             nz_tensor **out)
{
    const json_t *layout =
        json_object_get(archive->header, name) ? NULL : note_on(archive, name, "layout");
    return layout ? get_sparse(ctx, archive, name, nz_layout_from_name(nz_json_text(layout)), out)
                  : get_dense(ctx, archive, name, out);
}

/* The name of the only tensor, dense or sparse. False if there are more or none. */
static bool find_only_name(const nz_safetensors *archive, char only[NZ_SAFETENSORS_NAME_SIZE])
{
    int count = 0;
    const char *name;
    json_t *entry;
    json_object_foreach (archive->header, name, entry) {
        if (strcmp(name, "__metadata__") != 0 && count++ == 0)
            snprintf(only, NZ_SAFETENSORS_NAME_SIZE, "%s", name);
    }
    char *dot = count == 2 ? strrchr(only, '.') : NULL;
    if (!dot)
        return count == 1;
    *dot = '\0';
    return note_on(archive, only, "layout") != NULL;
}

nz_status nz_read_safetensors(nz_context *ctx, const char *path, const nz_read_options *options,
                              nz_tensor **out)
{
    nz_bytes file;
    nz_safetensors archive = {0};
    char only[NZ_SAFETENSORS_NAME_SIZE];
    nz_status status = nz_file_map(path, false, &file);
    if (status == NZ_OK)
        status = nz_safetensors_open(file, &archive);
    if (status == NZ_OK && !options->name && !find_only_name(&archive, only))
        status = refuse_name(&archive, NULL);
    if (status == NZ_OK)
        status = nz_safetensors_get(ctx, &archive, options->name ? options->name : only, out);
    nz_safetensors_close(&archive);
    nz_file_unmap(file);
    return status;
}
