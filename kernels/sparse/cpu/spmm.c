/* Sparse times dense. */
#include "kernels/cpu/simd.h"

enum { PANEL_VECTORS = 8, PANEL = PANEL_VECTORS * NZ_LANES };

typedef struct panel {
    nz_real *out;
    const nz_real *dense;
    int64_t width;
    int last_lanes;
} panel;

NZ_INLINE void multiply_rows(const nz_spmm_args *a, panel p, nz_range rows, int vectors,
                             bool ragged)
{
    const int64_t *offsets = a->offsets;
    const int32_t *columns = a->columns;
    const nz_real *values = a->values;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        nz_vector sums[PANEL_VECTORS] = {0};
        for (int64_t i = offsets[row]; i < offsets[row + 1]; i++) {
            const nz_real *from = p.dense + columns[i] * p.width;
            nz_vector x = nz_splat(values[i]);
#pragma GCC unroll 16
            for (int v = 0; v < vectors; v++)
                sums[v] = nz_fma(x,
                                 ragged && v == vectors - 1
                                     ? nz_load_first(from + v * NZ_LANES, p.last_lanes)
                                     : nz_load(from + v * NZ_LANES),
                                 sums[v]);
        }
        nz_real *to = p.out + row * p.width;
#pragma GCC unroll 16
        for (int v = 0; v < vectors; v++)
            if (ragged && v == vectors - 1)
                nz_store_first(to + v * NZ_LANES, sums[v], p.last_lanes);
            else
                nz_store(to + v * NZ_LANES, sums[v]);
    }
}

static void range(const void *args, nz_range rows)
{
    const nz_spmm_args *a = args;
    for (int64_t first = rows.begin; first < rows.end;) {
        int64_t batch = first / a->rows;
        nz_range r = {first, nz_min(rows.end, (batch + 1) * a->rows)};
        for (int64_t c = 0; c < a->width; c += PANEL) {
            int64_t w = nz_min(PANEL, a->width - c);
            int vectors = nz_divide_up(w, NZ_LANES);
            panel p = {(nz_real *)a->out + c, (const nz_real *)a->dense + batch * a->dense_step + c,
                       a->width, w - (vectors - 1) * NZ_LANES};
            switch (vectors) {
#define C(n)                                                                                       \
    case n:                                                                                        \
        multiply_rows(a, p, r, n, true);                                                           \
        break;
                C(1) C(2) C(3) C(4) C(5) C(6) C(7) C(8)
            }
        }
        first = r.end;
    }
}

void NZ_FOR_REAL(spmm)(const nz_stream *stream, const void *args)
{
    const nz_spmm_args *a = args;
    nz_parallel_for(stream, a->batches * a->rows, 16, range, a);
}
