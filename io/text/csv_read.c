/* Reads .csv, .tsv and .txt: an edge list, or a dense table. */
#include "core/numbers.h"
#include "io/text/lists.h"

#include <string.h>

enum { SOURCE, TARGET, WEIGHT, ROLES };

typedef struct header {
    char separator;
    int64_t line, columns; /* both 0 if there is no header */
    int64_t places[ROLES]; /* -1 for a role that no name has */
    int64_t other_names;
    bool numbers_rows; /* the first column seems to be a data frame's index */
} header;

/* A header row has only names. What starts like a number is taken for a mistyped one. */
static bool is_header(nz_bytes line, char separator)
{
    for (nz_bytes field; (field = nz_next_field(&line, separator)).data;)
        if (field.size > 0 && (strchr("0123456789+-.#", *field.data) || nz_field_is_number(field) ||
                               nz_field_is(field, "na")))
            return false;
    return true;
}

static int role_of(nz_bytes name)
{
    static const char *const names[ROLES][4] = {{"source", "src", "from", "row"},
                                                {"target", "dst", "to", "col"},
                                                {"weight", "value", "val", "data"}};
    for (int role = 0; role < ROLES; role++)
        for (int i = 0; i < NZ_COUNT_OF(names[0]); i++)
            if (nz_field_is(name, names[role][i]))
                return role;
    return -1;
}

/* Names may hold spaces, so they separate only where nothing else does. */
static char separator_of_names(nz_bytes line)
{
    for (const char *c = ";\t,|"; *c; c++)
        if (memchr(line.data, *c, line.size))
            return *c;
    return NZ_BLANKS;
}

static void read_names(nz_bytes line, header *h)
{
    h->columns = nz_count_fields(line, h->separator);
    for (int64_t i = 0; i < h->columns; i++) {
        nz_bytes name = nz_next_field(&line, h->separator);
        int role = role_of(name);
        if (i == 0 && (name.size == 0 || nz_field_is(name, "unnamed: 0")))
            h->numbers_rows = true;
        else if (role >= 0 && h->places[role] < 0)
            h->places[role] = i;
        else
            h->other_names++;
    }
}

/* Leaves `line` at the first row of numbers. */
static nz_status read_header(nz_lines *lines, nz_read_options *options, header *h, nz_bytes *line)
{
    nz_status status = nz_find_row(lines, options, line);
    *h = (header){separator_of_names(*line), .places = {-1, -1, -1}};
    if (status != NZ_OK || line->size == 0 || !is_header(*line, nz_separator_of(*line)) ||
        !is_header(*line, h->separator))
        return status;
    h->line = lines->number;
    read_names(*line, h);
    nz_lines_skip(lines);
    status = nz_find_row(lines, options, line);
    if (status != NZ_OK || line->size == 0 || !is_header(*line, nz_separator_of(*line)))
        return status;
    return nz_at_line(lines, NZ_FAIL(NZ_INVALID,
                                     "'%.*s' is a second row with no numbers; nodes must be "
                                     "numbered, and a title above the header must start with #",
                                     NZ_QUOTE(*line)));
}

static bool names_edges(const header *h)
{
    return h->places[SOURCE] >= 0 && h->places[TARGET] >= 0;
}

static bool is_in_order(const header *h)
{
    for (int role = 0; role < ROLES; role++)
        if (h->places[role] >= 0 && h->places[role] != role)
            return false;
    return true;
}

/* For columns that are taken in the order that they have. */
static nz_status check_header(const header *h, int64_t fields)
{
    if (h->numbers_rows)
        return NZ_FAIL(NZ_INVALID,
                       "the header on line %" PRId64 " has no name for the first column, which "
                       "looks like row numbers; save the file without them",
                       h->line);
    if (h->columns > 0 && fields > 0 && fields != h->columns)
        return NZ_FAIL(
            NZ_INVALID,
            "the row has %" PRId64 " fields, but the header on line %" PRId64 " has %" PRId64 "%s",
            fields, h->line, h->columns, h->columns == 1 ? "; a title must start with #" : "");
    return NZ_OK;
}

static nz_status read_dense(nz_context *ctx, nz_lines *lines, const nz_read_options *options,
                            char separator, nz_tensor **out)
{
    nz_table table = {{separator, .values = options->columns}, .declared = -1};
    if (options->base != NZ_BASE_DEFAULT || options->symmetric)
        return NZ_FAIL(NZ_INVALID, "the option %s does not apply to a dense table",
                       options->symmetric ? "symmetric" : "base");
    nz_status status = nz_table_choose_dtype(&table, options->dtype, NZ_FLOAT64);
    if (status == NZ_OK)
        status = nz_table_read(ctx, lines, options, &table);
    if (status == NZ_OK)
        status = nz_table_to_dense(&table, 2, (int64_t[]){table.rows, options->columns}, out);
    nz_table_free(&table);
    return status;
}

/* Unless an option or the header says, a table is dense only if it cannot be meant as edges. */
static nz_status choose_kind(nz_bytes line, const header *h, nz_read_options *options)
{
    char separator = nz_separator_of(line);
    int64_t fields = nz_count_fields(line, separator), whole;
    nz_bytes first = nz_next_field(&line, separator);
    const char *end = first.data + first.size;
    bool real = nz_field_is_number(first) && nz_parse_integer(first.data, end, &whole) != end;
    bool said_edges = names_edges(h) || options->base != NZ_BASE_DEFAULT || options->symmetric;
    if (!said_edges && (fields == 1 ? separator == NZ_BLANKS : fields > 3 && real))
        options->columns = fields;
    else if (fields < 2 || fields > 3)
        return NZ_FAIL(NZ_INVALID,
                       "an edge is a source, a target and maybe a weight, but the row has %" PRId64
                       " field%s; give --read NAME:columns=%" PRId64
                       " for a dense table, or name those columns in a header row%s",
                       fields, fields == 1 ? "" : "s", fields,
                       separator == ',' && fields == 4 ? "; a decimal comma must be a point" : "");
    else if (!said_edges && real)
        return NZ_FAIL(NZ_INVALID,
                       "the source '%.*s' is not written as an integer; give --read "
                       "NAME:columns=%" PRId64 " for a dense table, or base=0 for an edge list",
                       NZ_QUOTE(first), fields);
    else if (!is_in_order(h))
        return NZ_FAIL(NZ_INVALID,
                       "the header on line %" PRId64 " does not list source, target and weight in "
                       "that order, so it must use those names",
                       h->line);
    return NZ_OK;
}

static nz_status pick_columns(const header *h, nz_row_form *form)
{
    if (h->places[WEIGHT] < 0 && h->other_names > 0)
        return NZ_FAIL(NZ_INVALID,
                       "line %" PRId64 ": it is not clear whether a column holds weights; name it "
                       "'weight', or keep only source and target",
                       h->line);
    form->separator = h->separator;
    form->values = h->places[WEIGHT] >= 0;
    form->named_columns = h->columns;
    memcpy(form->places, h->places, sizeof form->places);
    return NZ_OK;
}

nz_status nz_read_csv(nz_context *ctx, nz_lines *lines, const nz_read_options *given,
                      nz_tensor **out)
{
    nz_read_options options = *given;
    nz_bytes line;
    header h;
    nz_status status = read_header(lines, &options, &h, &line);
    if (status != NZ_OK)
        return status;
    nz_row_form form = {
        nz_separator_of(line), 2, options.base == NZ_BASE_1, .names = {"source", "target"},
        .advice = "; nodes must be numbered, and a dense table needs --read NAME:columns=N"};
    int64_t fields = nz_count_fields(line, form.separator);
    form.values = fields == 3;
    if (options.columns == 0 && names_edges(&h) && (h.columns > 3 || !is_in_order(&h)))
        status = pick_columns(&h, &form);
    else if ((status = nz_at_line(lines, check_header(&h, fields))) == NZ_OK &&
             options.columns == 0 && fields > 0)
        status = nz_at_line(lines, choose_kind(line, &h, &options));
    if (status != NZ_OK)
        return status;
    if (options.columns > 0)
        return read_dense(ctx, lines, &options, form.separator, out);
    if (fields == 0 && options.rank == 0)
        return nz_refuse_no_rows();
    if (options.rank && options.rank != 2)
        return NZ_FAIL(NZ_INVALID, "an edge list is a matrix, so its shape cannot be %s",
                       nz_format_shape(options.rank, options.shape).text);
    return nz_read_entries(ctx, lines, &options, form, true, out);
}
