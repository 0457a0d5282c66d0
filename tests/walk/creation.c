/* Ops that make a tensor from attributes and shapes. */
#include "tests/walk/trial.h"

static void size(trial *t)
{
    form f = input(t, 0, draw_form(t, 0))->form;
    int64_t axes[] = {0, 1, 2, 3}, product = 1;
    int count = (int)random_in(0, f.rank);
    shuffle(axes, f.rank);
    for (int i = 0; i < (count ? count : f.rank); i++) {
        product *= f.sizes[axes[i]];
        axes[i] = either_name(axes[i], f.rank);
    }
    if (count || one_in(2))
        set_ints(t, "axis", count, axes);
    result(t, NZ_DENSE, NZ_INT64, (form){0})->cells->value = product;
}

static void shape(trial *t)
{
    form f = input(t, 0, draw_form(t, 0))->form;
    model *y = result(t, NZ_DENSE, NZ_INT64, FORM(f.rank));
    for (int axis = 0; axis < f.rank; axis++)
        y->cells[axis].value = f.sizes[axis];
}

/* The value is one that the dtype can hold. */
static void fill(trial *t, model *y)
{
    double value = y->dtype == NZ_BOOL     ? ONE_OF(0, 1)
                   : !is_signed(y->dtype)  ? ONE_OF(0, 7, 255)
                   : nz_is_whole(y->dtype) ? ONE_OF(0, 7, -128)
                                           : ONE_OF(0, 0.1, -3, INFINITY, NAN);
    set_real(t, "value", value);
    for (int64_t i = 0; i < y->count; i++)
        y->cells[i].value = value;
}

static void name_dtype(trial *t, nz_dtype dtype, nz_dtype fallback)
{
    if (dtype != fallback || one_in(2))
        set_text(t, "dtype", nz_dtype_name(dtype));
}

static void full(trial *t)
{
    form f = draw_form(t, 0);
    set_ints(t, "shape", f.rank, f.sizes);
    name_dtype(t, t->dtype, NZ_FLOAT64);
    fill(t, result(t, NZ_DENSE, t->dtype, f));
}

static void full_like(trial *t)
{
    const model *x = input(t, 0, draw_form(t, 0));
    nz_dtype dtype = one_in(2) ? t->dtype : any_dtype();
    name_dtype(t, dtype, t->dtype);
    fill(t, result_on(t, x, dtype, x->form));
}

/* Every element is within the dtype's range, and is exact in a double. */
static void arange(trial *t)
{
    bool whole = nz_is_whole(t->dtype);
    int64_t count = draw_form(t, 1).sizes[0];
    count = is_large(t) && nz_number_formats[t->dtype].highest > 1e6 ? 100000
                                                                     : count % (whole ? 25 : 300);
    double step = real_option(t, "step", 1, whole ? ONE_OF(1, 2, -1, -2) : ONE_OF(1, 0.25, -1.5));
    double start = real_option(t, "start", 0, step < 0 ? 2 * (double)count + 5 : ONE_OF(0, 3));
    set_real(t, "end", start + step * ((double)count - (whole || one_in(2) ? 0 : 0.5)));
    name_dtype(t, t->dtype, NZ_INT64);
    model *y = result(t, NZ_DENSE, t->dtype, FORM(count));
    for (int64_t i = 0; i < count; i++)
        y->cells[i].value = start + step * (double)i;
}

static void eye(trial *t)
{
    form f = draw_sizes(t, 2);
    set_int(t, "num_rows", f.sizes[0]);
    if (int_option(t, "num_columns", -1, f.sizes[0] < 70 && one_in(2) ? -1 : f.sizes[1]) < 0)
        f.sizes[1] = f.sizes[0];
    name_dtype(t, t->dtype, NZ_FLOAT64);
    text_option(t, "index_dtype", "int32", nz_dtype_name(t->index_dtype));
    model *y = result(t, NZ_CSR, t->dtype, f);
    y->index_dtype = t->index_dtype;
    for (int64_t i = 0; i < f.sizes[0] && i < f.sizes[1]; i++) {
        y->stored[i * f.sizes[1] + i] = true;
        y->cells[i * f.sizes[1] + i].value = 1;
    }
}

const op_case creation_cases[] = {
    {"size", size},     {"shape", shape}, {"full", full}, {"full_like", full_like},
    {"arange", arange}, {"eye", eye},     {NULL},
};
