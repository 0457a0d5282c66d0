/* Writes .tns, edge lists and dense tables. They have only numbers, unless those would read back as
 * another tensor: then a comment on the first line gives the option that is needed. */
#include "io/text/table_write.h"

#include <string.h>

static bool indices_give_shape(const nz_coords *coords, bool square)
{
    int reached = 0;
    for (int axis = 0; axis < coords->rank; axis++) {
        int64_t i = coords->count - 1;
        while (i >= 0 && nz_index_at(coords->axes[axis], i) != coords->shape[axis] - 1)
            i--;
        reached += i >= 0;
    }
    return square ? reached > 0 && coords->shape[0] == coords->shape[1] : reached == coords->rank;
}

static void note_shape(nz_section *section)
{
    char *to = stpcpy(section->heading, NZ_SHAPE_NOTE);
    for (int axis = 0; axis < section->coords.rank; axis++)
        to += snprintf(to, section->heading + NZ_HEADING_SIZE - to, "%" PRId64 "x",
                       section->coords.shape[axis]);
    to[-1] = '\n';
}

/* Bare numbers read as a table in one column, or in over three that start with a real. */
static void lay_out_dense(nz_section *section, const nz_tensor *x)
{
    int64_t columns = section->per_line = x->rank == 2 ? x->shape[1] : 1;
    section->pointed = true;
    if (section->coords.count == 0 || (columns > 1 && (columns <= 3 || x->dtype != NZ_FLOAT64)))
        snprintf(section->heading, NZ_HEADING_SIZE, NZ_COLUMNS_NOTE "%" PRId64 "\n", columns);
}

static nz_status write_list(nz_context *ctx, const char *path, const nz_file_entry *entry,
                            char separator, bool is_tns)
{
    nz_tensor *x = NULL;
    if (nz_dtype_in(entry->tensor->dtype, NZ_COMPLEX_DTYPES))
        return NZ_FAIL(NZ_INVALID, "this format has no complex values; write .mtx, .npy or .npz");
    nz_status status = nz_printable(ctx, entry->tensor, &x);
    if (status != NZ_OK)
        return status;
    nz_section section = nz_section_of(x, is_tns, separator);
    if (x->layout == NZ_DENSE)
        lay_out_dense(&section, x);
    else if (!indices_give_shape(&section.coords, !is_tns))
        note_shape(&section);
    status = nz_write_sections(ctx, path, entry, &section, 1);
    nz_release(x);
    return status;
}

nz_status nz_write_tns(nz_context *ctx, const char *path, const nz_file_entry *entries, int count)
{
    const nz_tensor *x = entries->tensor;
    (void)count;
    if (x->layout == NZ_DENSE || x->pattern->rank != x->rank)
        return NZ_FAIL(
            NZ_INVALID, "a .tns file holds a sparse tensor with no dense axes, not %s %s; write %s",
            nz_layout_name(x->layout), NZ_SHAPE_OF(x), x->layout == NZ_DENSE ? ".npy" : ".npz");
    return write_list(ctx, path, entries, ' ', true);
}

static bool is_named(const nz_file_entry *entry, const char *plain, const char *compressed)
{
    return nz_has_extension(entry->path, plain) || nz_has_extension(entry->path, compressed);
}

nz_status nz_write_csv(nz_context *ctx, const char *path, const nz_file_entry *entries, int count)
{
    const nz_tensor *x = entries->tensor;
    bool dense = x->layout == NZ_DENSE;
    (void)count;
    if (dense ? x->rank > 2 || (x->rank == 2 && x->shape[1] == 0)
              : x->rank != 2 || x->pattern->rank != 2)
        return NZ_FAIL(
            NZ_INVALID,
            "this format holds a sparse matrix, or a dense one with at least one column, "
            "not %s %s; write %s",
            nz_layout_name(x->layout), NZ_SHAPE_OF(x), dense ? ".npy" : ".npz");
    const char *separator = is_named(entries, ".csv", ".csv.gz")   ? ","
                            : is_named(entries, ".tsv", ".tsv.gz") ? "\t"
                                                                   : " ";
    return write_list(ctx, path, entries, *separator, false);
}
