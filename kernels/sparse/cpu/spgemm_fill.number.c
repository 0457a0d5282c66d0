/* The second pass of sparse x sparse: the columns and values of each row. See spgemm.h. */
#include "kernels/cpu/keys.h"
#include "kernels/cpu/number.h"
#include "kernels/sparse/cpu/spgemm.h"

NZ_PRODUCT_KERNELS(NZ_DECLARE_KERNEL)

/* All zeros between rows. */
typedef struct slot {
    nz_number sum;
    int32_t met; /* all ones once it has a term */
} slot;

/* Closes up the negative items from `begin` on, and returns the new end. */
NZ_INLINE int32_t *drop_repeats(int32_t *begin, const int32_t *end)
{
    int32_t *kept = begin;
#ifdef NZ_KEY_LANES
    for (; begin < end; begin += NZ_KEY_LANES) {
        nz_keys keys = nz_pad_keys(nz_load_keys(begin), (int)nz_min(end - begin, NZ_KEY_LANES));
        unsigned fresh = nz_keys_at_most(keys, (nz_keys){0} + INT32_MAX);
        nz_store_keys(kept, nz_compress(keys, fresh, sizeof *kept));
        kept += __builtin_popcount(fresh);
    }
#else
    for (; begin < end; begin++) {
        *kept = *begin;
        kept += *kept >= 0;
    }
#endif
    return kept;
}

/* Lists the columns too: those up to `distinct` without repeats, the rest with -1 for each. */
typedef struct listing {
    int32_t *distinct, *end;
} listing;

/* Every term takes a place in the list at first, since a store whose address waited on `met` would
 * hold up the loads of the terms after it. */
NZ_INLINE listing add_and_list(const nz_spgemm_args *a, int64_t batch, nz_range entries,
                               slot *slots, int32_t *list)
{
    const int64_t *offsets = nz_batch_offsets(&a->right, batch);
    const int32_t *inner = a->left.columns, *columns = a->right.columns;
    const nz_number *left = a->left.values, *right = a->right.values;
    int32_t *next = list;
    for (int64_t i = entries.begin; i < entries.end; i++) {
        nz_number x = left[i];
        for (int64_t j = offsets[inner[i]], end = offsets[inner[i] + 1]; j < end; j++) {
            int32_t column = columns[j];
            slots[column].sum += x * right[j];
            *next++ = column | slots[column].met;
            slots[column].met = -1;
        }
        if (next - list > NZ_PENDING_COLUMNS)
            list = next = drop_repeats(list, next);
    }
    return (listing){list, next};
}

NZ_INLINE void add_terms(const nz_spgemm_args *a, int64_t batch, nz_range entries, slot *slots)
{
    const int64_t *offsets = nz_batch_offsets(&a->right, batch);
    const int32_t *inner = a->left.columns, *columns = a->right.columns;
    const nz_number *left = a->left.values, *right = a->right.values;
    for (int64_t i = entries.begin; i < entries.end; i++) {
        nz_number x = left[i];
        int64_t end = offsets[inner[i] + 1];
        for (int64_t j = offsets[inner[i]]; j < end; j++)
            slots[columns[j]].sum += x * right[j];
    }
}

/* Appends the columns of a word's bits, and returns the new end. */
NZ_INLINE int32_t *list_word(int32_t *list, uint64_t word, uint32_t first)
{
#ifdef NZ_KEY_LANES
    if (word == 0)
        return list;
    for (uint32_t bit = 0; bit < 64; bit += NZ_KEY_LANES) {
        unsigned mask = word >> bit & ((1U << NZ_KEY_LANES) - 1);
        nz_store_keys(list, nz_compress(nz_counting_keys() + (first + bit), mask, sizeof *list));
        list += __builtin_popcount(mask);
    }
#else
    for (; word; word &= word - 1)
        *list++ = (int32_t)(first + __builtin_ctzll(word));
#endif
    return list;
}

static void list_bits(const nz_spgemm_args *a, int64_t batch, nz_range entries, int32_t *list)
{
    for (int64_t first = 0; first < nz_bitset_words(a->width); first += NZ_BLOCK_WORDS) {
        uint64_t words[NZ_BLOCK_WORDS];
        nz_unite_block(a, batch, entries, first, words);
        for (int i = 0; i < NZ_BLOCK_WORDS; i++)
            list = list_word(list, words[i], (uint32_t)(64 * (first + i)));
    }
}

NZ_INLINE void write_entry(nz_index_array columns, nz_number *values, int64_t i, int64_t column,
                           slot *slots)
{
    nz_index_set(columns, i, column);
    values[i] = slots[column].sum;
    memset(slots + column, 0, sizeof(slot));
}

/* On a grid, a row has the columns of the one before, moved right by one. If as many of those are
 * met as the row has entries, it needs no sort. */
NZ_INLINE bool follows_last_row(nz_index_array columns, nz_range places, const slot *slots)
{
    int32_t met = -1;
    for (int64_t i = 2 * places.begin - places.end; i < places.begin; i++)
        met &= slots[nz_index_at(columns, i) + 1].met;
    return met != 0;
}

NZ_INLINE void fill_rows(const nz_spgemm_args *a, nz_row_span span, slot *slots, int32_t *list,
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
            list_bits(a, span.batch, entries, list);
            add_terms(a, span.batch, entries, slots);
        } else {
            listing listed = add_and_list(a, span.batch, entries, slots, list);
            if (as_long && follows_last_row(columns, places, slots)) {
                for (int64_t i = places.begin; i < places.end; i++)
                    write_entry(columns, a->values, i, nz_index_at(columns, i - count) + 1, slots);
                continue;
            }
            drop_repeats(listed.distinct, listed.end);
            NZ_FOR_ISA(sort_columns)(list, count);
        }
        for (int64_t i = 0; i < count; i++)
            write_entry(columns, a->values, places.begin + i, list[i], slots);
    }
}

static void fill_pieces(const void *args, nz_range workers)
{
    const nz_team *team = args;
    const nz_spgemm_args a = *team->args;
    int32_t *list = (int32_t *)nz_workspace_of(&a, workers.begin);
    slot *slots = (slot *)nz_workspace_of(&a, workers.begin + 1) - (a.width + 1);
    memset(slots, 0, (a.width + 1) * sizeof *slots);
    for (nz_worker w = {workers.begin}; nz_take_span(team, &w);)
        if (a.columns.wide)
            fill_rows(&a, w.span, slots, list, true);
        else
            fill_rows(&a, w.span, slots, list, false);
}

void NZ_FOR_TYPE(spgemm_fill)(const nz_stream *stream, const void *args)
{
    nz_run_team(stream, args, fill_pieces);
}
