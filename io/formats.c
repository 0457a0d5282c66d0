/* Picks a format by extension, and makes each write all or nothing. */
#include "io/formats.h"

#include "core/text.h"
#include "ops/op.h"

#include <stdlib.h>
#include <string.h>

typedef struct format {
    const char *extension;
    nz_status (*read)(nz_context *ctx, const char *path, const nz_read_options *options,
                      nz_tensor **out);
    nz_status (*write)(nz_context *ctx, const char *path, const nz_file_entry *entries, int count);
    bool holds_several;
} format;

static const format formats[] = {
    {".npy", nz_read_npy, nz_write_npy, false},
    {".npz", nz_read_npz, nz_write_npz, false},
    {".mtx", nz_read_mtx, nz_write_mtx, false},
    {".mtx.gz", nz_read_mtx, nz_write_mtx, false},
    {".bin", nz_read_points, nz_write_points, false},
    {".safetensors", nz_read_safetensors, nz_write_safetensors, true},
};

static nz_status format_of(const char *path, const format **out)
{
    char known[128] = "";
    for (int i = 0; i < NZ_COUNT_OF(formats); i++) {
        *out = &formats[i];
        if (nz_has_extension(path, formats[i].extension))
            return NZ_OK;
        nz_list_add(known, sizeof known, formats[i].extension);
    }
    return NZ_FAIL(NZ_UNSUPPORTED, "the extension is not one of %s", known);
}

nz_status nz_tensor_read(nz_context *ctx, const char *path, const nz_read_options *options,
                         nz_tensor **out)
{
    const format *chosen;
    *out = NULL;
    if (!ctx || !path)
        return NZ_FAIL(NZ_INVALID, "the context or the path is NULL");
    nz_status status = format_of(path, &chosen);
    if (status == NZ_OK)
        status = chosen->read(ctx, path, options ? options : &(nz_read_options){0}, out);
    if (status != NZ_OK)
        nz_error_prefix("%s", path);
    return status;
}

/* All `count` entries have one path. */
static nz_status stage(nz_context *ctx, const nz_file_entry *entries, int count,
                       nz_staged_file *file)
{
    const format *chosen;
    nz_status status = format_of(entries->path, &chosen);
    if (status == NZ_OK && count > 1 && !chosen->holds_several)
        status = NZ_FAIL(NZ_INVALID, "it holds one tensor, not %d; use .safetensors", count);
    if (status == NZ_OK)
        status = nz_stage_begin(entries->path, file);
    if (status == NZ_OK)
        status = chosen->write(ctx, file->temporary, entries, count);
    if (status != NZ_OK)
        nz_error_prefix("%s", entries->path);
    return status;
}

static int compare_entries(const void *left, const void *right)
{
    const nz_file_entry *a = left, *b = right;
    int order = strcmp(a->path, b->path);
    return order != 0 ? order : strcmp(a->name, b->name);
}

static nz_status write_sorted(nz_context *ctx, const nz_file_entry *entries, int count,
                              nz_staged_file *files)
{
    nz_status status = NZ_OK;
    for (int first = 0, end = 0; first < count && status == NZ_OK; first = end) {
        while (end < count && strcmp(entries[end].path, entries[first].path) == 0)
            end++;
        status = stage(ctx, entries + first, end - first, &files[first]);
    }
    for (int i = 0; i < count; i++) {
        if (status == NZ_OK && files[i].temporary && (status = nz_stage_commit(&files[i])) != NZ_OK)
            nz_error_prefix("%s", entries[i].path);
        nz_stage_end(&files[i]);
    }
    return status;
}

static nz_status prepare_entry(nz_context *ctx, const nz_file_entry *given, nz_file_entry *out)
{
    nz_tensor *plain;
    if (!given->path || !given->tensor)
        return NZ_FAIL(NZ_INVALID, "the path or the tensor to write is NULL");
    nz_status status = nz_to_layout(ctx, given->tensor, given->tensor->layout, &plain);
    *out = *given;
    out->name = given->name ? given->name : "tensor";
    out->tensor = plain;
    return status;
}

nz_status nz_tensors_write(nz_context *ctx, const nz_file_entry *entries, int count)
{
    if (count <= 0)
        return NZ_OK;
    if (!entries)
        return NZ_FAIL(NZ_INVALID, "the list of entries is NULL");
    nz_file_entry *sorted = calloc(count, sizeof *sorted);
    nz_staged_file *files = calloc(count, sizeof *files);
    nz_status status = sorted && files ? NZ_OK : NZ_NO_MEMORY();
    for (int i = 0; i < count && status == NZ_OK; i++)
        status = prepare_entry(ctx, &entries[i], &sorted[i]);
    if (status == NZ_OK) {
        qsort(sorted, count, sizeof *sorted, compare_entries);
        status = write_sorted(ctx, sorted, count, files);
    }
    for (int i = 0; sorted && i < count; i++)
        nz_release(sorted[i].tensor);
    free(sorted);
    free(files);
    return status;
}

nz_status nz_tensor_write(nz_context *ctx, const char *path, const nz_tensor *x)
{
    return nz_tensors_write(ctx, &(nz_file_entry){.path = path, .tensor = x}, 1);
}
