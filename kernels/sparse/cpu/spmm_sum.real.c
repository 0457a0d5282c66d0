/* The row loops of sparse x dense, for a plain sum. */
#include "kernels/sparse/cpu/spmm_panel.h"

enum { MAX_CHAINS = 4 };

typedef struct variant {
    nz_panel_shape shape;
    int chains;
    bool prefetching; /* only this one streams: a test on each row would slow short rows */
} variant;

NZ_INLINE void add_entry(const nz_panel *p, variant v, int64_t entry, nz_vector *sums)
{
    int64_t from = p->columns[entry] * p->dense_stride;
    nz_vector x = nz_splat(p->values[entry]);
    if (v.prefetching)
        nz_panel_prefetch(p, v.shape, entry);
#pragma GCC unroll 16
    for (int i = 0; i < v.shape.vectors; i++)
        sums[i] = nz_fma(x, nz_panel_load(p, v.shape, from, i), sums[i]);
}

NZ_INLINE void multiply_rows(nz_panel p, variant v, nz_range rows)
{
    int64_t entry = p.offsets[rows.begin];
    for (int64_t row = rows.begin; row < rows.end; row++) {
        nz_vector sums[MAX_CHAINS][NZ_SUM_VECTORS] = {0};
        int64_t end = p.offsets[row + 1];
        for (; v.chains > 1 && entry + v.chains <= end; entry += v.chains)
#pragma GCC unroll 4
            for (int chain = 0; chain < v.chains; chain++)
                add_entry(&p, v, entry + chain, sums[chain]);
        for (; entry < end; entry++)
            add_entry(&p, v, entry, sums[0]);
#pragma GCC unroll 4
        for (int chain = 1; chain < v.chains; chain++)
#pragma GCC unroll 4
            for (int i = 0; i < v.shape.vectors; i++)
                sums[0][i] += sums[chain][i];
        nz_panel_store(&p, v.shape, v.prefetching, row, sums[0]);
    }
}

/* A long row on few vectors would wait on each sum in turn, so its entries alternate between
 * chains. Short rows overlap each other, and would only pay for the extra branches. */
NZ_INLINE void multiply_shaped(const nz_panel *p, nz_panel_shape shape, nz_range rows)
{
    if (p->ahead > 0)
        multiply_rows(*p, (variant){shape, 1, true}, rows);
    else if (p->long_rows && shape.vectors <= 4)
        multiply_rows(*p, (variant){shape, shape.vectors == 1 ? MAX_CHAINS : 2, false}, rows);
    else
        multiply_rows(*p, (variant){shape, 1, false}, rows);
}

NZ_INLINE void run_sized(const nz_panel *p, int size, nz_range rows)
{
    if (size > 1 && NZ_VECTOR_BYTES > 16 && p->last_bytes == 16)
        multiply_shaped(p, (nz_panel_shape){size, 16}, rows);
    else if (size > 1 && NZ_VECTOR_BYTES > 32 && p->last_bytes == 32)
        multiply_shaped(p, (nz_panel_shape){size, 32}, rows);
    else
        multiply_shaped(p, (nz_panel_shape){size + !size, NZ_VECTOR_BYTES, !size}, rows);
}

NZ_EACH_SUM_SIZE(NZ_DEFINE_ROW_LOOP)
const nz_row_loop NZ_FOR_TYPE(sum_loops)[] = {NZ_EACH_SUM_SIZE(NZ_ROW_LOOP_NAME)};
