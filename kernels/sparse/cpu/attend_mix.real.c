/* The last step of attention by rows: a block's weights times the values, by the row loops of
 * sparse x dense. */
#include "kernels/sparse/cpu/attend.h"

/* The sizes are those of the whole head, so that the order of a sum does not depend on the block.
 */
void NZ_FOR_TYPE(prepare_mixer)(nz_mixer *m, const nz_head *h)
{
    const nz_attend_args *a = h->args;
    nz_matrices mask = {h->offsets, .count = 1, .rows = a->queries,
                        .nnz = h->offsets[a->queries] - h->offsets[0]};
    m->head = h;
    m->padded = m->product =
        (nz_spmm_args){h->out, mask, h->value, 1, a->keys, h->count * a->width, h->count};
    m->padded.heads = h->places;
    m->padded.width = h->places * a->width;
    m->panels = h->out && a->width > 0 ? NZ_FOR_TYPE(spmm_panel)(&m->product, 0, &m->first) : 0;
}

/* out = (out * carry + sums) * factor, with the carry and the factor of each column's head. */
static void add_piece(const nz_head *h, const nz_score_block *b, const nz_panel *p,
                      const nz_real *sums)
{
    nz_real *out = h->out + b->first_row * h->stride + p->first;
    int64_t width = h->args->width;
    for (int64_t head = p->first / width, at = 0; at < p->width; head++) {
        int64_t end = nz_min((head + 1) * width - p->first, p->width);
        nz_real carry = b->carry[head], factor = b->factor[head];
        for (; at < end; at += NZ_LANES) {
            int lanes = (int)nz_min(end - at, NZ_LANES);
            nz_vector before = b->continues ? nz_load_first(out + at, lanes) : nz_splat(0);
            nz_store_first(out + at, (before * carry + nz_load_first(sums + at, lanes)) * factor,
                           lanes);
        }
        at = end;
    }
}

void NZ_FOR_TYPE(mix_values)(const nz_mixer *m, const nz_score_block *b, bool is_piece)
{
    _Alignas(NZ_ALIGNMENT) nz_real sums[NZ_SUM_VECTORS * NZ_LANES];
    const nz_head *h = m->head;
    for (int64_t i = 0; i < m->panels; i++) {
        nz_panel p = m->first;
        if (i > 0)
            NZ_FOR_TYPE(spmm_panel)(&m->product, i, &p);
        p.args = &m->padded;
        p.offsets = b->starts;
        p.columns = b->columns;
        p.last_entry = b->known_columns - 1;
        p.values = b->weights;
        p.dense_stride = p.out_stride = h->stride;
        p.out = is_piece ? sums : p.out + b->first_row * h->stride;
        p.streaming &= !is_piece && h->stride == m->product.width;
        nz_run_panel(&p, (nz_range){0, b->rows});
        if (is_piece)
            add_piece(h, b, &p, sums);
    }
}
