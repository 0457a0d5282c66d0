/* The last step of attention by rows: each row's mix of values, which is summed in registers. */
#include "kernels/sparse/cpu/attend.h"

enum { PANEL_VECTORS = 8 };

/* The panel starts at column `first`, and has `lanes` in each vector. */
typedef struct panel {
    int64_t first;
    int vectors, lanes;
    bool one_head;
    nz_vector_bits heads[PANEL_VECTORS]; /* of each lane */
} panel;

NZ_INLINE nz_vector_bits heads_from(int64_t column, int64_t width)
{
    nz_vector_bits heads = (nz_lane_bits)(column / width) + (nz_vector_bits){0};
    for (int64_t edge = width - column % width; edge < NZ_LANES; edge += width)
        heads -= nz_lane_numbers() >= (nz_lane_bits)edge;
    return heads;
}

/* From a number for each head, that for each lane of vector v. */
NZ_INLINE nz_vector spread(const panel *p, const nz_real *numbers, int v)
{
    return p->one_head ? nz_splat(*numbers)
                       : nz_pick_lanes(nz_load(numbers), nz_load(numbers), p->heads[v]);
}

NZ_INLINE void add_value(const panel *p, nz_vector *sums, const nz_real *weights,
                         const nz_real *value)
{
#pragma GCC unroll 8
    for (int v = 0; v < p->vectors; v++)
        sums[v] =
            nz_fma(spread(p, weights, v), nz_load_up_to(value + v * NZ_LANES, p->lanes), sums[v]);
}

/* The first panel fetches the values of all. */
NZ_INLINE void mix_panel(const nz_head *h, const nz_score_block *b, panel p)
{
    int64_t stride = h->stride, places = p.one_head ? 1 : h->places;
    int64_t ahead = p.first == 0 ? b->values_ahead : 0;
    const nz_real *values = h->value + p.first;
    nz_real *out = h->out + b->first_row * stride + p.first;
#pragma GCC unroll 8
    for (int v = 0; v < p.vectors; v++)
        p.heads[v] = heads_from(p.first + v * NZ_LANES, h->args->width);
    for (int64_t r = 0, at = 0; r < b->rows; r++, out += stride) {
        nz_vector sums[PANEL_VECTORS];
#pragma GCC unroll 8
        for (int v = 0; v < p.vectors; v++)
            sums[v] = nz_splat(0);
        int64_t end = b->starts[r + 1];
        for (; ahead > 0 && at < end; at++) {
            nz_prefetch_rights(&b->list, at + ahead, 1, values, nz_real_bytes(stride));
            add_value(&p, sums, b->weights + at * places, values + b->list.rights[at] * stride);
        }
        for (; at < end; at++)
            add_value(&p, sums, b->weights + at * places, values + b->list.rights[at] * stride);
#pragma GCC unroll 8
        for (int v = 0; v < p.vectors; v++) {
            if (b->continues)
                sums[v] += nz_load_up_to(out + v * NZ_LANES, p.lanes) * spread(&p, b->carry, v);
            nz_store_up_to(out + v * NZ_LANES, sums[v] * spread(&p, b->factors + r * places, v),
                           p.lanes);
        }
    }
}

NZ_INLINE void mix_panels(const nz_head *h, const nz_score_block *b, bool one_head)
{
    int64_t width = h->args->width * h->count, first = 0;
    for (; first + PANEL_VECTORS * NZ_LANES <= width; first += PANEL_VECTORS * NZ_LANES)
        mix_panel(h, b, (panel){first, PANEL_VECTORS, NZ_LANES, one_head});
    int64_t left = width - first;
    if (left & 4 * NZ_LANES)
        mix_panel(h, b, (panel){first, 4, NZ_LANES, one_head});
    if (left & 2 * NZ_LANES)
        mix_panel(h, b, (panel){first + (left & 4 * NZ_LANES), 2, NZ_LANES, one_head});
    if (left & NZ_LANES)
        mix_panel(h, b, (panel){first + (left & 6 * NZ_LANES), 1, NZ_LANES, one_head});
    if (left % NZ_LANES > 0)
        mix_panel(h, b,
                  (panel){first + (left & 7 * NZ_LANES), 1, (int)(left % NZ_LANES), one_head});
}

void NZ_FOR_TYPE(mix_values)(const nz_head *h, const nz_score_block *b)
{
    if (h->count == 1)
        mix_panels(h, b, true);
    else
        mix_panels(h, b, false);
}
