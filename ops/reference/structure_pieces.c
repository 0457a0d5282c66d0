/* References of concat, gather and the ops on diagonals. */
#include "ops/reference/reference.h"

#include "dense/dense.h"

/* The values in one step along a dense axis. */
static int64_t step_on(const nz_plain *x, int axis)
{
    return nz_product(x->type.rank - axis - 1, x->shape + axis + 1);
}

static const nz_plain *join_entries(nz_job *job, const nz_plain *const *in, int axis)
{
    int64_t nnz = 0;
    for (int i = 0; i < job->slots; i++)
        nnz += in[i]->nnz;
    nz_plain *y = nz_plain_result(job, nnz);
    for (int64_t i = 0, next = 0, before = 0; y && i < job->slots; before += in[i++]->shape[axis])
        for (int64_t entry = 0; entry < in[i]->nnz; entry++, next++) {
            nz_plain_copy_entry(y, next, in[i], entry);
            nz_plain_coords(y, next)[axis] += before;
        }
    return nz_plain_sorted(job, y);
}

static const nz_plain *join_values(nz_job *job, const nz_plain *const *in, int axis)
{
    bool shared = true;
    for (int i = 0; i < job->slots; i++)
        shared &= in[i]->pattern == in[0]->pattern;
    nz_plain *y = nz_plain_on(job, shared ? in[0] : nz_plain_sorted(job, in[0]), job->type[0],
                              nz_result_shape(job));
    if (!y || nz_plain_count(y) == 0)
        return y;
    int64_t step = step_on(y, axis), whole = y->shape[axis] * step;
    for (int64_t i = 0, before = 0; i < job->slots; before += in[i++]->shape[axis] * step) {
        const nz_plain *part = shared ? in[i] : nz_plain_sorted(job, in[i]);
        int64_t length = in[i]->shape[axis] * step;
        for (int64_t row = 0; part && row < nz_plain_count(y) / whole; row++)
            nz_plain_copy(y, row * whole + before, part, row * length, length);
    }
    return y;
}

void nz_reference_concat(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    int axis = nz_axis_from(job->attrs[0].ints[0], in[0]->type.rank);
    *out = (axis < in[0]->type.sparse_rank ? join_entries : join_values)(job, in, axis);
}

static int64_t index_at(const nz_plain *index, int64_t i, int64_t size)
{
    int64_t given = (int64_t)nz_plain_real(index, i);
    return given < 0 ? given + size : given;
}

static const nz_plain *gather_values(nz_job *job, const nz_plain *x, const nz_plain *index,
                                     int axis)
{
    nz_plain *y = nz_plain_on(job, x, job->type[0], nz_result_shape(job));
    int64_t step = step_on(x, axis), size = x->shape[axis], count = index->width;
    for (int64_t i = 0; y && i * step < nz_plain_count(y); i++)
        nz_plain_copy(y, i * step, x, (i / count * size + index_at(index, i % count, size)) * step,
                      step);
    return y;
}

static const nz_plain *gather_entries(nz_job *job, const nz_plain *x, const nz_plain *index,
                                      int axis)
{
    /* A place of x, and a place of the result that takes it. */
    nz_plain *pairs = nz_plain_sites(job, 2, index->width);
    for (int64_t i = 0; pairs && i < pairs->nnz; i++)
        nz_plain_set_coords(pairs, i, (int64_t[]){index_at(index, i, x->shape[axis]), i});
    const nz_plain *takers = nz_plain_sorted(job, pairs);
    if (!takers)
        return NULL;
    int64_t count = 0;
    for (int64_t entry = 0; entry < x->nnz; entry++) {
        nz_range span = nz_plain_span(takers, 1, nz_plain_coords(x, entry) + axis);
        count += span.end - span.begin;
    }
    nz_plain *y = nz_plain_result(job, count);
    for (int64_t entry = 0, next = 0; y && entry < x->nnz; entry++) {
        nz_range span = nz_plain_span(takers, 1, nz_plain_coords(x, entry) + axis);
        for (int64_t i = span.begin; i < span.end; i++, next++) {
            nz_plain_copy_entry(y, next, x, entry);
            nz_plain_coords(y, next)[axis] = nz_plain_coords(takers, i)[1];
        }
    }
    return nz_plain_sorted(job, y);
}

void nz_reference_gather(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    int axis = nz_axis_from(job->attrs[0].ints[0], in[0]->type.rank);
    *out =
        (axis < in[0]->type.sparse_rank ? gather_entries : gather_values)(job, in[0], in[1], axis);
}

void nz_reference_diagonal(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    const nz_plain *x = in[0];
    int last = x->type.rank - 1;
    nz_plain *y = nz_plain_result(job, 1);
    for (int64_t i = 0; y && i < nz_plain_count(x); i++) {
        nz_place p = nz_plain_place(x, i);
        if (p.at[last] - p.at[last - 1] != job->attrs[0].ints[0])
            continue;
        p.at[last - 1] = nz_min(p.at[last - 1], p.at[last]);
        nz_plain_copy(y, nz_plain_locate(y, p.at), x, i, 1);
    }
    *out = y;
}

/* The diagonal of x as COO entries, with the values of v. */
static const nz_plain *diagonal_entries(nz_job *job, const nz_plain *x, const nz_plain *v)
{
    int last = x->type.rank - 1;
    int64_t offset = nz_max(job->attrs[0].ints[0], -INT64_MAX);
    int64_t row = nz_max(-offset, 0), column = nz_max(offset, 0);
    nz_plain line = *x;
    line.type = (nz_type){NZ_DENSE, .rank = last};
    line.shape[last - 1] = nz_max(nz_min(x->shape[last - 1] - row, x->shape[last] - column), 0);
    nz_type type = {NZ_COO, job->dtype, NZ_INT64, last + 1, last + 1};
    nz_plain *diagonal = nz_plain_new(job, type, x->shape, nz_product(last, line.shape));
    for (int64_t i = 0; diagonal && i < diagonal->nnz; i++) {
        nz_place p = nz_plain_place(&line, i);
        nz_plain_copy(diagonal, i, v, nz_plain_index(v, last, p.at), 1);
        p.at[last] = p.at[last - 1] + column;
        p.at[last - 1] += row;
        nz_plain_set_coords(diagonal, i, p.at);
    }
    return diagonal;
}

void nz_reference_set_diagonal(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    const nz_plain *x = in[0], *diagonal = diagonal_entries(job, x, in[1]);
    if (!diagonal)
        return;
    nz_plain *y = x->type.layout == NZ_DENSE ? nz_plain_result(job, 1)
                                             : nz_plain_union(job, x, diagonal, job->type[0]);
    nz_plain_overlay(y, x);
    nz_plain_overlay(y, diagonal);
    *out = y;
}
