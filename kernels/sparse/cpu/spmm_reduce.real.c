/* The row loops of sparse x dense for heads, and for the mean, greatest or least of a row's terms.
 * The least is found as the greatest of the negated terms. */
#include "kernels/sparse/cpu/spmm_panel.h"

#include <math.h>

/* In bytes. Heads are too many values for the processor's own prefetching to keep up with. */
enum { VALUES_AHEAD = 2048 };

/* The values of an entry are one number, fit one vector, or need a load for each vector. */
typedef enum head_count { ONE_HEAD, FEW_HEADS, MANY_HEADS } head_count;

typedef struct variant {
    nz_panel_shape shape;
    head_count heads;
    bool extreme;
} variant;

/* Which of an entry's values each vector of the panel takes. */
typedef struct spread {
    int64_t heads, first[NZ_REDUCE_VECTORS];
    int count[NZ_REDUCE_VECTORS];
    nz_vector_bits lanes[NZ_REDUCE_VECTORS];
} spread;

static spread spread_of(const nz_panel *p, nz_panel_shape shape)
{
    spread s = {p->args->heads};
    int64_t channels = p->args->width / s.heads;
    for (int i = 0; i < shape.vectors; i++) {
        int64_t column = p->first + (nz_is_tail(shape, i) ? p->last : i * NZ_LANES);
        int64_t head = column / channels, channel = column % channels;
        s.first[i] = s.heads <= NZ_LANES ? 0 : head;
        s.count[i] = (int)nz_min(s.heads - s.first[i], NZ_LANES);
        for (int lane = 0; lane < NZ_LANES; lane++) {
            s.lanes[i][lane] = (nz_lane_bits)(head - s.first[i]);
            head += ++channel == channels;
            channel = channel == channels ? 0 : channel;
        }
    }
    return s;
}

/* NaN in either stays. */
NZ_INLINE nz_vector greatest(nz_vector so_far, nz_vector term)
{
    return (nz_vector)((nz_vector_bits)nz_larger(term, so_far) | ~(term <= INFINITY));
}

NZ_INLINE void add_entry(const nz_panel *p, variant v, const spread *s, nz_vector sign,
                         int64_t entry, nz_vector *results)
{
    int64_t from = p->columns[entry] * p->dense_stride;
    const nz_real *values = p->values + entry * (v.heads == ONE_HEAD ? 1 : s->heads);
    nz_vector x = nz_splat(*values);
    if (v.heads != ONE_HEAD)
        __builtin_prefetch((const char *)values + VALUES_AHEAD);
    if (p->ahead > 0)
        nz_panel_prefetch(p, v.shape, entry);
#pragma GCC unroll 8
    for (int i = 0; i < v.shape.vectors; i++) {
        if (v.heads == MANY_HEADS || (v.heads == FEW_HEADS && i == 0))
            x = nz_load_first(values + s->first[i], s->count[i]);
        nz_vector weight = v.heads == ONE_HEAD ? x : nz_pick_lanes(x, x, s->lanes[i]);
        nz_vector y = nz_panel_load(p, v.shape, from, i);
        results[i] =
            v.extreme ? greatest(results[i], sign * weight * y) : nz_fma(weight, y, results[i]);
    }
}

NZ_INLINE void reduce_rows(nz_panel p, variant v, nz_range rows)
{
    const spread s = v.heads == ONE_HEAD ? (spread){1} : spread_of(&p, v.shape);
    nz_terms terms = p.args->terms;
    nz_vector sign = nz_splat(terms == NZ_TERMS_MIN ? -1 : 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        int64_t begin = p.offsets[row], end = p.offsets[row + 1];
        nz_vector results[NZ_REDUCE_VECTORS];
#pragma GCC unroll 8
        for (int i = 0; i < v.shape.vectors; i++)
            results[i] = !v.extreme ? nz_splat(0) : begin < end ? nz_splat(-INFINITY) : 0 * sign;
        for (int64_t entry = begin; entry < end; entry++)
            add_entry(&p, v, &s, sign, entry, results);
#pragma GCC unroll 8
        for (int i = 0; i < v.shape.vectors; i++)
            if (v.extreme)
                results[i] *= sign;
            else if (terms == NZ_TERMS_MEAN)
                results[i] /= (nz_real)nz_max(end - begin, 1);
        nz_panel_store(&p, v.shape, true, row, results);
    }
}

NZ_INLINE void run_sized(const nz_panel *p, int size, nz_range rows)
{
    nz_panel_shape shape = {size + !size, NZ_VECTOR_BYTES, !size};
    int64_t heads = p->args->heads;
    bool extreme = p->args->terms == NZ_TERMS_MAX || p->args->terms == NZ_TERMS_MIN;
    if (extreme && heads == 1)
        reduce_rows(*p, (variant){shape, ONE_HEAD, true}, rows);
    else if (extreme)
        reduce_rows(*p, (variant){shape, MANY_HEADS, true}, rows);
    else if (heads == 1)
        reduce_rows(*p, (variant){shape, ONE_HEAD, false}, rows);
    else if (heads <= NZ_LANES)
        reduce_rows(*p, (variant){shape, FEW_HEADS, false}, rows);
    else
        reduce_rows(*p, (variant){shape, MANY_HEADS, false}, rows);
}

NZ_EACH_REDUCE_SIZE(NZ_DEFINE_ROW_LOOP)
const nz_row_loop NZ_FOR_TYPE(reduce_loops)[] = {NZ_EACH_REDUCE_SIZE(NZ_ROW_LOOP_NAME)};
