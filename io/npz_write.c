/* Writes sparse tensors as SciPy's load_npz reads them. */
#include "io/npy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

enum { MAX_MEMBERS = 6, BUFFER_BYTES = 512 << 10 };

/* The quickest: bench/binary_files.py has SciPy, at level 6, take about three times as long. */
enum { DEFLATE_LEVEL = 1 };

/* libzip reads the headers and the data only when it closes the archive. */
typedef struct writer {
    zip_t *zip;
    int method;
    bool failed;
    nz_npy_header headers[MAX_MEMBERS];
    int count;
} writer;

static void add_bytes(writer *w, const char *name, nz_npy_header header, const void *data,
                      int64_t size)
{
    w->headers[w->count] = header;
    zip_buffer_fragment_t parts[] = {{(zip_uint8_t *)w->headers[w->count++].bytes, header.size},
                                     {(zip_uint8_t *)data, size}};
    zip_source_t *source = zip_source_buffer_fragment(w->zip, parts, size > 0 ? 2 : 1, false);
    zip_int64_t index = source ? zip_file_add(w->zip, name, source, 0) : -1;
    if (index < 0)
        zip_source_free(source);
    w->failed |=
        index < 0 || zip_set_file_compression(w->zip, index, w->method, DEFLATE_LEVEL) != 0;
}

static void add_array(writer *w, const char *name, nz_dtype dtype, int rank, const int64_t *shape,
                      const void *data)
{
    int item_size = nz_dtype_size(dtype);
    add_bytes(w, name, nz_npy_header_for(nz_dtype_kind(dtype), item_size, rank, shape), data,
              nz_product(rank, shape) * item_size);
}

static void add_indices(writer *w, const nz_tensor *x)
{
    static const uint8_t yes = true;
    const nz_pattern *p = x->pattern;
    if (x->layout == NZ_CSR) {
        add_array(w, "indptr.npy", NZ_INT64, 1, (int64_t[]){x->shape[0] + 1}, p->offsets->data);
        add_array(w, "indices.npy", p->index_dtype, 1, &p->nnz, p->indices->data);
        return;
    }
    add_array(w, "coords.npy", p->index_dtype, 2, (int64_t[]){p->rank, p->nnz}, p->indices->data);
    if (x->rank == 2 && p->rank == 2) {
        add_array(w, "row.npy", p->index_dtype, 1, &p->nnz, nz_pattern_coords(p).axes[0].data);
        add_array(w, "col.npy", p->index_dtype, 1, &p->nnz, nz_pattern_coords(p).axes[1].data);
    } else {
        /* Without this, SciPy makes a matrix, which has two axes. */
        add_array(w, "_is_array.npy", NZ_BOOL, 0, NULL, &yes);
    }
}

/* libzip's own file source makes a second temporary file, and writes it a page at a time. */
typedef struct sink {
    FILE *file;
    zip_error_t error;
} sink;

static zip_int64_t fail_in(sink *s)
{
    zip_error_set(&s->error, ZIP_ER_WRITE, errno);
    return -1;
}

static zip_int64_t serve(void *arg, void *data, zip_uint64_t size, zip_source_cmd_t command)
{
    sink *s = arg;
    const zip_source_args_seek_t *place = data;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_WRITE:
        return fwrite(data, 1, size, s->file) == size ? (zip_int64_t)size : fail_in(s);
    case ZIP_SOURCE_SEEK_WRITE:
        return fseeko(s->file, place->offset, place->whence) == 0 ? 0 : fail_in(s);
    case ZIP_SOURCE_TELL_WRITE:
        return ftello(s->file);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&s->error, data, size);
    default:
        return 0; /* there is nothing to read, and the caller commits the file */
    }
}

static nz_status write_archive(FILE *file, bool compress, const nz_tensor *x,
                               const nz_tensor *values)
{
    errno = 0;
    sink s = {file};
    zip_source_t *source = zip_source_function_create(serve, &s, NULL);
    writer w = {.zip = source ? zip_open_from_source(source, ZIP_TRUNCATE, NULL) : NULL,
                .method = compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE};
    if (!w.zip) {
        zip_source_free(source);
        return NZ_NO_MEMORY();
    }
    add_bytes(&w, "format.npy", nz_npy_header_for('S', 3, 0, NULL), nz_layout_name(x->layout), 3);
    add_array(&w, "shape.npy", NZ_INT64, 1, (int64_t[]){x->rank}, x->shape);
    add_array(&w, "data.npy", x->dtype, values->rank, values->shape, values->buffer->data);
    add_indices(&w, x);
    if (!w.failed && zip_close(w.zip) == 0)
        return NZ_OK;
    nz_status status = errno == ENOMEM
                           ? NZ_NO_MEMORY()
                           : NZ_FAIL(NZ_IO_ERROR, "cannot write: %s", zip_strerror(w.zip));
    zip_discard(w.zip);
    return status;
}

static nz_status write_file(const char *path, bool compress, const nz_tensor *x,
                            const nz_tensor *values)
{
    FILE *file = fopen(path, "r+e");
    if (!file)
        return nz_fail_to("write");
    char *buffer = malloc(BUFFER_BYTES);
    if (buffer)
        setvbuf(file, buffer, _IOFBF, BUFFER_BYTES);
    nz_status status = buffer ? write_archive(file, compress, x, values) : NZ_NO_MEMORY();
    if (status == NZ_OK)
        status = nz_close_written(file);
    else
        fclose(file);
    free(buffer);
    return status;
}

nz_status nz_write_npz(nz_context *ctx, const char *path, const nz_file_entry *entries, int count)
{
    const nz_tensor *x = entries->tensor;
    nz_tensor *coo = NULL, *values = NULL;
    (void)count;
    if (x->layout == NZ_DENSE)
        return NZ_FAIL(NZ_INVALID, "an .npz file holds a sparse tensor; write a dense one as .npy");
    if (nz_npy_check_dtype(x->dtype) != NZ_OK)
        return NZ_UNSUPPORTED;
    /* SciPy has no batched CSR. */
    nz_status status = x->rank != 2 ? nz_to_sparse_coo(ctx, x, 0, &coo) : NZ_OK;
    if (status == NZ_OK)
        status = nz_values(ctx, coo ? coo : x, &values);
    if (status == NZ_OK)
        status = write_file(path, entries->compress, coo ? coo : x, values);
    nz_release(coo);
    nz_release(values);
    return status;
}
