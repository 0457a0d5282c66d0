/* Reads the sparse tensors that SciPy's save_npz writes. */
#include "io/npy.h"

#include <errno.h>
#include <string.h>
#include <zip.h>

enum { MAX_PARTS = 8 };

/* The first failure sticks, and later steps give NULL. */
typedef struct reader {
    nz_context *ctx;
    zip_t *zip;
    nz_status status;
    nz_tensor *parts[MAX_PARTS]; /* released at the end */
    int part_count;
    int rank;
    int64_t shape[NZ_MAX_RANK];
} reader;

/* libzip can blame the archive for a failed allocation, so errno decides. Clear it first. */
#define FAIL_IN_ZIP(status, ...) (errno == ENOMEM ? NZ_NO_MEMORY() : NZ_FAIL(status, __VA_ARGS__))

/* `array` points into `contents`, which the caller releases. */
static nz_status unpack_member(reader *r, const char *name, nz_buffer **contents, nz_npy *array)
{
    zip_stat_t facts;
    char extra;
    errno = 0;
    if (zip_stat(r->zip, name, 0, &facts) != 0)
        return FAIL_IN_ZIP(NZ_INVALID,
                           "no such member; an .npz file must be as scipy.sparse.save_npz "
                           "writes it, and a dense array goes in a .npy file");
    *contents = nz_buffer_new(r->ctx->stream.device,
                              facts.size < NZ_TOO_LARGE ? (int64_t)facts.size : NZ_TOO_LARGE);
    if (!*contents)
        return NZ_OUT_OF_MEMORY;
    zip_file_t *member = zip_fopen(r->zip, name, 0);
    if (!member)
        return FAIL_IN_ZIP(NZ_INVALID, "%s", zip_strerror(r->zip));
    /* The checksum is tested on reading past the end. */
    bool whole = zip_fread(member, (*contents)->data, facts.size) == (zip_int64_t)facts.size &&
                 zip_fread(member, &extra, 1) == 0;
    nz_status status =
        whole ? nz_npy_parse((nz_bytes){(*contents)->data, (*contents)->size}, array)
              : FAIL_IN_ZIP(NZ_INVALID, "it is damaged: %s", zip_file_strerror(member));
    zip_fclose(member);
    return status;
}

static nz_tensor **next_part(reader *r)
{
    return &r->parts[r->part_count++];
}

static nz_tensor *read_member(reader *r, const char *name)
{
    nz_buffer *contents = NULL;
    nz_tensor **part = next_part(r);
    nz_npy array;
    if (r->status != NZ_OK)
        return NULL;
    r->status = unpack_member(r, name, &contents, &array);
    if (r->status == NZ_OK)
        r->status = nz_npy_tensor(r->ctx, &array, part);
    if (r->status != NZ_OK)
        nz_error_prefix("%s", name);
    nz_release(contents);
    return *part;
}

/* SciPy has stored the three letters both as bytes and as UTF-32. */
static void read_format(reader *r, char format[4])
{
    nz_buffer *contents = NULL;
    nz_npy array;
    r->status = unpack_member(r, "format.npy", &contents, &array);
    for (int64_t i = 0, letters = 0; r->status == NZ_OK && i < array.data.size && letters < 3; i++)
        if (array.data.data[i])
            format[letters++] = array.data.data[i];
    if (r->status != NZ_OK)
        nz_error_prefix("format.npy");
    nz_release(contents);
}

static void read_shape(reader *r)
{
    const nz_tensor *sizes = read_member(r, "shape.npy");
    if (!sizes)
        return;
    if (sizes->rank != 1 || sizes->shape[0] > NZ_MAX_RANK ||
        !(NZ_INDEX_DTYPES & NZ_DTYPE_BIT(sizes->dtype))) {
        r->status =
            NZ_FAIL(NZ_INVALID, "shape.npy is not a list of up to %d integers", NZ_MAX_RANK);
        return;
    }
    nz_index_array list = {sizes->buffer->data, sizes->dtype == NZ_INT64};
    for (; r->rank < sizes->shape[0]; r->rank++)
        r->shape[r->rank] = nz_index_at(list, r->rank);
    r->status = nz_check_shape(r->rank, r->shape);
}

static const nz_tensor *read_rows_and_columns(reader *r)
{
    nz_tensor *axes[] = {read_member(r, "row.npy"), read_member(r, "col.npy")};
    nz_tensor **joined = next_part(r), **coords = next_part(r);
    if (axes[0] && axes[1] && !nz_same_shape(axes[0], axes[1]))
        r->status = NZ_FAIL(NZ_INVALID, "row.npy and col.npy differ in length");
    if (r->status == NZ_OK)
        r->status = nz_concat(r->ctx, axes, 2, 0, joined);
    if (r->status == NZ_OK)
        r->status = nz_reshape(r->ctx, *joined, 2, (int64_t[]){2, -1}, coords);
    return *coords;
}

static void read_coo(reader *r, nz_tensor **out)
{
    const nz_tensor *values = read_member(r, "data.npy");
    const nz_tensor *coords = zip_name_locate(r->zip, "coords.npy", 0) >= 0
                                  ? read_member(r, "coords.npy")
                                  : read_rows_and_columns(r);
    if (r->status == NZ_OK)
        r->status = nz_sparse_coo_tensor(r->ctx, values, coords, r->rank, r->shape, out);
}

static void read_compressed(reader *r, bool by_column, nz_tensor **out)
{
    const nz_tensor *offsets = read_member(r, "indptr.npy"),
                    *columns = read_member(r, "indices.npy");
    const nz_tensor *values = read_member(r, "data.npy");
    nz_tensor **matrix = by_column ? next_part(r) : out;
    int64_t shape[] = {r->shape[by_column], r->shape[!by_column]};
    if (r->status == NZ_OK && r->rank != 2)
        r->status = NZ_FAIL(NZ_UNSUPPORTED, "a csr or csc array must have 2 axes, not %d", r->rank);
    if (r->status == NZ_OK)
        r->status = nz_sparse_csr_tensor(r->ctx, offsets, columns, values, 2, shape, matrix);
    if (r->status == NZ_OK && by_column)
        r->status = nz_transpose(r->ctx, *matrix, NULL, out);
}

static nz_status refuse_archive(int code)
{
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    nz_status status =
        code == ZIP_ER_NOZIP
            ? FAIL_IN_ZIP(NZ_INVALID, "not a zip archive, or an empty or truncated one")
            : FAIL_IN_ZIP(NZ_IO_ERROR, "cannot open: %s", zip_error_strerror(&error));
    zip_error_fini(&error);
    return status;
}

nz_status nz_read_npz(nz_context *ctx, const char *path, const nz_read_options *options,
                      nz_tensor **out)
{
    int code;
    char format[4] = "";
    errno = 0;
    reader r = {.ctx = ctx, .zip = zip_open(path, ZIP_RDONLY, &code)};
    (void)options;
    if (!r.zip)
        return refuse_archive(code);
    read_format(&r, format);
    read_shape(&r);
    if (strcmp(format, "coo") == 0)
        read_coo(&r, out);
    else if (strcmp(format, "csr") == 0 || strcmp(format, "csc") == 0)
        read_compressed(&r, format[2] == 'c', out);
    else if (r.status == NZ_OK)
        r.status = NZ_FAIL(NZ_UNSUPPORTED,
                           "format '%s' is not csr, csc or coo; save it after tocsr()", format);
    for (int i = 0; i < r.part_count; i++)
        nz_release(r.parts[i]);
    zip_discard(r.zip);
    return r.status;
}
