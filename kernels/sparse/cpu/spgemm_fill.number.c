/* The second pass of sparse x sparse: the columns and values of each row. See spgemm.h. */
#include "kernels/sparse/cpu/spgemm_row.h"
#ifdef NZ_REAL_BITS
#include "kernels/sparse/cpu/spgemm_tile.h"
#endif

NZ_PRODUCT_KERNELS(NZ_DECLARE_KERNEL)

NZ_INLINE void fill_rows(const nz_spgemm_args *a, nz_row_span span, nz_slot *slots, int32_t *list,
                         bool wide)
{
    const int64_t *offsets = nz_batch_offsets(&a->left, span.batch);
    const int64_t *starts = a->offsets + span.batch * a->left.rows;
    nz_index_array columns = {a->columns.data, wide};
    for (int64_t row = span.rows.begin, count = 0; row < span.rows.end; row++) {
        nz_range entries = {offsets[row], offsets[row + 1]},
                 places = {starts[row], starts[row + 1]};
        bool as_long = places.end - places.begin == count;
        count = places.end - places.begin;
        if (count == 0)
            continue;
        if (a->bitsets) {
            nz_list_bits(a, span.batch, entries, list);
            nz_add_terms(a, span.batch, entries, slots);
        } else {
            nz_listing listed = nz_add_and_list(a, span.batch, entries, slots, list);
            if (as_long && nz_follows_last_row(columns, places, slots)) {
                for (int64_t i = places.begin; i < places.end; i++)
                    nz_write_entry(columns, a->values, i, nz_index_at(columns, i - count) + 1,
                                   slots);
                continue;
            }
            nz_drop_repeats(listed.distinct, listed.end);
            NZ_FOR_ISA(sort_columns)(list, count);
        }
        for (int64_t i = 0; i < count; i++)
            nz_write_entry(columns, a->values, places.begin + i, list[i], slots);
    }
}

static void fill_span(const nz_spgemm_args *a, nz_row_span span, int64_t worker)
{
    int32_t *list = (int32_t *)nz_workspace_of(a, worker);
    if (a->columns.wide)
        fill_rows(a, span, nz_slots_of(a, worker), list, true);
    else
        fill_rows(a, span, nz_slots_of(a, worker), list, false);
}

#ifdef NZ_REAL_BITS
/* A row is taken in whole vectors, which would run into those of another worker. So it goes by way
 * of spare arrays. */
static void fill_from_tile(const nz_spgemm_args *a, nz_row_span span, nz_row_tile *tile,
                           int64_t worker)
{
    const int64_t *starts = a->offsets + span.batch * a->left.rows;
    int32_t *list = (int32_t *)nz_workspace_of(a, worker);
    for (int64_t row = span.rows.begin; row < span.rows.end; row++) {
        if (!nz_has_terms(a, span.batch, row))
            continue;
        int64_t count = NZ_FOR_TYPE(take_tile_row)(tile, list, tile->spare);
        memcpy((nz_real *)a->values + starts[row], tile->spare, count * sizeof(nz_real));
        for (int64_t i = 0; i < count; i++)
            nz_index_set(a->columns, starts[row] + i, list[i]);
    }
}

static void fill_by_tiles(const nz_team *team, nz_worker w)
{
    const nz_spgemm_args *a = team->args;
    nz_row_tile tile = nz_row_tile_of(a, w.number);
    while (nz_take_span(team, &w))
        for (nz_row_span part = w.span; part.rows.begin < w.span.rows.end;) {
            part.rows.end = w.span.rows.end;
            if (NZ_FOR_TYPE(multiply_tile)(a, &tile, part.batch, &part.rows))
                fill_from_tile(a, part, &tile, w.number);
            else
                fill_span(a, part, w.number);
            part.rows.begin = part.rows.end;
        }
}
#endif

static void fill_pieces(const void *args, nz_range workers)
{
    const nz_team *team = args;
    const nz_spgemm_args a = *team->args;
    nz_worker w = {workers.begin};
    memset(nz_slots_of(&a, w.number), 0, (a.width + 1) * sizeof(nz_slot));
#ifdef NZ_REAL_BITS
    if (a.tiles) {
        fill_by_tiles(team, w);
        return;
    }
#endif
    while (nz_take_span(team, &w))
        fill_span(&a, w.span, w.number);
}

void NZ_FOR_TYPE(spgemm_fill)(const nz_stream *stream, const void *args)
{
    nz_spgemm_args a = *(const nz_spgemm_args *)args;
    a.pieces = nz_pieces_for_tiles(&a);
    nz_run_team(stream, &a, fill_pieces);
}
