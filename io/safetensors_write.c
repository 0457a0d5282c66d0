#include "io/safetensors.h"

#include "io/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct array {
    const nz_tensor *x;
    json_t *entry; /* the header has it */
    int position;
} array;

typedef struct writer {
    json_t *header, *metadata;
    NZ_ARRAY(array) arrays;
} writer;

/* NULL if memory ran out. */
static json_t *list_of(int count, const int64_t *sizes)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        if (json_array_append_new(list, json_integer(sizes[i])) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* Takes over `value`. Either of the two may be NULL from a failed allocation. */
static bool put(json_t *object, const char *key, json_t *value)
{
    return json_object_set_new(object, key, value) == 0;
}

static nz_status add_array(writer *w, const char *name, const char *suffix, const nz_tensor *x)
{
    char key[NZ_SAFETENSORS_NAME_SIZE];
    if (snprintf(key, sizeof key, "%s%s", name, suffix) >= (int)sizeof key)
        return NZ_FAIL(NZ_INVALID, "a tensor's name is over the limit of %zu bytes",
                       sizeof key - 1);
    if (json_object_get(w->header, key))
        return NZ_FAIL(NZ_INVALID, "the name '%s' is taken", key);
    json_t *entry = json_object();
    errno = 0;
    if (!put(w->header, key, entry))
        return entry && errno != ENOMEM
                   ? NZ_FAIL(NZ_INVALID, "the name '%s' is not UTF-8, which the format requires",
                             name)
                   : NZ_NO_MEMORY();
    if (!put(entry, "dtype", json_string(nz_safetensors_dtype(x->dtype).text)) ||
        !put(entry, "shape", list_of(x->rank, x->shape)) ||
        NZ_APPEND(w->arrays, (array){x, entry, w->arrays.count}) != NZ_OK)
        return NZ_NO_MEMORY();
    nz_retain(x);
    return NZ_OK;
}

static bool add_note(writer *w, const char *name, const char *what, const char *text)
{
    char key[NZ_SAFETENSORS_NAME_SIZE];
    snprintf(key, sizeof key, "%s.%s", name, what);
    return put(w->metadata, key, json_string(text));
}

static nz_status add_sparse(nz_context *ctx, writer *w, const char *name, const nz_tensor *x)
{
    nz_tensor *coo, *indices = NULL, *values = NULL;
    nz_status status = nz_to_sparse_coo(ctx, x, 0, &coo);
    if (status == NZ_OK)
        status = nz_indices(ctx, coo, &indices);
    if (status == NZ_OK)
        status = nz_values(ctx, coo, &values);
    if (status == NZ_OK)
        status = add_array(w, name, ".indices", indices);
    if (status == NZ_OK)
        status = add_array(w, name, ".values", values);
    if (status == NZ_OK && !(add_note(w, name, "layout", nz_layout_name(x->layout)) &&
                             add_note(w, name, "shape", NZ_SHAPE_OF(x))))
        status = NZ_NO_MEMORY();
    nz_release(coo);
    nz_release(indices);
    nz_release(values);
    return status;
}

/* The greatest power of two that divides its size, up to a cache line. */
static int grain_of(const array *a)
{
    return __builtin_ctzll(nz_stored_bytes(a->x) | NZ_ALIGNMENT);
}

static int compare_grains(const void *left, const void *right)
{
    const array *a = left, *b = right;
    return grain_of(a) != grain_of(b) ? grain_of(b) - grain_of(a) : a->position - b->position;
}

/* The format allows no padding between arrays, but this order aligns them all, so that they can be
 * mapped. False if memory ran out. */
static bool lay_out(const writer *w, nz_bytes *pieces)
{
    int64_t extent[] = {0, 0};
    if (w->arrays.count > 1)
        qsort(w->arrays.items, w->arrays.count, sizeof(array), compare_grains);
    for (int i = 0; i < w->arrays.count; i++, extent[0] = extent[1]) {
        pieces[i] = nz_stored_data(w->arrays.items[i].x);
        extent[1] += pieces[i].size;
        if (!put(w->arrays.items[i].entry, "data_offsets", list_of(2, extent)))
            return false;
    }
    return true;
}

/* Not json_dumps, which can leave a key out when its buffer cannot grow. */
static nz_status write_with_header(const char *path, const writer *w)
{
    nz_bytes *pieces = calloc(w->arrays.count + 2, sizeof *pieces);
    size_t size =
        pieces && lay_out(w, pieces + 2) ? json_dumpb(w->header, NULL, 0, JSON_COMPACT) : 0;
    /* Spaces after the header align the data. */
    int64_t length = nz_divide_up((int64_t)size + 8, NZ_ALIGNMENT) * NZ_ALIGNMENT - 8;
    char *header = size > 0 ? malloc(length) : NULL;
    nz_status status = NZ_OK;
    if (header && json_dumpb(w->header, memset(header, ' ', length), size, JSON_COMPACT) == size) {
        pieces[0] = (nz_bytes){(const char *)&length, sizeof length};
        pieces[1] = (nz_bytes){header, length};
        status = nz_write_pieces(path, pieces, w->arrays.count + 2);
    } else {
        status = NZ_NO_MEMORY();
    }
    free(header);
    free(pieces);
    return status;
}

nz_status nz_write_safetensors(nz_context *ctx, const char *path, const nz_file_entry *entries,
                               int count)
{
    writer w = {.header = json_object(), .metadata = json_object()};
    nz_status status = put(w.header, "__metadata__", w.metadata) ? NZ_OK : NZ_NO_MEMORY();
    for (int i = 0; i < count && status == NZ_OK; i++) {
        const nz_file_entry *entry = &entries[i];
        if (i > 0 && strcmp(entry->name, entries[i - 1].name) == 0)
            status = NZ_FAIL(NZ_INVALID, "the name '%s' is taken", entry->name);
        else if (entry->tensor->layout == NZ_DENSE)
            status = add_array(&w, entry->name, "", entry->tensor);
        else
            status = add_sparse(ctx, &w, entry->name, entry->tensor);
    }
    if (status == NZ_OK)
        status = write_with_header(path, &w);
    for (int i = 0; i < w.arrays.count; i++)
        nz_release(w.arrays.items[i].x);
    free(w.arrays.items);
    json_decref(w.header);
    return status;
}
