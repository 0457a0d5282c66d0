/* Sparse times dense, in integers and complex numbers. spmm.real.c has it for reals. */
#include "kernels/cpu/number.h"
#include "kernels/sparse/cpu/row_work.h"

NZ_PRODUCT_KERNELS(NZ_DECLARE_KERNEL)

#ifndef NZ_REAL_BITS

enum { GRAIN_TERMS = 8192, STRIP = 4 };

/* One batch, with the steps from one row of the dense matrices to the next, and one column. */
typedef struct batch_view {
    const int64_t *offsets;
    const nz_number *dense;
    nz_number *out;
    int64_t dense_down, dense_across, out_down, out_across;
} batch_view;

/* A few columns of one row, which are all in one head. */
NZ_INLINE void multiply_strip(const nz_spmm_args *a, const batch_view *v, int64_t row, int64_t head,
                              int64_t first, int count)
{
    const nz_number *values = (const nz_number *)a->sparse.values + head;
    const nz_number *dense = v->dense + first * v->dense_across;
    nz_number sums[STRIP] = {0};
    for (int64_t entry = v->offsets[row]; entry < v->offsets[row + 1]; entry++) {
        const nz_number *from = dense + a->sparse.columns[entry] * v->dense_down;
        for (int i = 0; i < count; i++)
            sums[i] += values[entry * a->heads] * from[i * v->dense_across];
    }
    for (int i = 0; i < count; i++)
        v->out[row * v->out_down + (first + i) * v->out_across] = sums[i];
}

static void multiply_rows(const nz_spmm_args *a, const batch_view *v, nz_range rows)
{
    int64_t channels = a->width / a->heads;
    for (int64_t head = 0; head < a->heads; head++) {
        int64_t first = head * channels, end = first + channels;
        for (; first + STRIP <= end; first += STRIP)
            for (int64_t row = rows.begin; row < rows.end; row++)
                multiply_strip(a, v, row, head, first, STRIP);
        for (; first < end; first++)
            for (int64_t row = rows.begin; row < rows.end; row++)
                multiply_strip(a, v, row, head, first, 1);
    }
}

static void multiply_share(const void *args, nz_range work)
{
    const nz_spmm_args *a = args;
    const nz_matrices *m = &a->sparse;
    /* These rows take every strip before the next do, while what they read is in cache. */
    int64_t chunk = a->dense_turned || a->width == 1 ? 1024 : 8;
    for (nz_row_span span = nz_first_span(m, work); nz_has_rows(span);
         span = nz_next_span(m, span)) {
        batch_view v = {nz_batch_offsets(m, span.batch),
                        (const nz_number *)a->dense + span.batch * a->dense_step,
                        (nz_number *)a->out + span.batch * m->rows * a->width,
                        a->dense_turned ? 1 : a->width,
                        a->dense_turned ? a->inner : 1,
                        a->out_turned ? 1 : a->width,
                        a->out_turned ? m->rows : 1};
        for (int64_t row = span.rows.begin; row < span.rows.end; row += chunk)
            multiply_rows(a, &v, (nz_range){row, nz_min(row + chunk, span.rows.end)});
    }
}

void NZ_FOR_TYPE(spmm)(const nz_stream *stream, const void *args)
{
    const nz_spmm_args *a = args;
    nz_parallel_for(stream, nz_work_of(&a->sparse, a->batches), nz_divide_up(GRAIN_TERMS, a->width),
                    multiply_share, a);
}

#endif
