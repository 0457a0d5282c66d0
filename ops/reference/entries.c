/* Orders and finds the entries of plain tensors. */
#include "ops/reference/plain.h"

#include <stdlib.h>
#include <string.h>

int nz_compare_places(int rank, const int64_t *a, const int64_t *b)
{
    for (int axis = 0; axis < rank; axis++)
        if (a[axis] != b[axis])
            return a[axis] < b[axis] ? -1 : 1;
    return 0;
}

nz_place nz_plain_place(const nz_plain *x, int64_t i)
{
    nz_place place = {{0}};
    for (int axis = x->type.rank - 1; axis >= x->type.sparse_rank; axis--) {
        place.at[axis] = i % x->shape[axis];
        i /= x->shape[axis];
    }
    for (int axis = 0; axis < x->type.sparse_rank; axis++)
        place.at[axis] = nz_plain_coords(x, i)[axis];
    return place;
}

int64_t nz_plain_index(const nz_plain *x, int rank, const int64_t *at)
{
    int64_t index = 0;
    for (int axis = 0; axis < x->type.rank; axis++)
        if (x->shape[axis] != 1)
            index = index * x->shape[axis] + at[rank - x->type.rank + axis];
    return index;
}

bool nz_plain_entry_is_zero(const nz_plain *x, int64_t entry)
{
    for (int64_t j = 0; j < x->width; j++)
        if (nz_plain_get(x, entry * x->width + j) != 0)
            return false;
    return true;
}

static int compare_entries(const void *a, const void *b, void *tensor)
{
    const nz_plain *x = tensor;
    int64_t i = *(const int64_t *)a, j = *(const int64_t *)b;
    int sign = nz_compare_places(x->type.sparse_rank, nz_plain_coords(x, i), nz_plain_coords(x, j));
    return sign ? sign : (i > j) - (i < j);
}

bool nz_plain_is_sorted(const nz_plain *x)
{
    for (int64_t entry = 1; entry < x->nnz; entry++)
        if (compare_entries(&(int64_t){entry - 1}, &entry, (void *)x) > 0)
            return false;
    return true;
}

int64_t *nz_plain_order(nz_job *job, const nz_plain *x)
{
    int64_t *order = x ? nz_plain_array(job, x->nnz, sizeof *order) : NULL;
    for (int64_t entry = 0; order && entry < x->nnz; entry++)
        order[entry] = entry;
    if (order && !nz_plain_is_sorted(x))
        qsort_r(order, x->nnz, sizeof *order, compare_entries, (void *)x);
    return order;
}

void nz_plain_set_coords(nz_plain *x, int64_t entry, const int64_t *at)
{
    memcpy(nz_plain_coords(x, entry), at, x->type.sparse_rank * sizeof *at);
}

void nz_plain_copy_entry(nz_plain *to, int64_t at, const nz_plain *from, int64_t entry)
{
    nz_plain_set_coords(to, at, nz_plain_coords(from, entry));
    if (to->width > 0 && from->width > 0)
        nz_plain_copy(to, at * to->width, from, entry * to->width, to->width);
}

nz_plain *nz_plain_pick(nz_job *job, const nz_plain *x, const int64_t *entries, int64_t count)
{
    nz_plain *y = x ? nz_plain_new(job, x->type, x->shape, count) : NULL;
    for (int64_t i = 0; y && i < count; i++)
        nz_plain_copy_entry(y, i, x, entries[i]);
    return y;
}

const nz_plain *nz_plain_sorted(nz_job *job, const nz_plain *x)
{
    return !x || nz_plain_is_sorted(x) ? x : nz_plain_pick(job, x, nz_plain_order(job, x), x->nnz);
}

nz_plain *nz_plain_distinct(nz_job *job, const nz_plain *x, nz_type type, const int64_t *shape)
{
    int64_t *order = nz_plain_order(job, x), count = 0;
    if (!order)
        return NULL;
    for (int64_t i = 0; i < x->nnz; i++)
        if (count == 0 || nz_compare_places(x->type.sparse_rank, nz_plain_coords(x, order[i]),
                                            nz_plain_coords(x, order[count - 1])) != 0)
            order[count++] = order[i];
    nz_plain *y = nz_plain_new(job, type, shape, count);
    for (int64_t i = 0; y && i < count; i++)
        nz_plain_set_coords(y, i, nz_plain_coords(x, order[i]));
    return y;
}

nz_plain *nz_plain_sites(nz_job *job, int rank, int64_t count)
{
    nz_plain *x = nz_plain_array(job, 1, sizeof *x);
    int64_t *coords = nz_plain_array(job, count, rank * (int64_t)sizeof *coords);
    if (!coords)
        return NULL;
    *x = (nz_plain){
        {NZ_COO, NZ_BOOL, .rank = rank, .sparse_rank = rank}, .nnz = count, .coords = coords};
    return x;
}

nz_plain *nz_plain_union(nz_job *job, const nz_plain *x, const nz_plain *y, nz_type type)
{
    nz_plain *both = x && y ? nz_plain_sites(job, x->type.sparse_rank, x->nnz + y->nnz) : NULL;
    if (!both)
        return NULL;
    for (int64_t i = 0; i < both->nnz; i++)
        nz_plain_copy_entry(both, i, i < x->nnz ? x : y, i < x->nnz ? i : i - x->nnz);
    return nz_plain_distinct(job, both, type, x->shape);
}

/* The first entry that compares with the place as `least` or above. */
static int64_t first_from(const nz_plain *x, int axes, const int64_t *at, int least)
{
    int64_t low = 0, high = x->nnz;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (nz_compare_places(axes, nz_plain_coords(x, middle), at) < least)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t nz_plain_find(const nz_plain *x, const int64_t *at)
{
    int axes = x->type.sparse_rank;
    int64_t entry = first_from(x, axes, at, 0);
    return entry < x->nnz && nz_compare_places(axes, nz_plain_coords(x, entry), at) == 0 ? entry
                                                                                         : -1;
}

nz_range nz_plain_span(const nz_plain *x, int axes, const int64_t *at)
{
    return (nz_range){first_from(x, axes, at, 0), first_from(x, axes, at, 1)};
}

/* Which value of an entry is at a place; only the dense axes count. */
static int64_t within_entry(const nz_plain *x, const int64_t *at)
{
    int64_t index = 0;
    for (int axis = x->type.sparse_rank; axis < x->type.rank; axis++)
        index = index * x->shape[axis] + at[axis];
    return index;
}

int64_t nz_plain_locate(const nz_plain *x, const int64_t *at)
{
    int64_t entry = nz_plain_find(x, at);
    return entry < 0 ? -1 : entry * x->width + within_entry(x, at);
}

void nz_plain_overlay(nz_plain *to, const nz_plain *from)
{
    for (int64_t i = 0; to && i < nz_plain_count(from); i += from->width)
        nz_plain_copy(to, nz_plain_locate(to, nz_plain_place(from, i).at), from, i, from->width);
}

const nz_plain *nz_plain_moved(nz_job *job, const nz_plain *x, const int *perm,
                               const int64_t *first, const int64_t *shape)
{
    nz_plain *y = nz_plain_new(job, x->type, shape, x->nnz);
    if (!y)
        return NULL;
    y->nnz = 0;
    for (int64_t entry = 0; entry < x->nnz; entry++) {
        int64_t *at = nz_plain_coords(y, y->nnz);
        bool inside = true;
        for (int axis = 0; axis < x->type.sparse_rank; axis++) {
            at[axis] = nz_plain_coords(x, entry)[perm[axis]] - first[axis];
            inside &= at[axis] >= 0 && at[axis] < shape[axis];
        }
        for (int64_t i = y->nnz * y->width; inside && i < (y->nnz + 1) * y->width; i++) {
            nz_place to = nz_plain_place(y, i), from = to;
            for (int axis = x->type.sparse_rank; axis < x->type.rank; axis++)
                from.at[perm[axis]] = to.at[axis] + first[axis];
            nz_plain_copy(y, i, x, entry * x->width + within_entry(x, from.at), 1);
        }
        y->nnz += inside;
    }
    return nz_plain_sorted(job, y);
}

const nz_plain *nz_plain_turned(nz_job *job, const nz_plain *x)
{
    if (!x)
        return NULL;
    int last = (x->type.layout == NZ_DENSE ? x->type.rank : x->type.sparse_rank) - 1;
    int perm[NZ_MAX_RANK] = {0};
    int64_t first[NZ_MAX_RANK] = {0}, shape[NZ_MAX_RANK] = {0};
    for (int axis = 0; axis < x->type.rank; axis++) {
        perm[axis] = axis == last ? last - 1 : axis == last - 1 ? last : axis;
        shape[axis] = x->shape[perm[axis]];
    }
    return nz_plain_moved(job, x, perm, first, shape);
}
