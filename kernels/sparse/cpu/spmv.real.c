/* Sparse times a vector.
 *
 * The terms of a window of entries are worked out in one flat loop, whatever rows they are in. Each
 * row then adds its terms into the lanes of one vector, which for a short row takes no branch, and
 * the vectors of several rows are summed together. */
#include "kernels/cpu/lanes.h"
#include "kernels/sparse/cpu/row_work.h"

NZ_PRODUCT_KERNELS(NZ_DECLARE_KERNEL)

enum { GRAIN_ENTRIES = 8192, WINDOW = 1024 };

typedef struct window {
    const int32_t *columns;
    const nz_real *values, *dense;
    int64_t last; /* where the share's entries end */
    nz_real terms[WINDOW + NZ_LANES];
} window;

/* Returns where the window ends. */
static int64_t move_window(window *w, int64_t begin)
{
    int64_t count = nz_min(WINDOW, w->last - begin);
    const int32_t *columns = w->columns + begin;
    const nz_real *values = w->values + begin, *dense = w->dense;
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        w->terms[i] = values[i] * dense[columns[i]];
    return begin + count;
}

/* Lane i gets the sum of v[i]. */
NZ_INLINE nz_vector sum_each(nz_vector *v)
{
#pragma GCC unroll 4
    for (int size = 1; size < NZ_LANES; size *= 2)
#pragma GCC unroll 8
        for (int i = 0; i < NZ_LANES; i += 2 * size)
            v[i] = nz_join_sums(v[i], v[i + size], size);
    return v[0];
}

static void multiply_rows(window *w, const int64_t *offsets, nz_real *out, nz_range rows)
{
    int64_t entry = offsets[rows.begin], begin = entry, known = entry;
    for (int64_t row = rows.begin; row < rows.end; row += NZ_LANES) {
        int count = (int)nz_min(NZ_LANES, rows.end - row);
        nz_vector sums[NZ_LANES];
        for (int i = 0; i < NZ_LANES; i++) {
            int64_t end = offsets[row + nz_min(i + 1, count)];
            nz_vector sum = {0};
            while (end > known) {
                for (; entry + NZ_LANES <= known; entry += NZ_LANES)
                    sum += nz_load(w->terms + (entry - begin));
                known = move_window(w, begin = entry);
            }
            for (; entry + NZ_LANES < end; entry += NZ_LANES)
                sum += nz_load(w->terms + (entry - begin));
            sums[i] = sum + nz_load_first(w->terms + (entry - begin), (int)(end - entry));
            entry = end;
        }
        nz_store_first(out + row, sum_each(sums), count);
    }
}

static void multiply_share(const void *args, nz_range work)
{
    const nz_spmv_args *a = args;
    const nz_matrices *m = &a->sparse;
    window w;
    w.columns = m->columns;
    w.values = m->values;
    for (nz_row_span span = nz_first_span(m, work); nz_has_rows(span); span = nz_next_span(m, span)) {
        const int64_t *offsets = nz_batch_offsets(m, span.batch);
        w.dense = (const nz_real *)a->dense + span.batch * a->dense_step;
        w.last = offsets[span.rows.end];
        multiply_rows(&w, offsets, (nz_real *)a->out + span.batch * m->rows, span.rows);
    }
}

void NZ_FOR_TYPE(spmv)(const nz_stream *stream, const void *args)
{
    const nz_spmv_args *a = args;
    nz_parallel_for(stream, nz_work_of(&a->sparse, a->batches), GRAIN_ENTRIES, multiply_share, a);
}
