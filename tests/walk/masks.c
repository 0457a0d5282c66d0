/* Ops that take a pattern from one place and values from another. */
#include "tests/walk/trial.h"

static form draw_dense_axes(const trial *t)
{
    return t->edge == VECTOR_WIDTHS || t->edge == ZERO_LENGTH ? draw_sizes(t, 1)
           : one_in(3)                                        ? FORM(2, random_in(1, 2))
                                                              : FORM(random_in(1, 3));
}

static void mask_as(trial *t)
{
    form f = draw_form(t, 1);
    const model *mask = input_as(t, 1, f, any_dtype(), ANY_AT_ALL);
    form extra = one_in(3) ? draw_dense_axes(t) : (form){0};
    const model *x = input(t, 0, joined(draw_broadcast(f, extra.rank ? f.rank : 0), extra));
    model *y = result_on(t, mask, t->dtype, joined(f, extra));
    for (int64_t i = 0; i < y->count; i++) {
        place p = place_in(&y->form, i);
        y->cells[i] = x->cells[broadcast_index(&x->form, &p, y->form.rank)];
    }
}

static void with_values(trial *t)
{
    const model *x = input_as(t, 0, draw_form(t, 1), any_dtype(), ANY_AT_ALL);
    form dense_axes = one_in(2) ? draw_dense_axes(t) : (form){0};
    const model *v = input(t, 1, joined(FORM(entry_count(x)), dense_axes));
    model *y =
        result_on(t, x, t->dtype, joined(leading_axes(x->form, x->form.sparse_rank), dense_axes));
    for (int64_t i = 0; i < v->count; i++)
        y->cells[x->order[i / y->width] * y->width + i % y->width] = v->cells[i];
}

/* The values of x, with no entries yet. */
static model *part_of(trial *t, const model *x)
{
    model *y = result(t, x->layout, x->dtype, x->form);
    y->cells = x->cells;
    t->stretches = true;
    return y;
}

static void select_entries(trial *t)
{
    form f = draw_form(t, 1);
    const model *x = input(t, 0, f);
    int64_t count = entry_count(x);
    const model *keep =
        t->layouts[1] == x->layout && f.sparse_rank == f.rank && one_in(3)
            ? input_on_first(t, 1, NZ_BOOL, ITS_OWN)
            : input_as(t, 1,
                       t->layouts[1] == NZ_DENSE ? FORM(count) : leading_axes(f, f.sparse_rank),
                       NZ_BOOL, ITS_OWN);
    model *y = part_of(t, x);
    for (int64_t i = 0; i < count; i++)
        y->stored[x->order[i]] = keep->cells[keep->layout == NZ_DENSE ? i : x->order[i]].value != 0;
}

static void drop_zeros(trial *t)
{
    t->whole_range = true;
    const model *x = input(t, 0, draw_form(t, 1));
    model *y = part_of(t, x);
    for (int64_t site = 0; site < x->sites; site++)
        y->stored[site] = !site_is_zero(x, site);
}

const op_case mask_cases[] = {
    {"mask_as", mask_as, .extra_rounds = 4},
    {"with_values", with_values},
    {"select", select_entries, .extra_rounds = 2},
    {"drop_zeros", drop_zeros, .extra_rounds = 2},
    {NULL},
};
