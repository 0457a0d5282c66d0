/* Ops along axes. */
#include "tests/walk/trial.h"

#include <stdlib.h>

typedef struct reduction {
    bool reduced[NZ_MAX_RANK], keepdim;
    form kept; /* with size 1 on the reduced axes */
    int64_t length;
} reduction;

/* Sets the attributes, for up to `most` axes in any order. */
static reduction draw_reduction(trial *t, form f, int most)
{
    reduction r = {.keepdim = draw_flag(t, "keepdim", false), .kept = f, .length = 1};
    int64_t axes[] = {0, 1, 2, 3};
    int count = most == 0 || one_in(5) ? 0 : one_in(2) ? 1 : (int)random_in(1, most);
    shuffle(axes, f.rank);
    for (int i = 0; i < (count ? count : f.rank); i++) {
        r.reduced[axes[i]] = true;
        r.length *= f.sizes[axes[i]];
        r.kept.sizes[axes[i]] = 1;
        axes[i] = either_name(axes[i], f.rank);
    }
    if (count || one_in(2))
        set_ints(t, "axis", count, axes);
    return r;
}

/* Axes of size 1 come and go without moving an element. */
static form reduced_form(const reduction *r, nz_layout layout)
{
    form f = r->kept;
    if (r->keepdim || (layout == NZ_CSR && f.rank == 2))
        return f;
    if (layout == NZ_CSR)
        return without_axis(f, r->reduced[0] ? 0 : r->reduced[1] ? 1 : 2);
    for (int axis = f.rank - 1; axis >= 0; axis--)
        if (r->reduced[axis])
            f = without_axis(f, axis);
    if (layout == NZ_COO && f.sparse_rank == 0) {
        f = joined(FORM(1), f);
        f.sparse_rank = 1;
    }
    return f;
}

static int64_t target_of(const form *from, const form *kept, int64_t index)
{
    place p = place_in(from, index);
    return broadcast_index(kept, &p, from->rank);
}

static void add_up(const model *x, const reduction *r, model *y)
{
    series *sums = new_array(y->count, sizeof *sums);
    for (int64_t i = 0; i < x->count; i++)
        if (is_stored(x, i))
            add_to(&sums[target_of(&x->form, &r->kept, i)], y->dtype,
                   held_as(y->dtype, nz_wide_cast(x->dtype, y->dtype, x->cells[i].value)));
    for (int64_t i = 0; i < y->count; i++)
        y->cells[i] = sum_of(&sums[i]);
}

static void sum(trial *t)
{
    const model *x = input(t, 0, draw_form(t, 0));
    reduction r = draw_reduction(t, x->form, x->form.rank);
    nz_dtype dtype = !nz_is_whole(t->dtype)                        ? t->dtype
                     : t->dtype != NZ_BOOL && !is_signed(t->dtype) ? NZ_UINT64
                                                                   : NZ_INT64;
    if (one_in(4)) {
        dtype = any_dtype();
        set_text(t, "dtype", nz_dtype_name(dtype));
    }
    model *y = result(t, x->layout, dtype, reduced_form(&r, x->layout));
    add_up(x, &r, y);
    form sites = leading_axes(x->form, x->form.sparse_rank);
    form kept_sites = leading_axes(r.kept, sites.rank);
    for (int64_t site = 0; site < x->sites; site++)
        y->stored[target_of(&sites, &kept_sites, site)] |= x->stored[site];
    t->stretches = true;
    y->order = x->order;
    for (int axis = 0; axis < sites.rank; axis++)
        if (r.reduced[axis])
            y->order = NULL;
}

static void mean(trial *t)
{
    const model *x = input(t, 0, draw_form(t, 0));
    reduction r = draw_reduction(t, x->form, x->form.rank);
    model *y = result(t, NZ_DENSE, t->dtype, reduced_form(&r, NZ_DENSE));
    add_up(x, &r, y);
    for (int64_t i = 0; i < y->count; i++)
        y->cells[i] = (cell){y->cells[i].value / (real)r.length, y->cells[i].slack / r.length};
}

static void max_or_min(trial *t)
{
    bool greatest = t->of->choice;
    t->whole_range = true;
    const model *x = input(t, 0, draw_form(t, 0));
    reduction r = draw_reduction(t, x->form, x->form.rank);
    model *y = result(t, NZ_DENSE, t->dtype, reduced_form(&r, NZ_DENSE));
    t->refusal = r.length == 0 ? "" : NULL;
    for (int64_t i = 0; i < y->count; i++)
        y->cells[i].value = greatest ? -INFINITY : INFINITY;
    for (int64_t i = 0; i < x->count; i++) {
        cell *best = &y->cells[target_of(&x->form, &r.kept, i)];
        best->value = nz_wide_extreme(greatest, creall(best->value), creall(x->cells[i].value));
    }
}

/* The elements that differ only on one axis. */
typedef struct lane {
    int64_t first, step, length;
} lane;

static int64_t lane_count(form f, int axis)
{
    return product_of(with_axis(f, axis, 1).sizes, f.rank);
}

static lane lane_of(form f, int axis, int64_t which)
{
    int64_t step = product_of(f.sizes + axis + 1, f.rank - axis - 1);
    return (lane){which / step * step * f.sizes[axis] + which % step, step, f.sizes[axis]};
}

typedef struct ranked {
    real value;
    int64_t index;
} ranked;

/* NaN is the greatest, and ties go by index. */
static int by_rank(const void *first, const void *second, void *largest)
{
    const ranked *a = first, *b = second;
    int order = isnan(a->value) || isnan(b->value) ? !isnan(b->value) - !isnan(a->value)
                                                   : (a->value > b->value) - (a->value < b->value);
    return order == 0         ? (a->index > b->index) - (a->index < b->index)
           : *(bool *)largest ? -order
                              : order;
}

static const ranked *best_first(const model *x, lane l, bool largest)
{
    ranked *items = new_array(l.length, sizeof *items);
    for (int64_t i = 0; i < l.length; i++)
        items[i] = (ranked){creall(x->cells[l.first + i * l.step].value), i};
    qsort_r(items, l.length, sizeof *items, by_rank, &largest);
    return items;
}

static void argmax(trial *t)
{
    t->whole_range = true;
    const model *x = input(t, 0, draw_form(t, 0));
    reduction r = draw_reduction(t, x->form, x->form.rank > 0);
    const char *dtype = text_option(t, "dtype", "int64", one_in(2) ? "int32" : "int64");
    model *y = result(t, NZ_DENSE, nz_dtype_from_name(dtype), reduced_form(&r, NZ_DENSE));
    t->refusal = r.length == 0 ? "" : NULL;
    int axis = 0;
    while (axis < x->form.rank && !r.reduced[axis])
        axis++;
    for (int64_t i = 0; i < y->count && !t->refusal; i++) {
        lane l = r.length == x->count ? (lane){0, 1, x->count} : lane_of(x->form, axis, i);
        y->cells[i].value = best_first(x, l, true)->index;
    }
}

static void topk(trial *t)
{
    t->whole_range = true;
    const model *x = input(t, 0, draw_form(t, 1));
    int axis = draw_axis(t, -1, x->form.rank);
    int64_t length = x->form.sizes[axis];
    int64_t k = int_option(t, "k", 1, random_in(1, one_in(2) || length < 1 ? 3 : length));
    bool largest = draw_flag(t, "largest", true);
    model *values = result(t, NZ_DENSE, t->dtype, with_axis(x->form, axis, k));
    model *indices = result(t, NZ_DENSE, NZ_INT64, values->form);
    t->refusal = k > length ? "k" : NULL;
    for (int64_t i = 0; i < lane_count(x->form, axis) && !t->refusal; i++) {
        const ranked *items = best_first(x, lane_of(x->form, axis, i), largest);
        lane out = lane_of(values->form, axis, i);
        for (int64_t j = 0; j < k; j++) {
            values->cells[out.first + j * out.step].value = items[j].value;
            indices->cells[out.first + j * out.step].value = items[j].index;
        }
    }
}

/* The rounding of x - top becomes a relative error of its exponential. */
static void softmax_of_lane(const model *x, lane l, bool logarithm, model *y)
{
    real top = -INFINITY, total = 0;
    int64_t end = l.first + l.length * l.step;
    for (int64_t i = l.first; i < end; i += l.step)
        if (is_stored(x, i))
            top = nz_wide_extreme(true, top, creall(x->cells[i].value));
    for (int64_t i = l.first; i < end; i += l.step)
        if (is_stored(x, i))
            total += expl(creall(x->cells[i].value) - top);
    real slack = 8 + slack_of_sum(l.length), log_total = logl(total);
    for (int64_t i = l.first; i < end; i += l.step) {
        real gap = top - creall(x->cells[i].value);
        if (is_stored(x, i))
            y->cells[i] = logarithm ? (cell){-gap - log_total, slack + 2 * (gap + log_total)}
                                    : within(slack + 2 * gap, expl(-gap) / total);
    }
}

/* An offset far from zero overflows a kernel that does not subtract the greatest element. */
static void softmax(trial *t)
{
    model *x = input(t, 0, draw_form(t, 1)), *y = result_on(t, x, t->dtype, x->form);
    int axis = one_in(3) ? x->form.rank - 1 : draw_axis(t, -1, x->form.rank);
    t->stretches = true;
    real offset = t->edge == EXTREME_VALUES ? ONE_OF(-900, 900) : 0;
    for (int64_t i = 0; i < x->count && offset != 0; i++)
        x->cells[i].value = held_as(t->dtype, x->cells[i].value + offset);
    for (int64_t i = 0; i < lane_count(x->form, axis); i++)
        softmax_of_lane(x, lane_of(x->form, axis, i), t->of->choice, y);
}

const op_case reduction_cases[] = {
    {"sum", sum, .extra_rounds = 12},
    {"mean", mean, .extra_rounds = 6},
    {"max", max_or_min, .extra_rounds = 6, .choice = true},
    {"min", max_or_min, .extra_rounds = 6},
    {"argmax", argmax, .extra_rounds = 6},
    {"topk", topk, .extra_rounds = 6},
    {"softmax", softmax, .extra_rounds = 8},
    {"log_softmax", softmax, .extra_rounds = 4, .choice = true},
    {NULL},
};
