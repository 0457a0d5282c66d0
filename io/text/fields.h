/* The fields of one line, and what they mean as numbers. This defines what is read: the parser's
 * fast path takes only lines for which it gives the same. */
#ifndef NZ_IO_TEXT_FIELDS_H
#define NZ_IO_TEXT_FIELDS_H

#include "io/text/lines.h"

#include <nzrt/tensor.h>

/* The separator that stands for any run of blanks. */
enum { NZ_BLANKS = ' ' };

/* A parsed number. The low bytes of an integer are those of any narrower one. */
typedef union nz_cell {
    int64_t integer;
    double float64;
    float float32;
} nz_cell;

/* What each row of a table holds: indices, then values. */
typedef struct nz_row_form {
    char separator;
    int rank, base;
    int64_t shape[NZ_MAX_RANK]; /* NZ_OPEN_SIZE where the file does not say */
    const char *names[2];       /* of the indices, for messages; default "index" */
    int64_t values;
    nz_dtype dtype;     /* of each value: bool, an integer, float32 or float64 */
    bool complex;       /* the two values are the parts of one */
    bool negated;       /* each value must have a negative */
    bool by_words;      /* a row is one index, and a line holds any number of them */
    bool aligned;       /* a row with too many tabs has them for looks, and not for empty fields */
    const char *advice; /* ends the message for an index that is not an integer; may be NULL */

    /* If a header picks the columns of an edge list: how many it has, and where each cell is. */
    int64_t named_columns, places[3];
} nz_row_form;

#define NZ_OPEN_SIZE (INT64_MAX - 1)

/* Takes the next field off a line, without blanks or quotes around it. Its data is NULL if the line
 * has ended, or a comment starts. */
nz_bytes nz_next_field(nz_bytes *line, char separator);

/* The same for a name or other text, in which nothing starts a comment. */
nz_bytes nz_next_text(nz_bytes *line, char separator);

/* The separator of a row: a semicolon, as a comma may then be a decimal one; else the comma or bar
 * that follows the first field; else blanks. */
char nz_separator_of(nz_bytes line);

/* How many fields a line has, up to the last that is not empty. */
int64_t nz_count_fields(nz_bytes line, char separator);

/* Ignores letter case; `text` is in lower case. */
bool nz_field_is(nz_bytes field, const char *text);
bool nz_field_is_number(nz_bytes field);

/* Shows the next line that has a field. False as for nz_lines_peek. */
bool nz_peek_row(nz_lines *lines, nz_bytes *line);

/* Refuses any row after the `declared` that have been read. */
nz_status nz_expect_no_more_rows(nz_lines *lines, int64_t declared);

/* Reads a line of a row count, a column count and, unless `entries` is NULL, an entry count. */
nz_status nz_take_sizes(nz_bytes line, char separator, int64_t shape[2], int64_t *entries);

/* Takes the index on one axis, and counts it from 0. */
nz_status nz_take_index(const nz_row_form *form, nz_bytes *line, int axis, nz_cell *out);

/* Refuses any field that is left. */
nz_status nz_expect_end(nz_bytes line, char separator);

/* False for a blank line or a comment. A line of bare separators is a row only in a dense table,
 * where its values are missing. */
bool nz_is_row(const nz_row_form *form, nz_bytes line);

/* It may write one cell more than the line has fields. */
nz_status nz_parse_row(const nz_row_form *form, nz_bytes line, nz_cell *cells);

/* The values that an integer or bool form takes, as far as int64 goes. */
void nz_value_range(const nz_row_form *form, int64_t *least, int64_t *most);

/* The arguments that quote a field in a message, for "%.*s". */
#define NZ_QUOTE(field) (int)((field).size < 40 ? (field).size : 40), (field).data

#endif
