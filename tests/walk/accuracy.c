/* accuracy_check. The walk's contexts have no on_mismatch, so a difference fails the call. */
#include "tests/walk/trial.h"

/* Gives `to` the values of `from`, and its entries if both are sparse. */
static void make_equal(model *to, const model *from)
{
    for (int64_t i = 0; i < to->count; i++)
        to->cells[i] = from->cells[i];
    if (to->layout == NZ_DENSE)
        return;
    to->stored = from->stored;
    to->order = sorted_sites(to);
    shuffle(to->order, to->layout == NZ_COO ? entry_count(to) : 0);
}

/* Moves one stored value of x a little or far. With the default tolerances it must be far. */
static void change_a_value(model *x, bool far)
{
    int64_t i = x->count > 0 ? random_below(x->count) : -1;
    if (i < 0 || !is_stored(x, i) || (!far && nz_is_whole(x->dtype)))
        return;
    number *value = &x->cells[i].value;
    real distant = x->dtype == NZ_BOOL ? *value == 0 : creall(*value) < 50 ? 100 : 0;
    *value = held_as(x->dtype, far ? distant : *value + ONE_OF(0.25, 0.6, 0.9));
}

static bool is_close(number x, number y, real rtol, real atol, bool equal_nan)
{
    if (isnan(creall(x)) || isnan(cimagl(x)))
        return equal_nan;
    return x == y || (is_finite(y) && cabsl(x - y) <= atol + rtol * cabsl(y));
}

static void accuracy_check(trial *t)
{
    t->edge = is_large(t) ? HUGE_ROW : t->edge; /* the op has no path for large inputs */
    form f = draw_form(t, 0);
    model *x = input(t, 0, f), *y = input(t, 1, f);
    if (x->layout == NZ_DENSE)
        make_equal(x, y);
    else
        make_equal(y, x);
    bool given = one_in(2), equal_nan = draw_flag(t, "equal_nan", false);
    real rtol = given ? real_option(t, "rtol", -1, 0.125) : 0;
    real atol = given ? real_option(t, "atol", -1, 0.5) : 0;
    if (t->edge != NOT_FINITE && (given || (t->edge != EXTREME_VALUES && one_in(3))))
        change_a_value(x, !given || one_in(4));
    model *flags = result_on(t, x, NZ_BOOL, x->form);
    for (int64_t i = 0; i < x->count; i++) {
        flags->cells[i].value = 1;
        if (!is_close(x->cells[i].value, y->cells[i].value, rtol, atol, equal_nan))
            t->refusal = "differ";
    }
    t->mismatches = t->refusal != NULL;
}

const op_case accuracy_cases[] = {{"accuracy_check", accuracy_check}, {NULL}};
