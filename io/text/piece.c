/* A fast path takes the lines that programs write: digits, single separators or runs of spaces, and
 * a line end. It reads integers eight digits at a time, and is compiled for the common forms. Any
 * other line, good or bad, goes to nz_parse_row. */
#include "io/text/piece.h"

#include "core/digits.h"
#include "core/dtype.h"
#include "core/numbers.h"
#include "core/sizes.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* A form, with what the fast path would otherwise work out for each line. */
typedef struct plain_form {
    int rank;
    int64_t values;
    nz_dtype dtype; /* NZ_INT64 for any integer */
    char separators[2];
    int64_t base, least, most;
    int64_t shape[NZ_MAX_RANK];
    const char *end;
} plain_form;

/* These give where the field ends, or NULL if it is not plain. */
INLINE const char *plain_digits(const char *at, uint64_t *out)
{
    int count = nz_leading_digits(at, out);
    if (__builtin_expect(count > 0 && count < 8, 1))
        return at + count;
    if (count == 0) {
        while (*at == ' ')
            at++;
        if ((count = nz_leading_digits(at, out)) < 8)
            return count > 0 ? at + count : NULL;
    }
    uint64_t low;
    count = nz_leading_digits(at + 8, &low);
    *out = *out * nz_power_of_ten(count) + low;
    return at + 8 + count;
}

INLINE const char *plain_value(const plain_form *form, const char *at, nz_cell *out)
{
    while (*at == ' ')
        at++;
    if (form->dtype == NZ_FLOAT64)
        return nz_parse_double(at, form->end, &out->float64);
    if (form->dtype == NZ_FLOAT32)
        return nz_parse_float(at, form->end, &out->float32);
    uint64_t magnitude;
    bool negative = *at == '-';
    if (at[negative] == ' ' || !(at = plain_digits(at + negative, &magnitude)))
        return NULL;
    out->integer = negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return out->integer >= form->least && out->integer <= form->most ? at : NULL;
}

INLINE bool separates(const plain_form *form, char c)
{
    return c == form->separators[0] || c == form->separators[1];
}

/* Gives where the next line starts. */
INLINE const char *plain_row(const plain_form *form, const char *at, nz_cell *cells)
{
    for (int axis = 0; axis < form->rank; axis++) {
        uint64_t index;
        if ((axis > 0 && !separates(form, *at++)) || !(at = plain_digits(at, &index)) ||
            (index -= form->base) >= (uint64_t)form->shape[axis])
            return NULL;
        cells++->integer = (int64_t)index;
    }
    for (int64_t i = 0; i < form->values; i++)
        if ((form->rank + i > 0 && !separates(form, *at++)) ||
            !(at = plain_value(form, at, cells++)))
            return NULL;
    if (__builtin_expect(*at == '\n', 1))
        return at + 1;
    while (*at == ' ')
        at++;
    at += at[0] == '\r' && at[1] == '\n';
    return nz_is_line_end(*at) ? at + 1 : NULL;
}

INLINE void take_plain_rows_of(plain_form form, int rank, int64_t values, nz_dtype dtype,
                               nz_piece *piece, int64_t most_rows)
{
    form.rank = rank, form.values = values, form.dtype = dtype;
    const char *at = piece->text.data, *next;
    int64_t rows = piece->rows;
    nz_cell *cells = piece->cells + rows * (rank + values);
    for (; at < form.end && rows < most_rows && (next = plain_row(&form, at, cells)); at = next) {
        cells += rank + values;
        rows++;
    }
    piece->text = (nz_bytes){at, form.end - at};
    piece->lines += rows - piece->rows;
    piece->rows = rows;
}

static void take_plain_rows(const plain_form *form, nz_piece *piece, int64_t most_rows)
{
    bool matrix = form->rank == 2;
    if (matrix && form->values == 0)
        take_plain_rows_of(*form, 2, 0, NZ_INT64, piece, most_rows);
    else if (matrix && form->values == 1 && form->dtype == NZ_FLOAT64)
        take_plain_rows_of(*form, 2, 1, NZ_FLOAT64, piece, most_rows);
    else if (matrix && form->values == 1 && form->dtype == NZ_INT64)
        take_plain_rows_of(*form, 2, 1, NZ_INT64, piece, most_rows);
    else
        take_plain_rows_of(*form, form->rank, form->values, form->dtype, piece, most_rows);
}

static plain_form plain_form_of(const nz_row_form *form, nz_bytes text)
{
    plain_form plain = {.rank = form->rank,
                        .values = form->values,
                        .dtype = nz_dtype_in(form->dtype, NZ_FLOAT_DTYPES) ? form->dtype : NZ_INT64,
                        .separators = {form->separator, form->separator},
                        .base = form->base,
                        .end = text.data + text.size};
    if (form->separator == NZ_BLANKS)
        plain.separators[1] = '\t';
    memcpy(plain.shape, form->shape, sizeof plain.shape);
    nz_value_range(form, &plain.least, &plain.most);
    return plain;
}

static void parse_lines(const nz_row_form *form, nz_piece *piece, int64_t most_rows)
{
    plain_form plain = plain_form_of(form, piece->text);
    while (true) {
        if (!form->named_columns)
            take_plain_rows(&plain, piece, most_rows);
        if (piece->text.size == 0 || piece->rows == most_rows)
            return;
        nz_bytes line = nz_take_line(&piece->text);
        if (nz_is_row(form, line)) {
            nz_cell *cells = piece->cells + piece->rows * (form->rank + form->values);
            if ((piece->status = nz_parse_row(form, line, cells)) != NZ_OK)
                return;
            piece->rows++;
        }
        piece->lines++;
    }
}

/* It stops just after the last word that it takes. */
static void parse_words(const nz_row_form *form, nz_piece *piece, int64_t most_rows)
{
    while (piece->text.size > 0 && piece->rows < most_rows) {
        const char *end = piece->text.data + piece->text.size;
        nz_bytes line = nz_take_line(&piece->text), rest = line;
        while (nz_next_field(&rest, NZ_BLANKS).data) {
            if ((piece->status = nz_take_index(form, &line, 0, piece->cells + piece->rows)) !=
                NZ_OK)
                return;
            if (++piece->rows == most_rows) {
                piece->text = (nz_bytes){line.data, end - line.data};
                return;
            }
        }
        piece->lines += nz_is_line_end(piece->text.data[-1]);
    }
}

/* Without branches, which rows of uneven length would defeat. */
INLINE bool precedes(const nz_cell *a, const nz_cell *b, int rank, bool row_major)
{
    bool less = false;
    for (int i = 0; i < rank; i++) {
        int axis = row_major ? rank - 1 - i : i;
        less = a[axis].integer < b[axis].integer + less;
    }
    return less;
}

INLINE void survey_rows(nz_piece *piece, int rank, int64_t width)
{
    nz_survey survey = nz_empty_survey();
    const nz_cell *first = piece->cells, *last = first + (piece->rows - 1) * width;
    for (const nz_cell *row = first; row <= last; row += width)
        for (int axis = 0; axis < rank; axis++)
            survey.greatest[axis] = nz_max(survey.greatest[axis], row[axis].integer);
    for (const nz_cell *row = first; row < last && survey.row_major; row += width)
        survey.row_major = precedes(row, row + width, rank, true);
    for (const nz_cell *row = first; row < last && survey.column_major; row += width)
        survey.column_major = precedes(row, row + width, rank, false);
    memcpy(survey.first, first, rank * sizeof *first);
    memcpy(survey.last, last, rank * sizeof *last);
    piece->survey = survey;
}

void nz_parse_piece(const nz_row_form *form, nz_piece *piece, int64_t most_rows)
{
    *piece = (nz_piece){piece->text, piece->cells, .survey = nz_empty_survey()};
    if (piece->text.size > 0)
        (form->by_words ? parse_words : parse_lines)(form, piece, most_rows);
    if (piece->rows > 0 && form->rank == 2)
        survey_rows(piece, 2, 2 + form->values);
    else if (piece->rows > 0 && form->rank > 0)
        survey_rows(piece, form->rank, form->rank + form->values);
}

nz_survey nz_empty_survey(void)
{
    nz_survey survey = {.row_major = true, .column_major = true};
    memset(survey.greatest, -1, sizeof survey.greatest);
    return survey;
}

void nz_join_surveys(nz_survey *survey, const nz_survey *next, int rank)
{
    if (next->greatest[0] < 0)
        return;
    if (survey->greatest[0] < 0) {
        *survey = *next;
        return;
    }
    survey->row_major &= next->row_major && precedes(survey->last, next->first, rank, true);
    survey->column_major &= next->column_major && precedes(survey->last, next->first, rank, false);
    for (int axis = 0; axis < rank; axis++)
        survey->greatest[axis] = nz_max(survey->greatest[axis], next->greatest[axis]);
    memcpy(survey->last, next->last, sizeof next->last);
}
