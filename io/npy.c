#include "io/npy.h"

#include "core/numbers.h"

#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, HEADER_LIMIT = 4096 };

/* Where the value of a key starts in the header's Python dict, or "". */
static const char *value_of(const char *dict, const char *key)
{
    const char *at = strstr(dict, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool parse_shape(const char *at, nz_npy *out)
{
    if (*at++ != '(')
        return false;
    for (at += strspn(at, " "); *at != ')'; at += strspn(at, "L, ")) {
        if (out->rank == NZ_MAX_RANK)
            return false;
        at = nz_parse_integer(at, at + strlen(at), &out->shape[out->rank]);
        if (!at || out->shape[out->rank++] < 0)
            return false;
    }
    return true;
}

static nz_status parse_dict(const char *dict, nz_npy *out)
{
    const char *descr = value_of(dict, "descr"), *fortran = value_of(dict, "fortran_order");
    if (strncmp(descr, "|O", 2) == 0)
        return NZ_FAIL(NZ_UNSUPPORTED, "the array holds pickled Python objects");
    if (*descr == '[')
        return NZ_FAIL(NZ_UNSUPPORTED, "the array has named fields");
    if (strlen(descr) < 3 || !strchr("<>|=", *descr) || (*fortran != 'T' && *fortran != 'F') ||
        !nz_parse_integer(descr + 2, descr + strlen(descr), &out->item_size) ||
        out->item_size < 0 || !parse_shape(value_of(dict, "shape"), out))
        return NZ_FAIL(NZ_INVALID, "the .npy header is damaged or has over %d axes: %.200s",
                       NZ_MAX_RANK, dict);
    out->order = descr[0];
    out->kind = descr[1];
    out->item_size = nz_times(out->item_size, out->kind == 'U' ? 4 : 1);
    out->fortran_order = *fortran == 'T';
    return NZ_OK;
}

nz_status nz_npy_parse(nz_bytes file, nz_npy *out)
{
    *out = (nz_npy){0};
    const char *start = nz_bytes_take(&file, MAGIC_SIZE + 2);
    if (!start || memcmp(start, magic, MAGIC_SIZE) != 0 || start[MAGIC_SIZE] < 1 ||
        start[MAGIC_SIZE] > 3)
        return NZ_FAIL(NZ_INVALID, "not a .npy file of version 1 to 3, or a truncated one");
    int length_size = start[MAGIC_SIZE] == 1 ? 2 : 4;
    uint32_t length = 0;
    const char *field = nz_bytes_take(&file, length_size);
    if (field)
        memcpy(&length, field, length_size);
    const char *text = field ? nz_bytes_take(&file, length) : NULL;
    if (!text)
        return NZ_FAIL(NZ_INVALID, "the .npy header is truncated");
    char dict[HEADER_LIMIT] = "";
    memcpy(dict, text, nz_min(length, sizeof dict - 1));
    nz_status status = parse_dict(dict, out);
    int64_t needed = nz_times(nz_product(out->rank, out->shape), out->item_size);
    if (status == NZ_OK && needed != file.size)
        return NZ_FAIL(NZ_INVALID, "%s: shape %s takes %" PRId64 " bytes, and there are %" PRId64,
                       needed > file.size ? "the data is truncated" : "more follows the array",
                       NZ_SHAPE_OF(out), needed, file.size);
    out->data = file;
    return status;
}

static void swap_bytes(char *data, int64_t size, int64_t item_size)
{
    for (char *item = data; item < data + size; item += item_size)
        for (int64_t low = 0, high = item_size - 1; low < high; low++, high--) {
            char byte = item[low];
            item[low] = item[high];
            item[high] = byte;
        }
}

nz_status nz_npy_tensor(nz_context *ctx, const nz_npy *array, nz_tensor **out)
{
    nz_dtype dtype = nz_dtype_of_kind(array->kind, array->item_size);
    if (dtype == NZ_ANY_DTYPE)
        return NZ_FAIL(
            NZ_UNSUPPORTED,
            "dtype '%c%" PRId64
            "' is not bool, an integer, or a float or complex number of 16 to 64 bits a part",
            array->kind, array->item_size);
    int64_t shape[NZ_MAX_RANK];
    for (int axis = 0; axis < array->rank; axis++)
        shape[axis] = array->shape[array->fortran_order ? array->rank - 1 - axis : axis];
    nz_status status = nz_dense_copy(ctx, dtype, array->rank, shape, array->data.data, out);
    if (status == NZ_OK && array->order == '>')
        swap_bytes((*out)->buffer->data, array->data.size, nz_dtype_alignment(dtype));
    if (status == NZ_OK && array->fortran_order) {
        nz_tensor *reversed = *out;
        status = nz_transpose(ctx, reversed, NULL, out);
        nz_release(reversed);
    }
    return status;
}

nz_status nz_read_npy(nz_context *ctx, const char *path, const nz_read_options *options,
                      nz_tensor **out)
{
    nz_bytes file;
    nz_npy array;
    (void)options;
    nz_status status = nz_file_map(path, false, &file);
    if (status == NZ_OK)
        status = nz_npy_parse(file, &array);
    if (status == NZ_OK)
        status = nz_npy_tensor(ctx, &array, out);
    nz_file_unmap(file);
    return status;
}

nz_npy_header nz_npy_header_for(char kind, int item_size, int rank, const int64_t *shape)
{
    enum { DICT_AT = MAGIC_SIZE + 4 };
    nz_npy_header header = {{0}, 0};
    nz_shape_text sizes = nz_format_shape(rank, shape);
    sizes.text[strlen(sizes.text) - 1] = '\0';
    int end = DICT_AT + snprintf(header.bytes + DICT_AT, sizeof header.bytes - DICT_AT,
                                 "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (%s%s), }",
                                 item_size == 1 || kind == 'S' ? '|' : '<', kind, item_size,
                                 sizes.text + 1, rank == 1 ? "," : "");
    header.size = (int)nz_divide_up(end + 1, NZ_ALIGNMENT) * NZ_ALIGNMENT;
    uint16_t length = header.size - DICT_AT;
    memcpy(header.bytes, magic, MAGIC_SIZE);
    header.bytes[MAGIC_SIZE] = 1;
    memcpy(header.bytes + MAGIC_SIZE + 2, &length, sizeof length);
    memset(header.bytes + end, ' ', header.size - end);
    header.bytes[header.size - 1] = '\n';
    return header;
}

nz_status nz_npy_check_dtype(nz_dtype dtype)
{
    if (dtype == NZ_BFLOAT16)
        return NZ_FAIL(NZ_UNSUPPORTED,
                       "NumPy has no bfloat16; write .safetensors, or cast to float32");
    return NZ_OK;
}

nz_status nz_write_npy(nz_context *ctx, const char *path, const nz_file_entry *entries, int count)
{
    const nz_tensor *x = entries->tensor;
    (void)ctx;
    (void)count;
    if (x->layout != NZ_DENSE)
        return NZ_FAIL(NZ_INVALID, "a .npy file holds a dense tensor; write .npz, or use to_dense");
    if (nz_npy_check_dtype(x->dtype) != NZ_OK)
        return NZ_UNSUPPORTED;
    nz_npy_header header =
        nz_npy_header_for(nz_dtype_kind(x->dtype), nz_dtype_size(x->dtype), x->rank, x->shape);
    return nz_write_raw(path, (nz_bytes){header.bytes, header.size}, x);
}
