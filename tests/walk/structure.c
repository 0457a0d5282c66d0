/* Ops that move, cut and join elements. */
#include "tests/walk/trial.h"

/* Axis i of a result is axis `axes[i]` of its source, at the positions `picks[i]`, or at all. */
typedef struct axis_map {
    int64_t axes[NZ_MAX_RANK];
    int64_t *picks[NZ_MAX_RANK];
} axis_map;

static const axis_map unchanged = {{0, 1, 2, 3, 4, 5, 6, 7}};

static place source_of(const axis_map *map, place p, int rank)
{
    place source = {{0}};
    for (int axis = 0; axis < rank; axis++)
        source.at[map->axes[axis]] = map->picks[axis] ? map->picks[axis][p.at[axis]] : p.at[axis];
    return source;
}

static model *pick_from(trial *t, const model *x, const axis_map *map, form f)
{
    model *y = result(t, x->layout, x->dtype, f);
    for (int64_t i = 0; i < y->count; i++) {
        place source = source_of(map, place_in(&f, i), f.rank);
        y->cells[i] = x->cells[index_in(&x->form, &source)];
    }
    for (int64_t site = 0; site < y->sites; site++) {
        place source = source_of(map, place_of_site(y, site), y->form.sparse_rank);
        y->stored[site] = x->stored[site_at(x, &source)];
    }
    return y;
}

static void transpose(trial *t)
{
    const model *x = input(t, 0, draw_form(t, 0));
    form f = x->form;
    axis_map map = unchanged;
    int64_t perm[NZ_MAX_RANK];
    bool reversed = (f.sparse_rank == 0 || f.sparse_rank == f.rank) && one_in(3);
    shuffle(map.axes, f.sparse_rank);
    shuffle(map.axes + f.sparse_rank, f.rank - f.sparse_rank);
    for (int axis = 0; axis < f.rank; axis++) {
        map.axes[axis] = reversed ? f.rank - 1 - axis : map.axes[axis];
        f.sizes[axis] = x->form.sizes[map.axes[axis]];
        perm[axis] = either_name(map.axes[axis], f.rank);
    }
    t->stretches = true;
    if (!reversed)
        set_ints(t, "perm", f.rank, perm);
    pick_from(t, x, &map, f);
}

static int64_t clamped(int64_t bound, int64_t size)
{
    bound += bound < 0 ? size : 0;
    return bound < 0 ? 0 : bound > size ? size : bound;
}

/* Mostly near `usual`; otherwise anywhere, and sometimes far outside. */
static int64_t draw_bound(const trial *t, int64_t size, int64_t usual)
{
    if (!is_large(t) && one_in(4))
        return one_in(3) ? (one_in(2) ? INT64_MAX : INT64_MIN) : random_in(-size - 2, size + 2);
    return usual < size ? either_name(usual, size) : usual;
}

static void slice(trial *t)
{
    const model *x = input(t, 0, draw_form(t, 1));
    form f = x->form;
    axis_map map = unchanged, chosen = unchanged;
    int64_t starts[NZ_MAX_RANK], ends[NZ_MAX_RANK], *axes = chosen.axes, dropped = -1;
    int count = (int)random_in(1, f.rank);
    shuffle(axes, f.rank);
    for (int i = 0; i < count; i++) {
        int64_t axis = axes[i], size = f.sizes[axis];
        starts[i] = draw_bound(t, size, random_in(0, size / 3));
        ends[i] = draw_bound(t, size, size - random_in(0, size / 3));
        int64_t first = clamped(starts[i], size), end = clamped(ends[i], size);
        f.sizes[axis] = end > first ? end - first : 0;
        map.picks[axis] = new_array(size, sizeof(int64_t));
        for (int64_t j = first; j < end; j++)
            map.picks[axis][j - first] = j;
        dropped = x->layout == NZ_DENSE && f.sizes[axis] == 1 && one_in(2) ? axis : dropped;
        axes[i] = either_name(axis, f.rank);
    }
    set_ints(t, "axes", count, axes);
    set_ints(t, "starts", count, starts);
    set_ints(t, "ends", count, ends);
    model *y = pick_from(t, x, &map, f);
    if (dropped >= 0) {
        set_ints(t, "decrease_axis", 1, &dropped);
        y->form = without_axis(f, (int)dropped);
    }
}

static void gather(trial *t)
{
    const model *x = input(t, 0, draw_form(t, 1));
    int axis = draw_axis(t, 0, x->form.rank);
    int64_t size = x->form.sizes[axis];
    bool scalar = x->layout == NZ_DENSE && size > 0 && one_in(6);
    int64_t count = scalar ? 1 : size ? random_in(is_large(t) ? size : 0, size + 3) : 0;
    form listed = scalar ? (form){0} : one_in(4) ? FORM(count, 1) : FORM(count);
    model *index = input_as(t, 1, listed, one_in(2) ? NZ_INT32 : NZ_INT64, ITS_OWN);
    axis_map map = unchanged;
    map.picks[axis] = new_array(count, sizeof(int64_t));
    bool ascending = one_in(3);
    for (int64_t i = 0; i < count; i++) {
        map.picks[axis][i] = ascending ? i * size / count : random_below(size);
        index->cells[i].value = either_name(map.picks[axis][i], size);
    }
    model *y = pick_from(t, x, &map, with_axis(x->form, axis, count));
    y->order = axis < x->form.sparse_rank ? NULL : x->order;
    if (scalar)
        y->form = without_axis(y->form, axis);
    if (count > 0 && !is_large(t) && one_in(12)) {
        index->cells[random_below(count)].value = one_in(2) ? size : -size - 1;
        t->refusal = "";
    }
}

static void place_part(const model *part, int axis, int64_t offset, model *y)
{
    for (int64_t i = 0; i < part->count; i++) {
        place p = place_in(&part->form, i);
        p.at[axis] += offset;
        y->cells[index_in(&y->form, &p)] = part->cells[i];
    }
    for (int64_t site = 0; site < part->sites; site++) {
        place p = place_of_site(part, site);
        p.at[axis] += offset;
        y->stored[site_at(y, &p)] = part->stored[site];
    }
}

/* On a dense axis, the parts have the same entries, each in an order of its own. */
static void concat(trial *t)
{
    form f = draw_form(t, 1);
    int axis = draw_axis(t, 0, f.rank), count = (int)random_in(1, is_large(t) ? 2 : 4);
    nz_layout other = t->layouts[0] == NZ_COO ? NZ_CSR : NZ_COO;
    bool mixed = (f.rank == 2 || f.rank == 3) && f.sparse_rank == f.rank;
    int64_t total = 0, offset = 0;
    t->takes_list = true;
    for (int i = 0; i < count; i++) {
        if (i > 0)
            t->layouts[i] = mixed && one_in(4) ? other : t->layouts[0];
        int64_t size = i == 0 || one_in(2) ? f.sizes[axis] : random_below(4);
        model *part = input(t, i, with_axis(f, axis, size));
        total += size;
        if (i == 0 || part->layout == NZ_DENSE || axis < f.sparse_rank)
            continue;
        part->stored = t->in[0]->stored;
        part->order = sorted_sites(part);
        shuffle(part->order, one_in(2) ? entry_count(part) : 0);
    }
    model *y = result(t, t->layouts[0], t->dtype, with_axis(f, axis, total));
    /* A lone part shares its pattern with itself, so that pattern is kept. */
    if (count == 1 && y->layout != NZ_DENSE && axis >= f.sparse_rank)
        y->order = t->in[0]->order;
    for (int i = 0; i < count; offset += t->in[i++]->form.sizes[axis])
        place_part(t->in[i], axis, offset, y);
}

/* Deals the prime factors of `cells` out among that many axes. */
static form split_up(int64_t cells, int rank)
{
    form f = {rank, {1, 1, 1, 1}};
    for (int64_t factor = 2; cells > 1; factor++)
        for (; cells % factor == 0; cells /= factor)
            f.sizes[random_below(rank)] *= factor;
    return f;
}

/* Zeros in the attribute copy an axis, so an empty tensor keeps its shape. */
static void reshape(trial *t)
{
    const model *x = input(t, 0, draw_form(t, 0));
    form f = x->form;
    if (x->count > 0) {
        int rank = (int)(x->layout == NZ_CSR ? random_in(2, 3) : random_in(1, 4));
        bool dense = x->layout == NZ_DENSE;
        f = joined(split_up(dense ? x->count : x->sites, rank),
                   trailing_axes(f, dense ? 0 : f.rank - f.sparse_rank));
        f.sparse_rank = rank;
    }
    form given = x->count > 0 && one_in(2) ? with_axis(f, (int)random_below(f.rank), -1) : f;
    for (int axis = 0; axis < f.rank && axis < x->form.rank; axis++)
        if (given.sizes[axis] == x->form.sizes[axis] && one_in(2))
            given.sizes[axis] = 0;
    set_ints(t, "shape", f.rank, given.sizes);
    model *y = result(t, x->layout, t->dtype, f);
    y->cells = x->cells;
    y->stored = x->stored;
}

/* Draws a stack of matrices and an offset. Returns the form of their diagonals. */
static form draw_diagonal(trial *t, int64_t *offset)
{
    form f = draw_form(t, 2);
    f.sparse_rank = f.rank;
    input(t, 0, f);
    int64_t rows = f.sizes[f.rank - 2], columns = f.sizes[f.rank - 1];
    *offset = int_option(t, "offset", 0, one_in(2) ? 0 : random_in(-rows - 1, columns + 1));
    rows += *offset < 0 ? *offset : 0;
    columns -= *offset > 0 ? *offset : 0;
    int64_t length = rows < columns ? rows : columns;
    return joined(leading_axes(f, f.rank - 2), FORM(length > 0 ? length : 0));
}

static int64_t on_diagonal(const model *x, place p, int64_t offset)
{
    int64_t *last = &p.at[x->form.rank - 2], i = last[0];
    last[0] = offset < 0 ? i - offset : i;
    last[1] = offset > 0 ? i + offset : i;
    return index_in(&x->form, &p);
}

static void diagonal(trial *t)
{
    int64_t offset;
    form f = draw_diagonal(t, &offset);
    model *y = result(t, NZ_DENSE, t->dtype, f);
    for (int64_t i = 0; i < y->count; i++)
        y->cells[i] = t->in[0]->cells[on_diagonal(t->in[0], place_in(&f, i), offset)];
}

static void set_diagonal(trial *t)
{
    int64_t offset;
    form f = draw_diagonal(t, &offset);
    const model *x = t->in[0], *v = input(t, 1, draw_broadcast(f, 0));
    model *y = pick_from(t, x, &unchanged, x->form);
    for (int64_t i = 0; i < product_of(f.sizes, f.rank); i++) {
        place p = place_in(&f, i);
        int64_t target = on_diagonal(x, p, offset);
        y->cells[target] = v->cells[broadcast_index(&v->form, &p, f.rank)];
        y->stored[target / y->width] = true;
    }
}

const op_case structure_cases[] = {
    {"transpose", transpose, .extra_rounds = 4},
    {"slice", slice, .extra_rounds = 4},
    {"gather", gather, .extra_rounds = 4},
    {"concat", concat, .extra_rounds = 4},
    {"reshape", reshape, .extra_rounds = 2},
    {"diagonal", diagonal, .extra_rounds = 2},
    {"set_diagonal", set_diagonal, .extra_rounds = 2},
    {NULL},
};
