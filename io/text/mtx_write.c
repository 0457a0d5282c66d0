/* Writes Matrix Market files, always as general. */
#include "io/text/table_write.h"

static const char *field_of(nz_dtype dtype)
{
    return dtype == NZ_COMPLEX128 ? "complex"
           : dtype == NZ_FLOAT64  ? "real"
           : dtype == NZ_UINT64   ? "unsigned-integer"
                                  : "integer";
}

static nz_status write_matrix(nz_context *ctx, const char *path, const nz_file_entry *entry,
                              const nz_tensor *listed)
{
    const nz_tensor *x = entry->tensor;
    nz_section section = nz_section_of(listed, 1, ' ');
    char count[32] = "";
    if (x->layout != NZ_DENSE)
        snprintf(count, sizeof count, " %" PRId64, section.coords.count);
    snprintf(section.heading, sizeof section.heading,
             "%%%%MatrixMarket matrix %s %s general\n%" PRId64 " %" PRId64 "%s\n",
             x->layout == NZ_DENSE ? "array" : "coordinate", field_of(listed->dtype), x->shape[0],
             x->rank == 2 ? x->shape[1] : 1, count);
    return nz_write_sections(ctx, path, entry, &section, 1);
}

nz_status nz_write_mtx(nz_context *ctx, const char *path, const nz_file_entry *entries, int count)
{
    const nz_tensor *x = entries->tensor;
    nz_tensor *by_column = NULL, *listed = NULL;
    bool dense = x->layout == NZ_DENSE;
    (void)count;
    if (dense ? x->rank < 1 || x->rank > 2 : x->rank != 2 || x->pattern->rank != 2)
        return NZ_FAIL(NZ_INVALID,
                       "a .mtx file holds a matrix with no dense axes in its entries, "
                       "not %s %s; write %s",
                       nz_layout_name(x->layout), NZ_SHAPE_OF(x), dense ? ".npy" : ".npz");
    nz_status status = dense ? nz_transpose(ctx, x, NULL, &by_column) : NZ_OK;
    if (status == NZ_OK)
        status = nz_printable(ctx, dense ? by_column : x, &listed);
    if (status == NZ_OK)
        status = write_matrix(ctx, path, entries, listed);
    nz_release(by_column);
    nz_release(listed);
    return status;
}
