/* Writes Matrix Market files. They are always general, and each real has the digits that read back
 * as the same number in float32 or float64. */
#include "core/numbers.h"
#include "io/formats.h"

#include <zlib.h>

/* `x` is complex128, float64, int64 or uint64. */
static void print_value(gzFile file, const nz_tensor *x, int64_t i)
{
    const double *parts = x->buffer->data;
    if (x->dtype == NZ_COMPLEX128)
        gzprintf(file, "%s %s\n", nz_format_double(parts[2 * i]).text,
                 nz_format_double(parts[2 * i + 1]).text);
    else if (x->dtype == NZ_FLOAT64)
        gzprintf(file, "%s\n", nz_format_double(parts[i]).text);
    else
        gzprintf(file, x->dtype == NZ_INT64 ? "%" PRId64 "\n" : "%" PRIu64 "\n",
                 ((const int64_t *)x->buffer->data)[i]);
}

static void print_matrix(gzFile file, const nz_tensor *x)
{
    int64_t rows = x->shape[0], columns = x->rank == 2 ? x->shape[1] : 1, count = nz_tensor_nnz(x);
    gzprintf(file, "%%%%MatrixMarket matrix %s %s general\n%" PRId64 " %" PRId64,
             x->layout == NZ_DENSE ? "array" : "coordinate",
             x->dtype == NZ_COMPLEX128 ? "complex"
             : x->dtype == NZ_FLOAT64  ? "real"
                                       : "integer",
             rows, columns);
    if (x->layout == NZ_DENSE) {
        gzputc(file, '\n');
        for (int64_t i = 0; i < count; i++)
            print_value(file, x, i % rows * columns + i / rows);
        return;
    }
    nz_coords coords = nz_pattern_coords(x->pattern);
    gzprintf(file, " %" PRId64 "\n", count);
    for (int64_t i = 0; i < count; i++) {
        gzprintf(file, "%" PRId64 " %" PRId64 " ", nz_index_at(coords.axes[0], i) + 1,
                 nz_index_at(coords.axes[1], i) + 1);
        print_value(file, x, i);
    }
}

static nz_status write_text(const char *path, bool compressed, const nz_tensor *x)
{
    int code;
    gzFile file = gzopen(path, compressed ? "wbe" : "wbeT");
    if (!file)
        return nz_fail_to("write");
    print_matrix(file, x);
    gzerror(file, &code);
    return gzclose(file) == Z_OK && code == Z_OK ? NZ_OK : nz_fail_to("write");
}

nz_status nz_write_mtx(nz_context *ctx, const char *path, const nz_file_entry *entries, int count)
{
    const nz_tensor *x = entries->tensor;
    nz_tensor *coo = NULL, *wide = NULL;
    bool dense = x->layout == NZ_DENSE;
    (void)count;
    if (dense ? x->rank < 1 || x->rank > 2 : x->rank != 2 || x->pattern->rank != 2)
        return NZ_FAIL(NZ_INVALID,
                       "a .mtx file holds a matrix with no dense axes in its entries, "
                       "not %s %s; write %s",
                       nz_layout_name(x->layout), NZ_SHAPE_OF(x), dense ? ".npy" : ".npz");
    nz_dtype dtype = nz_dtype_kind(x->dtype) == 'f' ? NZ_FLOAT64 : nz_working_dtype(x->dtype);
    nz_status status = dense ? NZ_OK : nz_to_sparse_coo(ctx, x, 0, &coo);
    if (status == NZ_OK)
        status = nz_cast(ctx, dense ? x : coo, NZ_ANY_DTYPE, dtype, &wide);
    if (status == NZ_OK)
        status = write_text(path, nz_has_extension(entries->path, ".gz"), wide);
    nz_release(coo);
    nz_release(wide);
    return status;
}
