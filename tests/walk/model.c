#include "tests/walk/model.h"

#include "tests/support.h"

#include <stdlib.h>

typedef struct block {
    struct block *previous;
    max_align_t data[];
} block;

static block *last_block;

void *new_array(int64_t count, size_t item_size)
{
    block *next = calloc(1, sizeof(block) + count * item_size);
    if (!next)
        abort();
    next->previous = last_block;
    last_block = next;
    return next->data;
}

void free_arrays(void)
{
    while (last_block) {
        block *previous = last_block->previous;
        free(last_block);
        last_block = previous;
    }
}

int64_t product_of(const int64_t *sizes, int count)
{
    int64_t product = 1;
    for (int axis = 0; axis < count; axis++)
        product *= sizes[axis];
    return product;
}

form with_axis(form f, int axis, int64_t size)
{
    f.sizes[axis] = size;
    return f;
}

form without_axis(form f, int axis)
{
    form rest = joined(leading_axes(f, axis), trailing_axes(f, f.rank - axis - 1));
    rest.sparse_rank = f.sparse_rank - (axis < f.sparse_rank);
    return rest;
}

form joined(form first, form second)
{
    for (int axis = 0; axis < second.rank; axis++)
        first.sizes[first.rank++] = second.sizes[axis];
    return first;
}

form leading_axes(form f, int count)
{
    f.rank = count;
    f.sparse_rank = 0;
    return f;
}

form trailing_axes(form f, int count)
{
    form last = {count};
    for (int axis = 0; axis < count; axis++)
        last.sizes[axis] = f.sizes[f.rank - count + axis];
    return last;
}

form broadcast_form(form a, form b)
{
    if (a.rank < b.rank) {
        form longer = b;
        b = a;
        a = longer;
    }
    for (int axis = 0; axis < b.rank; axis++)
        if (b.sizes[axis] != 1)
            a.sizes[a.rank - b.rank + axis] = b.sizes[axis];
    return a;
}

model *new_model(nz_layout layout, nz_dtype dtype, nz_dtype index_dtype, form f)
{
    model *x = new_array(1, sizeof *x);
    if (layout != NZ_COO || f.sparse_rank == 0)
        f.sparse_rank = layout == NZ_DENSE ? 0 : f.rank;
    *x = (model){layout, dtype, layout == NZ_DENSE ? NZ_ANY_DTYPE : index_dtype, f, .stretch = 1};
    x->sites = product_of(f.sizes, f.sparse_rank);
    x->width = product_of(f.sizes + f.sparse_rank, f.rank - f.sparse_rank);
    x->count = x->sites * x->width;
    x->cells = new_array(x->count, sizeof *x->cells);
    x->stored = new_array(x->sites + 1, sizeof *x->stored);
    x->stored[0] = layout == NZ_DENSE;
    return x;
}

place place_in(const form *f, int64_t index)
{
    place p = {{0}};
    for (int axis = f->rank - 1; axis >= 0; axis--) {
        p.at[axis] = index % f->sizes[axis];
        index /= f->sizes[axis];
    }
    return p;
}

int64_t index_in(const form *f, const place *p)
{
    return broadcast_index(f, p, f->rank);
}

int64_t broadcast_index(const form *f, const place *p, int rank)
{
    int64_t index = 0;
    for (int axis = 0; axis < f->rank; axis++)
        if (f->sizes[axis] != 1)
            index = index * f->sizes[axis] + p->at[rank - f->rank + axis];
    return index;
}

place place_of_site(const model *x, int64_t site)
{
    form sparse = leading_axes(x->form, x->form.sparse_rank);
    return place_in(&sparse, site);
}

int64_t site_at(const model *x, const place *p)
{
    form sparse = leading_axes(x->form, x->form.sparse_rank);
    return index_in(&sparse, p);
}

int64_t entry_count(const model *x)
{
    int64_t count = 0;
    for (int64_t site = 0; site < x->sites; site++)
        count += x->stored[site];
    return count;
}

int64_t *sorted_sites(const model *x)
{
    int64_t *sites = new_array(entry_count(x), sizeof *sites), count = 0;
    for (int64_t site = 0; site < x->sites; site++)
        if (x->stored[site])
            sites[count++] = site;
    return sites;
}

bool site_is_zero(const model *x, int64_t site)
{
    for (int64_t i = 0; i < x->width; i++)
        if (x->cells[site * x->width + i].value != 0)
            return false;
    return true;
}

void add_to(series *sum, nz_dtype dtype, number term)
{
    sum->value = nz_wide_plus(dtype, sum->value, term);
    sum->size += nz_wide_size(term);
    sum->terms++;
}

real slack_of_sum(int64_t terms)
{
    return 3 + sqrt((double)terms);
}

cell sum_of(const series *sum)
{
    return (cell){sum->value, slack_of_sum(sum->terms) * sum->size};
}
