#include "tests/walk/trial.h"

#include <string.h>

/* Elements in a large input: enough that the cheapest kernels take a second thread, in float32
 * under the slow sanitizers and otherwise in the halves too. */
#ifdef __SANITIZE_ADDRESS__
enum { LARGE_CELLS = 140000 };
#else
enum { LARGE_CELLS = 300000 };
#endif

double one_of(int count, const double *choices)
{
    return choices[random_below(count)];
}

void shuffle(int64_t *items, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        int64_t other = random_below(i + 1), item = items[i];
        items[i] = items[other];
        items[other] = item;
    }
}

nz_dtype any_dtype(void)
{
    return (nz_dtype)random_in(NZ_BOOL, NZ_DTYPE_END - 1);
}

int64_t either_name(int64_t axis, int64_t rank)
{
    return one_in(2) ? axis : axis - rank;
}

bool has_layout(const trial *t, nz_layout layout)
{
    for (int i = 0; i < MAX_INPUTS; i++)
        if (t->layouts[i] == layout)
            return true;
    return false;
}

/* The edge falls on `axis`. */
static form sizes_with_edge(const trial *t, int count, int axis)
{
    static const int64_t longest[] = {0, 40, 10, 6, 4, 3};
    bool has_long_axis = t->edge == HUGE_ROW || t->edge == VECTOR_WIDTHS;
    form f = {count};
    for (int i = 0; i < count; i++)
        f.sizes[i] = random_in(1, has_long_axis ? 2 + (count < 4) : longest[count]);
    if (t->edge == HUGE_ROW)
        f.sizes[axis] = random_in(130, 300);
    if (t->edge == VECTOR_WIDTHS)
        f.sizes[axis] = (int64_t)ONE_OF(4, 8, 16, 16, 32, 32, 48, 64, 128) + random_in(-1, 1);
    if (t->edge == ZERO_LENGTH)
        f.sizes[axis] = 0;
    return f;
}

form draw_sizes(const trial *t, int count)
{
    return sizes_with_edge(t, count, (int)random_below(count));
}

static void enlarge(const trial *t, form *f)
{
    int longest = t->edge == LOPSIDED ? (int)random_below(f->rank) : 0;
    if (t->edge == THREADED || one_in(2))
        f->sizes[t->edge == THREADED ? f->rank - 1 : random_below(f->rank)] = random_in(30, 200);
    f->sizes[longest] = 1;
    f->sizes[longest] = LARGE_CELLS / product_of(f->sizes, f->rank) + 1;
}

form draw_form(const trial *t, int least_rank)
{
    bool csr = has_layout(t, NZ_CSR), coo = has_layout(t, NZ_COO);
    if (least_rank == 0 && !csr && !coo && !is_large(t) && one_in(12))
        return (form){0};
    int rank = (int)(csr ? random_in(2, 3) : random_in(least_rank > 1 ? least_rank : 1, 4));
    int sparse_rank = csr || (coo && one_in(2)) ? rank : coo ? (int)random_in(1, rank) : 0;
    int last = t->edge == HUGE_ROW && sparse_rank ? sparse_rank - 1 : rank - 1;
    form f = sizes_with_edge(t, rank, one_in(2) ? last : (int)random_below(rank));
    f.sparse_rank = sparse_rank;
    if (is_large(t))
        enlarge(t, &f);
    return f;
}

form draw_broadcast(form f, int least_rank)
{
    bool whole = one_in(3);
    f = trailing_axes(f, whole || one_in(2) ? f.rank : (int)random_in(least_rank, f.rank));
    for (int axis = 0; axis < f.rank; axis++)
        if (!whole && one_in(3))
            f.sizes[axis] = 1;
    return f;
}

static real extreme_integer(nz_dtype dtype)
{
    const nz_number_format *range = &nz_number_formats[dtype];
    uint64_t bits = (uint64_t)random_below(1L << 32) << 32 | (uint64_t)random_below(1L << 32);
    real choices[] = {range->lowest,
                      range->lowest + 1,
                      range->highest,
                      range->highest - 1,
                      nz_wide_wrapped(dtype, bits),
                      nz_wide_wrapped(dtype, -1)};
    return choices[random_below(COUNT_OF(choices))];
}

static real extreme_float(const trial *t, nz_dtype dtype)
{
    const nz_number_format *range = &nz_number_formats[dtype];
    if (!t->whole_range || nz_is_complex(dtype))
        return random_real() * ONE_OF(0.001, 20);
    if (one_in(2))
        return random_real() * ONE_OF(1e-4, 20, 110, 800, 1e5, 1e10, 3e19);
    int exponent = (int)random_in(range->min_exponent - range->digits, 3 - range->min_exponent);
    return one_in(8) ? range->highest * ONE_OF(-1, 1) : ldexpl(random_real(), exponent);
}

/* Small whole numbers are common in every dtype, so that there are ties. */
static real draw_part(const trial *t, nz_dtype dtype)
{
    if (dtype == NZ_BOOL)
        return one_in(2);
    if (t->edge == EXTREME_VALUES && one_in(2))
        return nz_is_whole(dtype) ? extreme_integer(dtype) : extreme_float(t, dtype);
    if (nz_is_whole(dtype))
        return random_in(is_signed(dtype) ? -9 : 0, 9);
    if (t->edge == NOT_FINITE && !t->only_finite && one_in(8))
        return ONE_OF(NAN, INFINITY, -INFINITY, -0.0);
    int64_t kind = random_below(8);
    return kind == 0 ? (double)random_in(-2, 2) : random_real() * (kind < 5 ? 1 : 4);
}

number draw_value(const trial *t, nz_dtype dtype)
{
    if (t->edge == STORED_ZEROS && one_in(2))
        return 0;
    real first = draw_part(t, dtype), second = nz_is_complex(dtype) ? draw_part(t, dtype) : 0;
    return held_as(dtype, nz_wide_of(first, second));
}

static int64_t row_length(const model *x)
{
    return x->form.sizes[x->form.sparse_rank - 1];
}

static void draw_pattern(const trial *t, model *x)
{
    if (x->sites == 0 || (t->edge == NO_ENTRIES && !(t->input_count > 1 && one_in(3))))
        return;
    int64_t length = row_length(x), rows = x->sites / length, huge = random_below(rows);
    double density = t->edge == THREADED   ? 0.5
                     : t->edge == LOPSIDED ? ONE_OF(0.003, 0.03, 0.2, 0.95)
                                           : ONE_OF(0.15, 0.4, 0.4, 0.7, 1);
    for (int64_t row = 0; row < rows; row++) {
        double share = t->edge == HUGE_ROW ? (row == huge ? 1 : 0.05) : density;
        if ((t->edge == EMPTY_ROWS && one_in(2)) || (is_large(t) && row % 9 == 4))
            continue;
        for (int64_t i = 0; i < length; i++)
            x->stored[row * length + i] = fabs(random_real()) <= share;
    }
}

/* The entries of a CSR tensor move only within their rows. */
static void draw_order(const trial *t, model *x)
{
    x->order = sorted_sites(x);
    x->repeats = t->edge == UNSORTED_AND_REPEATED;
    if (!x->repeats && !one_in(3))
        return;
    int64_t count = entry_count(x), run = x->layout == NZ_CSR ? row_length(x) : x->sites;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && x->order[end] / run == x->order[first] / run)
            end++;
        shuffle(x->order + first, end - first);
    }
}

static model *add_input(trial *t, int position, form f, nz_dtype dtype, dtype_rule rule)
{
    bool other_width = position > 0 && t->in[0] && t->in[0]->layout != NZ_DENSE && one_in(4);
    nz_dtype index_dtype = (t->index_dtype == NZ_INT32) != other_width ? NZ_INT32 : NZ_INT64;
    model *x = t->in[position] = new_model(t->layouts[position], dtype, index_dtype, f);
    x->rule = rule;
    x->strided = t->edge == STRIDED;
    if (t->input_count <= position)
        t->input_count = position + 1;
    return x;
}

static model *draw_values(const trial *t, model *x)
{
    for (int64_t i = 0; i < x->count; i++)
        if (is_stored(x, i))
            x->cells[i].value = draw_value(t, x->dtype);
    return x;
}

model *input_as(trial *t, int position, form f, nz_dtype dtype, dtype_rule rule)
{
    model *x = add_input(t, position, f, dtype, rule);
    if (x->layout != NZ_DENSE) {
        draw_pattern(t, x);
        draw_order(t, x);
    }
    return draw_values(t, x);
}

model *input(trial *t, int position, form f)
{
    return input_as(t, position, f, t->dtype, THE_KERNELS);
}

static model *take_pattern(model *x, const model *source)
{
    x->stored = source->stored;
    x->order = source->order;
    x->index_dtype = source->index_dtype;
    return x;
}

model *input_on_first(trial *t, int position, nz_dtype dtype, dtype_rule rule)
{
    model *x = add_input(t, position, t->in[0]->form, dtype, rule);
    x->shares_pattern = true;
    return draw_values(t, take_pattern(x, t->in[0]));
}

model *result(trial *t, nz_layout layout, nz_dtype dtype, form f)
{
    nz_dtype index_dtype = NZ_ANY_DTYPE;
    for (int i = 0; i < t->input_count; i++)
        if (t->in[i] && t->in[i]->layout != NZ_DENSE && index_dtype != NZ_INT64)
            index_dtype = t->in[i]->index_dtype;
    return t->out[t->result_count++] =
               new_model(layout, dtype, index_dtype ? index_dtype : NZ_INT64, f);
}

model *result_on(trial *t, const model *x, nz_dtype dtype, form f)
{
    f.sparse_rank = x->form.sparse_rank;
    nz_layout layout = x->layout == NZ_CSR && f.rank > f.sparse_rank ? NZ_COO : x->layout;
    return take_pattern(result(t, layout, dtype, f), x);
}

/* No size of such a trial is over 40. */
void stretch_axes(trial *t)
{
    int64_t stretch = t->edge == LONG_AXES && t->stretches ? 999999999989 : 1;
    for (int i = 0; i < t->input_count; i++)
        if (!t->in[i] || t->in[i]->layout != NZ_COO)
            stretch = 1;
        else if (t->in[i]->index_dtype == NZ_INT32 && stretch > 1)
            stretch = INT32_MAX / 40;
    for (int i = 0; i < t->input_count && stretch > 1; i++)
        t->in[i]->stretch = t->out[0]->stretch = stretch;
}

static nz_attr *add_attr(trial *t, const char *name, nz_attr_kind kind, int count)
{
    t->attrs[t->attr_count] = (nz_attr){name, kind, count};
    return &t->attrs[t->attr_count++];
}

void set_int(trial *t, const char *name, int64_t value)
{
    add_attr(t, name, NZ_ATTR_INT, 1)->ints[0] = value;
}

void set_real(trial *t, const char *name, double value)
{
    add_attr(t, name, NZ_ATTR_REAL, 1)->reals[0] = value;
}

void set_text(trial *t, const char *name, const char *value)
{
    add_attr(t, name, NZ_ATTR_TEXT, 1)->text = value;
}

void set_ints(trial *t, const char *name, int count, const int64_t *values)
{
    memcpy(add_attr(t, name, NZ_ATTR_INTS, count)->ints, values, count * sizeof *values);
}

void set_reals(trial *t, const char *name, int count, const double *values)
{
    memcpy(add_attr(t, name, NZ_ATTR_REALS, count)->reals, values, count * sizeof *values);
}

int64_t int_option(trial *t, const char *name, int64_t fallback, int64_t value)
{
    if (value != fallback || one_in(3))
        set_int(t, name, value);
    return value;
}

double real_option(trial *t, const char *name, double fallback, double value)
{
    if (value != fallback || one_in(3))
        set_real(t, name, value);
    return value;
}

const char *text_option(trial *t, const char *name, const char *fallback, const char *value)
{
    if (strcmp(value, fallback) != 0 || one_in(3))
        set_text(t, name, value);
    return value;
}

bool draw_flag(trial *t, const char *name, bool fallback)
{
    bool value = one_in(2);
    if (value != fallback || one_in(3))
        add_attr(t, name, NZ_ATTR_BOOL, 1)->ints[0] = value;
    return value;
}

int draw_axis(trial *t, int fallback, int rank)
{
    int axis = (int)random_below(rank);
    int_option(t, "axis", fallback, either_name(axis, rank));
    return axis;
}

double draw_coefficient(trial *t, const char *name, double fallback)
{
    double other = nz_is_whole(t->dtype) ? ONE_OF(2, -3, 100) : ONE_OF(2, -0.5, 0.3);
    return real_option(t, name, fallback, one_in(3) ? fallback : other);
}
