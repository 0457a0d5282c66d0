#include "io/safetensors.h"

#include "io/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct writer {
    json_t *header, *metadata;
    NZ_ARRAY(const nz_tensor *) arrays; /* in the order of their data */
    int64_t data_size;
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
    int64_t extent[] = {w->data_size, w->data_size + nz_stored_bytes(x)};
    json_t *entry = json_object();
    errno = 0;
    if (!put(w->header, key, entry))
        return entry && errno != ENOMEM
                   ? NZ_FAIL(NZ_INVALID, "the name '%s' is not UTF-8, which the format requires",
                             name)
                   : NZ_NO_MEMORY();
    if (!put(entry, "dtype", json_string(nz_safetensors_dtype(x->dtype).text)) ||
        !put(entry, "shape", list_of(x->rank, x->shape)) ||
        !put(entry, "data_offsets", list_of(2, extent)) || NZ_APPEND(w->arrays, x) != NZ_OK)
        return NZ_NO_MEMORY();
    nz_retain(x);
    w->data_size = extent[1];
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

static nz_status write_file(const char *path, const writer *w, const char *header, int64_t length)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return nz_fail_to("write");
    fwrite(&length, sizeof length, 1, file);
    fwrite(header, 1, length, file);
    for (int i = 0; i < w->arrays.count; i++)
        fwrite(w->arrays.items[i]->buffer->data, 1, nz_stored_bytes(w->arrays.items[i]), file);
    return nz_close_written(file);
}

/* Not json_dumps, which can leave a key out when its buffer cannot grow. */
static nz_status write_with_header(const char *path, const writer *w)
{
    size_t size = json_dumpb(w->header, NULL, 0, JSON_COMPACT);
    /* Spaces after the header align the data. */
    int64_t length = nz_divide_up((int64_t)size, 8) * 8;
    char *header = size > 0 ? malloc(length) : NULL;
    bool printed =
        header && json_dumpb(w->header, memset(header, ' ', length), size, JSON_COMPACT) == size;
    nz_status status = printed ? write_file(path, w, header, length) : NZ_NO_MEMORY();
    free(header);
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
        nz_release(w.arrays.items[i]);
    free(w.arrays.items);
    json_decref(w.header);
    return status;
}
