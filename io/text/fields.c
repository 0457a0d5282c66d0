#include "io/text/fields.h"

#include "core/dtype.h"
#include "core/numbers.h"
#include "core/sizes.h"
#include "core/text.h"

#include <math.h>
#include <string.h>

/* What a spreadsheet saves for a failed formula starts with '#' too. */
static bool starts_comment(nz_bytes text)
{
    static const char *const errors[] = {"#N/A",   "#DIV/0!", "#VALUE!", "#REF!",
                                         "#NAME?", "#NUM!",   "#NULL!"};
    for (int i = 0; *text.data == '#' && i < NZ_COUNT_OF(errors); i++)
        if ((size_t)text.size >= strlen(errors[i]) &&
            memcmp(text.data, errors[i], strlen(errors[i])) == 0)
            return false;
    return *text.data == '#' || *text.data == '%';
}

static nz_bytes trimmed(nz_bytes text)
{
    while (text.size > 0 && nz_is_blank(*text.data))
        text.data++, text.size--;
    while (text.size > 0 && nz_is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Where the quote is that closes the one at the start, or 0. Two in a row stand for one. */
static int64_t closing_quote(nz_bytes text)
{
    for (int64_t i = 1; *text.data == '"' && i < text.size; i++)
        if (text.data[i] == '"' && (++i == text.size || text.data[i] != '"'))
            return i - 1;
    return 0;
}

static bool separates(char c, char separator)
{
    return separator == NZ_BLANKS ? nz_is_blank(c) : c == separator;
}

/* After a field's first character, a comment needs a blank before it: "5%" is not 5. */
static bool has_comment_at(nz_bytes line, int64_t at)
{
    return (at == 0 || nz_is_blank(line.data[at - 1])) &&
           starts_comment((nz_bytes){line.data + at, line.size - at});
}

static nz_bytes take_field(nz_bytes *line, char separator, bool has_comments)
{
    while (line->size > 0 && nz_is_blank(*line->data) &&
           (separator == NZ_BLANKS || *line->data != separator))
        line->data++, line->size--;
    if (line->size == 0 || (has_comments && starts_comment(*line)))
        return (nz_bytes){0};
    int64_t closing = closing_quote(*line), end = closing;
    while (end < line->size && !separates(line->data[end], separator) &&
           !(has_comments && has_comment_at(*line, end)))
        end++;
    nz_bytes field = trimmed((nz_bytes){line->data, end});
    bool more = end < line->size && separates(line->data[end], separator);
    nz_bytes_take(line, more ? end + 1 : line->size);
    return closing > 0 && closing == field.size - 1
               ? trimmed((nz_bytes){field.data + 1, field.size - 2})
               : field;
}

nz_bytes nz_next_field(nz_bytes *line, char separator)
{
    return take_field(line, separator, true);
}

nz_bytes nz_next_text(nz_bytes *line, char separator)
{
    return take_field(line, separator, false);
}

char nz_separator_of(nz_bytes line)
{
    line = trimmed(line);
    for (int64_t i = 0; i < line.size && !starts_comment((nz_bytes){line.data + i, line.size - i});
         i++)
        if (line.data[i] == ';')
            return ';';
    bool after_blank = false;
    for (int64_t i = 0; i < line.size; i++) {
        char c = line.data[i];
        if (c == ',' || c == '|')
            return c;
        if (after_blank && !nz_is_blank(c))
            break;
        after_blank = nz_is_blank(c);
    }
    return NZ_BLANKS;
}

int64_t nz_count_fields(nz_bytes line, char separator)
{
    int64_t count = 0;
    nz_bytes field;
    for (int64_t seen = 1; (field = nz_next_field(&line, separator)).data; seen++)
        if (field.size > 0)
            count = seen;
    return count;
}

bool nz_field_is(nz_bytes field, const char *text)
{
    return nz_is_word(field.data, field.size, text);
}

bool nz_peek_row(nz_lines *lines, nz_bytes *line)
{
    for (; nz_lines_peek(lines, line); nz_lines_skip(lines))
        if (nz_next_field(&(nz_bytes){line->data, line->size}, NZ_BLANKS).data)
            return true;
    return false;
}

nz_status nz_expect_no_more_rows(nz_lines *lines, int64_t declared)
{
    nz_bytes line;
    if (!nz_peek_row(lines, &line))
        return lines->status;
    return nz_at_line(lines,
                      NZ_FAIL(NZ_INVALID,
                              "there are more entries than the %" PRId64 " that the header gives",
                              declared));
}

static const char *parse_prefix(nz_bytes field, nz_dtype dtype, nz_cell *out)
{
    const char *end = field.data + field.size;
    return dtype == NZ_FLOAT32 ? nz_parse_float(field.data, end, &out->float32)
                               : nz_parse_double(field.data, end, &out->float64);
}

/* Fortran writes its exponents with a D. */
static bool parse_real(nz_bytes field, nz_dtype dtype, nz_cell *out)
{
    char copy[128];
    const char *end = field.size > 0 ? parse_prefix(field, dtype, out) : NULL;
    if (!end || end == field.data + field.size)
        return end != NULL;
    if ((*end != 'D' && *end != 'd') || (size_t)field.size > sizeof copy)
        return false;
    memcpy(copy, field.data, field.size);
    copy[end - field.data] = 'e';
    return parse_prefix((nz_bytes){copy, field.size}, dtype, out) == copy + field.size;
}

bool nz_field_is_number(nz_bytes field)
{
    return parse_real(field, NZ_FLOAT64, &(nz_cell){0});
}

/* R writes 100000 as 1e+05, and NumPy 1 as 1.000000000000000000e+00. But "1.000" may be a thousand.
 */
static bool parse_integer(nz_bytes field, int64_t *out)
{
    const char *end = field.data + field.size;
    nz_cell real;
    if (nz_parse_integer(field.data, end, out) == end)
        return true;
    if (!parse_real(field, NZ_FLOAT64, &real) || !(fabs(real.float64) < 0x1p53) ||
        real.float64 != floor(real.float64) || (field.size > 4 && memcmp(end - 4, ".000", 4) == 0))
        return false;
    *out = (int64_t)real.float64;
    return true;
}

static const char *comma_advice(nz_bytes field)
{
    return memchr(field.data, ',', field.size)
               ? "; save numbers with a decimal point, not a comma, and no thousands separator"
               : "";
}

static nz_status refuse_integer(nz_bytes field, const char *what, int64_t least, int64_t most,
                                const char *advice)
{
    if (field.size == 0)
        return NZ_FAIL(NZ_INVALID, "the %s is missing", what);
    return NZ_FAIL(NZ_INVALID, "the %s '%.*s' is not an integer from %" PRId64 " to %" PRId64 "%s",
                   what, NZ_QUOTE(field), least, most, advice ? advice : comma_advice(field));
}

static nz_status take_integer(nz_bytes *line, char separator, const char *what, int64_t least,
                              int64_t most, int64_t *out)
{
    nz_bytes field = nz_next_field(line, separator);
    int64_t number;
    if (field.size == 0 || !parse_integer(field, &number) || number < least || number > most)
        return refuse_integer(field, what, least, most, NULL);
    *out = number;
    return NZ_OK;
}

nz_status nz_take_sizes(nz_bytes line, char separator, int64_t shape[2], int64_t *entries)
{
    nz_status status = take_integer(&line, separator, "row count", 0, NZ_OPEN_SIZE - 1, &shape[0]);
    if (status == NZ_OK)
        status = take_integer(&line, separator, "column count", 0, NZ_OPEN_SIZE - 1, &shape[1]);
    if (status == NZ_OK && entries)
        status = take_integer(&line, separator, "entry count", 0, NZ_OPEN_SIZE - 1, entries);
    return status == NZ_OK ? nz_expect_end(line, separator) : status;
}

nz_status nz_take_index(const nz_row_form *form, nz_bytes *line, int axis, nz_cell *out)
{
    nz_bytes field = nz_next_field(line, form->separator);
    int64_t index, most = form->shape[axis] - 1 + form->base;
    bool whole = field.size > 0 && parse_integer(field, &index);
    if (whole && index >= form->base && index <= most) {
        out->integer = index - form->base;
        return NZ_OK;
    }
    const char *advice = whole ? NULL : form->advice;
    if (whole && !form->by_words && index == (form->base ? 0 : most + 1))
        advice = form->base ? "; if the file counts from 0, give --read NAME:base=0"
                            : "; if the file counts from 1, give --read NAME:base=1";
    return refuse_integer(field, axis < 2 && form->names[axis] ? form->names[axis] : "index",
                          form->base, most, advice);
}

void nz_value_range(const nz_row_form *form, int64_t *least, int64_t *most)
{
    char kind = nz_dtype_kind(form->dtype);
    int bits = kind == 'b' ? 1 : 8 * nz_dtype_size(form->dtype) - (kind == 'i');
    *most = INT64_MAX >> nz_max(63 - bits, 0);
    *least = kind == 'i' ? -*most - !form->negated : 0;
}

static nz_status take_whole_value(const nz_row_form *form, nz_bytes *line, nz_cell *out)
{
    nz_bytes rest = *line, field = nz_next_field(&rest, form->separator);
    int64_t least, most;
    uint64_t large;
    if (form->dtype == NZ_UINT64 && field.size > 0 &&
        nz_parse_unsigned(field.data, field.data + field.size, &large) == field.data + field.size) {
        out->integer = (int64_t)large;
        *line = rest;
        return NZ_OK;
    }
    nz_value_range(form, &least, &most);
    return take_integer(line, form->separator, "value", least, most, &out->integer);
}

static nz_status take_value(const nz_row_form *form, nz_bytes *line, int64_t which, nz_cell *out)
{
    if (!nz_dtype_in(form->dtype, NZ_FLOAT_DTYPES))
        return take_whole_value(form, line, out);
    const char *what = form->complex && which == 1 ? "imaginary part" : "value";
    nz_bytes field = nz_next_field(line, form->separator);
    if (field.size == 0 && form->rank == 0 && !form->complex && form->values > 1)
        return NZ_FAIL(NZ_INVALID, "value %" PRId64 " of %" PRId64 " is missing", which + 1,
                       form->values);
    if (field.size == 0)
        return NZ_FAIL(NZ_INVALID, "the %s is missing", what);
    if (!parse_real(field, form->dtype, out))
        return NZ_FAIL(NZ_INVALID, "the %s '%.*s' is not a number%s", what, NZ_QUOTE(field),
                       comma_advice(field));
    return NZ_OK;
}

nz_status nz_expect_end(nz_bytes line, char separator)
{
    for (nz_bytes field; (field = nz_next_field(&line, separator)).data;)
        if (field.size > 0)
            return NZ_FAIL(NZ_INVALID, "'%.*s' is one field too many", NZ_QUOTE(field));
    return NZ_OK;
}

/* A column that the header does not pick may hold any text. */
static bool is_ignored(const nz_row_form *form, int64_t column)
{
    return column < form->named_columns && column != form->places[0] && column != form->places[1] &&
           column != form->places[2];
}

static nz_bytes next_column(const nz_row_form *form, nz_bytes *line, int64_t column)
{
    return take_field(line, form->separator, !is_ignored(form, column));
}

static nz_bytes after_columns(const nz_row_form *form, nz_bytes line, int64_t count)
{
    for (int64_t i = 0; i < count && next_column(form, &line, i).data; i++)
        continue;
    return line;
}

bool nz_is_row(const nz_row_form *form, nz_bytes line)
{
    nz_bytes field = next_column(form, &line, 0);
    if (field.size > 0 && line.size == 0 && is_ignored(form, 0))
        return !starts_comment(field);
    for (int64_t i = 1; form->rank > 0 && field.data && field.size == 0; i++)
        field = next_column(form, &line, i);
    return field.data != NULL;
}

static nz_status parse_row(const nz_row_form *form, nz_bytes line, nz_cell *cells)
{
    nz_status status = NZ_OK;
    nz_bytes rest = line;
    for (int64_t i = 0; i - form->rank < form->values && status == NZ_OK; i++) {
        if (form->named_columns)
            rest = after_columns(form, line, form->places[i]);
        status = i < form->rank ? nz_take_index(form, &rest, (int)i, cells + i)
                                : take_value(form, &rest, i - form->rank, cells + i);
    }
    if (form->named_columns)
        rest = after_columns(form, line, form->named_columns);
    return status == NZ_OK ? nz_expect_end(rest, form->separator) : status;
}

nz_status nz_parse_row(const nz_row_form *form, nz_bytes line, nz_cell *cells)
{
    if (!form->aligned || nz_count_fields(line, '\t') - form->rank <= form->values)
        return parse_row(form, line, cells);
    nz_row_form loose = *form;
    loose.separator = NZ_BLANKS;
    return parse_row(&loose, line, cells);
}
