/* Sparse times a vector.
 *
 * Term i of a row is added into lane i % NZ_LANES of a vector, and the vectors of a group of rows
 * are summed together. For short rows, the terms of several groups are first worked out in one flat
 * loop, so that a row costs a masked load and no branch. Both ways give the same bits. */
#include "kernels/cpu/gather.h"
#include "kernels/cpu/lanes.h"
#include "kernels/sparse/cpu/row_work.h"

NZ_PRODUCT_KERNELS(NZ_DECLARE_KERNEL)

/* In entries. */
enum { GRAIN = 8192, WINDOW = 512 };

typedef struct operands {
    const int64_t *offsets;
    const int32_t *columns;
    const nz_real *values, *dense;
    int64_t nnz;
    const nz_vector_bits *first; /* [n] keeps n lanes, for n from -NZ_LANES to 2 * NZ_LANES */
} operands;

static nz_vector last_terms(const int32_t *columns, const nz_real *values, const nz_real *dense,
                            int64_t count)
{
    nz_vector terms = {0};
    for (int64_t i = 0; i < count; i++)
        terms[i] = values[i] * dense[columns[i]];
    return terms;
}

NZ_INLINE nz_vector whole_terms(const operands *o, int64_t entry)
{
    return nz_load(o->values + entry) * nz_gather_lanes(o->dense, o->columns + entry);
}

/* They may run on into other rows. */
NZ_INLINE nz_vector terms_from(const operands *o, int64_t entry)
{
    if (__builtin_expect(entry + NZ_LANES > o->nnz, false))
        return last_terms(o->columns + entry, o->values + entry, o->dense, o->nnz - entry);
    return whole_terms(o, entry);
}

NZ_INLINE nz_vector first_of(const operands *o, nz_vector terms, int64_t count)
{
    return (nz_vector)((nz_vector_bits)terms & o->first[count]);
}

/* Lane i gets the sum of v[i]. Adding 0 removes the sign of a zero, where the two ways differ. */
NZ_INLINE nz_vector sum_each(nz_vector *v)
{
#pragma GCC unroll 4
    for (int size = 1; size < NZ_LANES; size *= 2)
#pragma GCC unroll 8
        for (int i = 0; i < NZ_LANES; i += 2 * size)
            v[i] = nz_join_sums(v[i], v[i + size], size);
    return v[0] + 0;
}

static void sum_directly(operands o, int64_t row, int count, nz_real *out)
{
    nz_vector sums[NZ_LANES];
    for (int i = 0; i < count; i++) {
        int64_t entry = o.offsets[row + i], end = o.offsets[row + i + 1];
        nz_vector sum = {0};
        for (; entry + NZ_LANES < end; entry += NZ_LANES)
            sum += whole_terms(&o, entry);
        sums[i] = sum + first_of(&o, terms_from(&o, entry), end - entry);
    }
    for (int i = count; i < NZ_LANES; i++)
        sums[i] = nz_splat(0);
    nz_store_up_to(out + row, sum_each(sums), count);
}

/* Any row of up to `vectors`, which is 1 or 2, takes the same branch. */
NZ_INLINE nz_vector sum_row(const operands *o, const nz_real *terms, int64_t count, int vectors)
{
    nz_vector sum = nz_load(terms);
    if (__builtin_expect(count <= vectors * NZ_LANES, true))
        return vectors == 1 ? first_of(o, sum, count)
                            : first_of(o, sum, count) +
                                  first_of(o, nz_load(terms + NZ_LANES), count - NZ_LANES);
    for (terms += NZ_LANES, count -= NZ_LANES; count > NZ_LANES; count -= NZ_LANES) {
        sum += nz_load(terms);
        terms += NZ_LANES;
    }
    return sum + first_of(o, nz_load(terms), count);
}

/* The rows are whole groups, whose entries fit the window. */
NZ_INLINE void sum_through_window(operands o, nz_range rows, nz_real *out, int vectors)
{
    _Alignas(NZ_ALIGNMENT) nz_real window[WINDOW + 2 * NZ_LANES];
    int64_t begin = o.offsets[rows.begin], count = o.offsets[rows.end] - begin, at = 0;
    for (; at < count; at += NZ_LANES)
        nz_store(window + at, terms_from(&o, begin + at));
    nz_store(window + at, nz_splat(0));
    nz_store(window + at + NZ_LANES, nz_splat(0));
    for (int64_t row = rows.begin; row < rows.end; row += NZ_LANES) {
        const int64_t *offsets = o.offsets + row;
        nz_vector sums[NZ_LANES];
#pragma GCC unroll 16
        for (int i = 0; i < NZ_LANES; i++)
            sums[i] =
                sum_row(&o, window + (offsets[i] - begin), offsets[i + 1] - offsets[i], vectors);
        nz_store(out + row, sum_each(sums));
    }
}

static void multiply_rows(operands o, nz_range rows, nz_real *out)
{
    /* Past this average, so many rows need a second vector that it pays to take it always. */
    int64_t length = (o.offsets[rows.end] - o.offsets[rows.begin]) / (rows.end - rows.begin);
    bool longer = 8 * length >= 5 * NZ_LANES;
    for (int64_t row = rows.begin, end = row; row < rows.end; row = end) {
        while (end + NZ_LANES <= rows.end && o.offsets[end + NZ_LANES] - o.offsets[row] <= WINDOW)
            end += NZ_LANES;
        if (end == row) {
            end = nz_min(row + NZ_LANES, rows.end);
            sum_directly(o, row, (int)(end - row), out);
        } else if (longer) {
            sum_through_window(o, (nz_range){row, end}, out, 2);
        } else {
            sum_through_window(o, (nz_range){row, end}, out, 1);
        }
    }
}

static void multiply_share(const void *args, nz_range work)
{
    const nz_spmv_args *a = args;
    const nz_matrices *m = &a->sparse;
    nz_vector_bits masks[3 * NZ_LANES + 1];
    for (int i = 0; i < NZ_COUNT_OF(masks); i++)
        masks[i] = nz_lane_numbers() < (nz_lane_bits)(i - NZ_LANES);
    for (nz_row_span span = nz_first_span(m, work); nz_has_rows(span);
         span = nz_next_span(m, span)) {
        int64_t first = span.batch * m->rows + span.rows.begin;
        multiply_rows((operands){nz_batch_offsets(m, span.batch), m->columns, m->values,
                                 (const nz_real *)a->dense + span.batch * a->dense_step, m->nnz,
                                 masks + NZ_LANES},
                      span.rows, (nz_real *)a->out + span.batch * m->rows);
        nz_finish(a->epilogue, (nz_real *)a->out + first, first, span.rows.end - span.rows.begin);
    }
}

void NZ_FOR_TYPE(spmv)(const nz_stream *stream, const void *args)
{
    const nz_spmv_args *a = args;
    nz_parallel_for(stream, nz_work_of(&a->sparse, a->batches), GRAIN, multiply_share, a);
}
