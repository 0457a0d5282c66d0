/* Reads Matrix Market files. */
#include "core/numbers.h"
#include "io/formats.h"
#include "io/lines.h"

#include <string.h>

typedef union value {
    int64_t integer;  /* its low bytes are those of any narrower integer */
    float float32[2]; /* the second is an imaginary part */
    double float64[2];
} value;

typedef struct reader {
    nz_lines lines;
    bool coordinate, pattern, complex, hermitian;
    int mirror;     /* what the other triangle is multiplied by; 0 for a general matrix */
    nz_dtype dtype; /* that values are parsed as */
    int64_t shape[2], listed;

    nz_buffer *values, *indices;
    nz_coords coords;
    int64_t count;       /* entries stored so far */
    int64_t row, column; /* of an array file's next value */
    bool saw_lower, saw_upper;
} reader;

/* Skips comments and blank lines. */
static bool next_content(reader *r, nz_bytes *line)
{
    while (nz_lines_next(&r->lines, line)) {
        nz_bytes rest = *line, word = nz_next_word(&rest);
        if (word.size > 0 && *word.data != '%')
            return true;
    }
    return false;
}

static nz_status ended_early(const reader *r, const char *wanted)
{
    if (r->lines.status != NZ_OK)
        return r->lines.status;
    return r->lines.number == 0
               ? NZ_FAIL(NZ_INVALID, "the file is empty")
               : NZ_FAIL(NZ_INVALID, "the file is truncated: it ends before %s", wanted);
}

static nz_status expect_end(nz_bytes line)
{
    nz_bytes word = nz_next_word(&line);
    if (word.size == 0 || *word.data == '%')
        return NZ_OK;
    return NZ_FAIL(NZ_INVALID, "'%.*s' is one field too many", NZ_QUOTE(word));
}

/* Halves are parsed as float64 and cast at the end. */
static nz_status read_field(reader *r, nz_bytes field, nz_dtype wanted)
{
    bool integer = nz_word_is(field, "integer") || nz_word_is(field, "unsigned-integer");
    r->pattern = r->coordinate && nz_word_is(field, "pattern");
    r->complex = nz_word_is(field, "complex");
    if (!integer && !r->pattern && !r->complex && !nz_word_is(field, "real") &&
        !nz_word_is(field, "double"))
        return NZ_FAIL(NZ_UNSUPPORTED, "the field '%.*s' is not real, integer, complex or pattern",
                       NZ_QUOTE(field));
    r->dtype = wanted != NZ_ANY_DTYPE ? wanted
               : integer              ? NZ_INT64
               : r->complex           ? NZ_COMPLEX128
                                      : NZ_FLOAT64;
    if (r->complex && nz_dtype_kind(r->dtype) != 'c')
        return NZ_FAIL(NZ_INVALID, "complex values cannot be read as %s", nz_dtype_name(wanted));
    if (nz_dtype_in(r->dtype, NZ_HALF_DTYPES))
        r->dtype = NZ_FLOAT64;
    return NZ_OK;
}

static nz_status read_banner(reader *r, nz_dtype wanted)
{
    nz_bytes line, mark = {0};
    while (mark.size == 0) {
        if (!nz_lines_next(&r->lines, &line))
            return ended_early(r, "the %%MatrixMarket banner");
        mark = nz_next_word(&line);
    }
    nz_bytes object = nz_next_word(&line), form = nz_next_word(&line);
    nz_bytes field = nz_next_word(&line), symmetry = nz_next_word(&line);
    r->coordinate = nz_word_is(form, "coordinate");
    if (!nz_word_is(mark, "%%matrixmarket") || !nz_word_is(object, "matrix") ||
        (!r->coordinate && !nz_word_is(form, "array")))
        return NZ_FAIL(NZ_INVALID, "a Matrix Market file is ASCII or UTF-8 text that starts with "
                                   "'%%%%MatrixMarket matrix', then 'coordinate' or 'array'");
    if (symmetry.size == 0)
        return NZ_FAIL(NZ_INVALID, "the banner is truncated: it must end with a field and a "
                                   "symmetry, as in 'real general'");
    r->hermitian = nz_word_is(symmetry, "hermitian");
    r->mirror = nz_word_is(symmetry, "skew-symmetric")
                    ? -1
                    : nz_word_is(symmetry, "symmetric") || r->hermitian;
    if (r->mirror == 0 && !nz_word_is(symmetry, "general"))
        return NZ_FAIL(NZ_INVALID, "'%.*s' is not general, symmetric, skew-symmetric or hermitian",
                       NZ_QUOTE(symmetry));
    return read_field(r, field, wanted);
}

static nz_status take_integer(nz_bytes *line, const char *what, int64_t least, int64_t most,
                              int64_t *out)
{
    nz_bytes word = nz_next_word(line);
    const char *end = word.data + word.size;
    if (word.size == 0)
        return NZ_FAIL(NZ_INVALID, "the %s is missing", what);
    if (nz_parse_integer(word.data, end, out) != end || *out < least || *out > most)
        return NZ_FAIL(NZ_INVALID, "the %s '%.*s' is not an integer from %" PRId64 " to %" PRId64,
                       what, NZ_QUOTE(word), least, most);
    return NZ_OK;
}

static nz_status read_sizes(reader *r)
{
    nz_bytes line;
    if (!next_content(r, &line))
        return ended_early(r, "the line of sizes");
    nz_status status = take_integer(&line, "row count", 0, NZ_TOO_LARGE - 1, &r->shape[0]);
    if (status == NZ_OK)
        status = take_integer(&line, "column count", 0, NZ_TOO_LARGE - 1, &r->shape[1]);
    if (status == NZ_OK && r->coordinate)
        status = take_integer(&line, "entry count", 0, INT64_MAX, &r->listed);
    if (status != NZ_OK)
        return status;
    if (r->mirror && r->shape[0] != r->shape[1])
        return NZ_FAIL(NZ_INVALID, "a symmetric matrix must be square");
    if (!r->coordinate)
        r->listed = r->mirror ? nz_times(r->shape[0], nz_max(r->shape[0] + r->mirror, 0)) / 2
                              : nz_product(2, r->shape);
    r->row = r->mirror < 0;
    return expect_end(line);
}

static nz_status take_whole_value(const reader *r, nz_bytes *line, value *out)
{
    int bits = nz_dtype_kind(r->dtype) == 'b' ? 1 : 8 * nz_dtype_size(r->dtype);
    bool has_sign = nz_dtype_kind(r->dtype) == 'i';
    int64_t most = INT64_MAX >> nz_max(63 - bits + has_sign, 0);
    /* A value that is to be negated must have a negative. */
    if (!has_sign)
        return take_integer(line, "value", 0, r->mirror < 0 ? 0 : most, &out->integer);
    return take_integer(line, "value", r->mirror < 0 ? -most : -most - 1, most, &out->integer);
}

static bool has_single_parts(nz_dtype dtype)
{
    return dtype == NZ_FLOAT32 || dtype == NZ_COMPLEX64;
}

static nz_status take_part(const reader *r, nz_bytes *line, int part, value *out)
{
    const char *what = part == 0 ? "value" : "imaginary part";
    nz_bytes word = nz_next_word(line);
    const char *end = word.data + word.size;
    if (word.size == 0)
        return NZ_FAIL(NZ_INVALID, "the %s is missing", what);
    if ((has_single_parts(r->dtype) ? nz_parse_float(word.data, end, &out->float32[part])
                                    : nz_parse_double(word.data, end, &out->float64[part])) != end)
        return NZ_FAIL(NZ_INVALID, "the %s '%.*s' is not a number", what, NZ_QUOTE(word));
    return NZ_OK;
}

static nz_status take_value(const reader *r, nz_bytes *line, value *out)
{
    nz_bytes one = {"1", 1};
    if (r->pattern)
        line = &one;
    if (!nz_dtype_in(r->dtype, NZ_INEXACT_DTYPES))
        return take_whole_value(r, line, out);
    nz_status status = take_part(r, line, 0, out);
    return status == NZ_OK && r->complex ? take_part(r, line, 1, out) : status;
}

/* The value across the diagonal. */
static value mirrored(const reader *r, value x)
{
    if (!nz_dtype_in(r->dtype, NZ_INEXACT_DTYPES))
        return (value){.integer = r->mirror * x.integer};
    for (int part = 0; part <= r->complex; part++) {
        bool negated = r->mirror < 0 || (r->hermitian && part == 1);
        if (negated && has_single_parts(r->dtype))
            x.float32[part] = -x.float32[part];
        else if (negated)
            x.float64[part] = -x.float64[part];
    }
    return x;
}

static void store(reader *r, int64_t row, int64_t column, value x)
{
    int64_t place = r->coordinate ? r->count++ : row * r->shape[1] + column;
    int size = nz_dtype_size(r->dtype);
    memcpy((char *)r->values->data + place * size, &x, size);
    if (r->coordinate) {
        nz_index_set(r->coords.axes[0], place, row);
        nz_index_set(r->coords.axes[1], place, column);
    }
}

/* An array file goes down each column, from the diagonal if it lists one triangle. */
static void step_through_array(reader *r, int64_t *row, int64_t *column)
{
    *row = r->row + 1;
    *column = r->column + 1;
    if (++r->row == r->shape[0]) {
        r->column++;
        r->row = r->mirror ? r->column + (r->mirror < 0) : 0;
    }
}

static nz_status read_entry(reader *r, nz_bytes line)
{
    int64_t row = 0, column = 0;
    value x = {.float64 = {0}};
    nz_status status = NZ_OK;
    if (!r->coordinate)
        step_through_array(r, &row, &column);
    else if ((status = take_integer(&line, "row", 1, r->shape[0], &row)) == NZ_OK)
        status = take_integer(&line, "column", 1, r->shape[1], &column);
    if (status == NZ_OK)
        status = take_value(r, &line, &x);
    if (status != NZ_OK)
        return status;
    store(r, row - 1, column - 1, x);
    if (r->mirror && row != column)
        store(r, column - 1, row - 1, mirrored(r, x));
    r->saw_lower |= row > column;
    r->saw_upper |= row < column;
    return expect_end(line);
}

static nz_status allocate(reader *r, nz_device *device)
{
    int64_t room = r->coordinate ? nz_times(r->listed, r->mirror ? 2 : 1) : nz_product(2, r->shape);
    r->values = nz_buffer_new(device, nz_times(room, nz_dtype_size(r->dtype)));
    if (!r->values || !r->coordinate)
        return r->values ? NZ_OK : NZ_OUT_OF_MEMORY;
    nz_dtype index_dtype = nz_max(r->shape[0], r->shape[1]) > INT32_MAX ? NZ_INT64 : NZ_INT32;
    r->indices = nz_buffer_new(device, nz_times(room, 2L * nz_dtype_size(index_dtype)));
    if (!r->indices)
        return NZ_OUT_OF_MEMORY;
    r->coords = nz_coords_over(r->indices->data, index_dtype, 2, r->shape, room);
    return NZ_OK;
}

static nz_status read_entries(reader *r)
{
    nz_bytes line;
    int64_t seen = 0;
    for (; next_content(r, &line); seen++) {
        nz_status status = seen < r->listed ? read_entry(r, line)
                                            : NZ_FAIL(NZ_INVALID,
                                                      "there are more entries than the %" PRId64
                                                      " that the header gives",
                                                      r->listed);
        if (status != NZ_OK)
            return status;
    }
    if (r->lines.status == NZ_OK && seen < r->listed)
        return NZ_FAIL(NZ_INVALID,
                       "the file is truncated: it ends after %" PRId64 " of %" PRId64 " entries",
                       seen, r->listed);
    return r->lines.status;
}

static nz_status make_dense(reader *r, nz_tensor **out)
{
    for (int64_t i = 0; r->mirror < 0 && i < r->shape[0]; i++)
        store(r, i, i, (value){.float64 = {0}});
    *out = nz_dense_over(r->values, r->dtype, 2, r->shape);
    return *out ? NZ_OK : NZ_OUT_OF_MEMORY;
}

static nz_status make_sparse(nz_context *ctx, const reader *r, nz_tensor **out)
{
    nz_index_array rows = r->coords.axes[0];
    nz_dtype index_dtype = rows.wide ? NZ_INT64 : NZ_INT32;
    memmove(nz_index_from(rows, r->count).data, r->coords.axes[1].data,
            r->count * nz_dtype_size(index_dtype));
    nz_tensor *values = nz_dense_over(r->values, r->dtype, 1, &r->count);
    nz_tensor *indices = nz_dense_over(r->indices, index_dtype, 2, (int64_t[]){2, r->count});
    nz_status status = values && indices
                           ? nz_sparse_coo_tensor(ctx, values, indices, 2, r->shape, out)
                           : NZ_OUT_OF_MEMORY;
    nz_release(values);
    nz_release(indices);
    /* Mirroring a file that lists both triangles would double its values. */
    if (status == NZ_OK && r->mirror && r->saw_lower && r->saw_upper &&
        (*out)->pattern->nnz < r->count) {
        nz_release(*out);
        *out = NULL;
        return NZ_FAIL(NZ_INVALID, "the banner says symmetric, but both triangles are listed; keep "
                                   "one, or change the banner to general");
    }
    return status;
}

nz_status nz_read_mtx(nz_context *ctx, const char *path, const nz_read_options *options,
                      nz_tensor **out)
{
    reader r = {.lines = nz_lines_open(path)};
    nz_status status = read_banner(&r, options->dtype);
    if (status == NZ_OK)
        status = read_sizes(&r);
    if (status == NZ_OK)
        status = allocate(&r, ctx->stream.device);
    if (status == NZ_OK)
        status = read_entries(&r);
    if (status == NZ_OK)
        status = r.coordinate ? make_sparse(ctx, &r, out) : make_dense(&r, out);
    else if (r.lines.number > 0)
        nz_error_prefix("line %" PRId64, r.lines.number);
    nz_lines_close(&r.lines);
    nz_release(r.values);
    nz_release(r.indices);
    if (status == NZ_OK && nz_dtype_in(options->dtype, NZ_HALF_DTYPES)) {
        nz_tensor *wide = *out;
        status = nz_cast(ctx, wide, NZ_ANY_DTYPE, options->dtype, out);
        nz_release(wide);
    }
    return status;
}
