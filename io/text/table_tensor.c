/* Makes tensors of the rows that were read. Their indices have been checked, so if none can be a
 * repeat the tensor takes the table's arrays as they are. */
#include "core/parallel.h"
#include "io/text/table.h"

#include <math.h>
#include <string.h>

nz_status nz_table_to_dense(const nz_table *table, int rank, const int64_t *shape, nz_tensor **out)
{
    *out = nz_dense_over(table->values, table->dtype, rank, shape);
    return *out ? NZ_OK : NZ_OUT_OF_MEMORY;
}

static nz_status adopt(const nz_table *table, nz_tensor **out)
{
    const nz_row_form *form = &table->form;
    nz_pattern *pattern = nz_pattern_new(table->index_dtype, form->rank, form->shape, table->rows,
                                         table->indices, NULL);
    if (!pattern)
        return NZ_OUT_OF_MEMORY;
    pattern->sorted = table->survey.row_major;
    *out = nz_tensor_new(NZ_COO, table->dtype, form->rank, form->shape, table->values, pattern);
    nz_release(pattern);
    return *out ? NZ_OK : NZ_OUT_OF_MEMORY;
}

static nz_status construct(nz_context *ctx, const nz_table *table, nz_tensor **out)
{
    const nz_row_form *form = &table->form;
    nz_tensor *values = nz_dense_over(table->values, table->dtype, 1, &table->rows);
    nz_tensor *indices =
        nz_dense_over(table->indices, table->index_dtype, 2, (int64_t[]){form->rank, table->rows});
    nz_status status =
        values && indices ? nz_sparse_coo_tensor(ctx, values, indices, form->rank, form->shape, out)
                          : NZ_OUT_OF_MEMORY;
    nz_release(values);
    nz_release(indices);
    return status;
}

/* `wide` has the same sums as x in float64, where rounding is far less than a wrap would be. */
static nz_status compare_sums(nz_context *ctx, const nz_table *table, const nz_tensor *x,
                              const nz_tensor *wide)
{
    nz_tensor *kept = NULL;
    int size = nz_dtype_size(x->dtype);
    uint64_t half = (uint64_t)1 << (8 * size - 1);
    bool negated = table->form.negated && nz_dtype_kind(x->dtype) == 'i';
    nz_status status = nz_cast(ctx, x, NZ_ANY_DTYPE, NZ_FLOAT64, &kept);
    for (int64_t i = 0; status == NZ_OK && i < x->pattern->nnz; i++) {
        double sum = ((const double *)wide->buffer->data)[i];
        if (fabs(sum - ((const double *)kept->buffer->data)[i]) < (double)half &&
            !(negated && memcmp((const char *)x->buffer->data + i * size, &half, size) == 0))
            continue;
        nz_coords coords = nz_pattern_coords(x->pattern);
        int64_t place[NZ_MAX_RANK];
        for (int axis = 0; axis < coords.rank; axis++)
            place[axis] = nz_index_at(coords.axes[axis], i);
        status = NZ_FAIL(NZ_INVALID,
                         "the repeats of the entry at %s, counted from 0, have a sum that does "
                         "not fit %s; read the file in a wider dtype",
                         nz_format_shape(coords.rank, place).text, nz_dtype_name(x->dtype));
    }
    nz_release(kept);
    return status;
}

static bool may_wrap(const nz_table *table, const double *values, int64_t repeats)
{
    int64_t least, most;
    nz_value_range(&table->form, &least, &most);
    double safe = (double)most / 2 / (double)(repeats + 1);
    for (int64_t i = 0; i < table->rows; i++)
        if (fabs(values[i]) > safe)
            return true;
    return false;
}

/* Refuses a sum of repeats that has wrapped in its integer dtype. */
static nz_status check_sums(nz_context *ctx, const nz_table *table, const nz_tensor *x)
{
    nz_tensor *values = NULL, *reals = NULL, *wide = NULL;
    nz_status status = nz_table_to_dense(table, 1, &table->rows, &values);
    if (status == NZ_OK)
        status = nz_cast(ctx, values, NZ_ANY_DTYPE, NZ_FLOAT64, &reals);
    if (status == NZ_OK && may_wrap(table, reals->buffer->data, table->rows - x->pattern->nnz)) {
        nz_table widened = *table;
        widened.values = reals->buffer;
        widened.dtype = NZ_FLOAT64;
        if ((status = construct(ctx, &widened, &wide)) == NZ_OK)
            status = compare_sums(ctx, table, x, wide);
    }
    nz_release(values);
    nz_release(reals);
    nz_release(wide);
    return status;
}

nz_status nz_table_to_coo(nz_context *ctx, const nz_table *table, int64_t *repeats, nz_tensor **out)
{
    nz_tensor *x = NULL;
    bool distinct = table->survey.row_major || table->survey.column_major;
    nz_status status = distinct ? adopt(table, &x) : construct(ctx, table, &x);
    if (status == NZ_OK)
        *repeats = table->rows - x->pattern->nnz;
    if (status == NZ_OK && *repeats > 0 && nz_dtype_in(table->dtype, NZ_INTEGER_DTYPES))
        status = check_sums(ctx, table, x);
    *out = status == NZ_OK ? nz_retain(x) : NULL;
    nz_release(x);
    return status;
}

enum { PARTS = 64 };

typedef struct mirroring {
    const nz_tensor *x;
    nz_symmetry symmetry;
    nz_table whole;
    int64_t below[PARTS], above[PARTS]; /* each part's entries on either side of the diagonal */
    int64_t first_image[PARTS];
} mirroring;

static void count_sides(const void *args, nz_range parts)
{
    mirroring *m = (mirroring *)args;
    nz_coords listed = nz_pattern_coords(m->x->pattern);
    for (int64_t part = parts.begin; part < parts.end; part++) {
        nz_range entries = nz_part_of(listed.count, PARTS, part);
        int64_t below = 0, above = 0;
        for (int64_t i = entries.begin; i < entries.end; i++) {
            below += nz_index_at(listed.axes[0], i) > nz_index_at(listed.axes[1], i);
            above += nz_index_at(listed.axes[0], i) < nz_index_at(listed.axes[1], i);
        }
        m->below[part] = below, m->above[part] = above;
    }
}

/* The top bit of a real, or of each part of a complex number, is its sign. */
static void negate(const mirroring *m, unsigned char *value, int size)
{
    char kind = nz_dtype_kind(m->x->dtype);
    if (kind == 'c' && m->symmetry == NZ_SKEW)
        value[size / 2 - 1] ^= 0x80;
    if (kind == 'c' || kind == 'f') {
        value[size - 1] ^= 0x80;
        return;
    }
    uint64_t bits = 0;
    memcpy(&bits, value, size);
    bits = -bits;
    memcpy(value, &bits, size);
}

static void write_images(const mirroring *m, nz_range entries, int64_t image)
{
    nz_coords listed = nz_pattern_coords(m->x->pattern), whole = nz_table_coords(&m->whole);
    int size = nz_dtype_size(m->x->dtype);
    const unsigned char *from = m->x->buffer->data;
    unsigned char *to = m->whole.values->data;
    bool negated = m->symmetry == NZ_SKEW ||
                   (m->symmetry == NZ_HERMITIAN && nz_dtype_kind(m->x->dtype) == 'c');
    memcpy(to + entries.begin * size, from + entries.begin * size,
           (entries.end - entries.begin) * size);
    for (int64_t i = entries.begin; i < entries.end; i++) {
        int64_t row = nz_index_at(listed.axes[0], i), column = nz_index_at(listed.axes[1], i);
        nz_index_set(whole.axes[0], i, row);
        nz_index_set(whole.axes[1], i, column);
        if (row == column)
            continue;
        nz_index_set(whole.axes[0], image, column);
        nz_index_set(whole.axes[1], image, row);
        if (size == sizeof(double))
            memcpy(to + image * size, from + i * size, sizeof(double));
        else
            memcpy(to + image * size, from + i * size, size);
        if (negated)
            negate(m, to + image * size, size);
        image++;
    }
}

static void write_parts(const void *args, nz_range parts)
{
    const mirroring *m = args;
    for (int64_t part = parts.begin; part < parts.end; part++)
        write_images(m, nz_part_of(m->x->pattern->nnz, PARTS, part), m->first_image[part]);
}

/* Names the first image that fell on a listed entry, whose value it would double. */
static nz_status refuse_both_triangles(const nz_table *whole, const nz_tensor *summed)
{
    nz_coords all = nz_table_coords(whole), kept = nz_pattern_coords(summed->pattern);
    int64_t i = 0;
    while (i < kept.count && nz_index_at(all.axes[0], i) == nz_index_at(kept.axes[0], i) &&
           nz_index_at(all.axes[1], i) == nz_index_at(kept.axes[1], i))
        i++;
    return NZ_FAIL(
        NZ_INVALID,
        "the matrix is said to be symmetric, but both triangles list the entry at (%" PRId64
        ", %" PRId64 "), counted from 0; keep one, or read it as general",
        nz_index_at(all.axes[0], i), nz_index_at(all.axes[1], i));
}

static nz_status add_images(nz_context *ctx, mirroring *m, nz_tensor **out)
{
    int64_t nnz = m->x->pattern->nnz, below = 0, above = 0;
    int64_t grain = nnz > nz_grain_of_bytes(8) ? 1 : PARTS;
    nz_parallel_for(&ctx->stream, PARTS, grain, count_sides, m);
    for (int part = 0; part < PARTS; part++) {
        m->first_image[part] = nnz + below + above;
        below += m->below[part], above += m->above[part];
    }
    m->whole.rows = nnz + below + above;
    m->whole.survey.row_major = m->whole.rows == nnz && m->x->pattern->sorted;
    nz_status status = nz_table_allocate(ctx, &m->whole, m->whole.rows);
    if (status != NZ_OK)
        return status;
    nz_parallel_for(&ctx->stream, PARTS, grain, write_parts, m);
    if (below == 0 || above == 0)
        return adopt(&m->whole, out);
    status = construct(ctx, &m->whole, out);
    if (status == NZ_OK && (*out)->pattern->nnz < m->whole.rows) {
        status = refuse_both_triangles(&m->whole, *out);
        nz_release(*out);
        *out = NULL;
    }
    return status;
}

nz_status nz_mirror(nz_context *ctx, nz_symmetry symmetry, nz_tensor **x)
{
    const nz_tensor *listed = *x;
    if (symmetry == NZ_GENERAL)
        return NZ_OK;
    nz_row_form form = {.rank = 2,
                        .shape = {listed->shape[0], listed->shape[1]},
                        .values = 1,
                        .dtype = listed->dtype};
    mirroring m = {
        listed, symmetry, {form, listed->dtype, .index_dtype = listed->pattern->index_dtype}};
    *x = NULL;
    nz_status status = add_images(ctx, &m, x);
    nz_table_free(&m.whole);
    nz_release(listed);
    return status;
}
