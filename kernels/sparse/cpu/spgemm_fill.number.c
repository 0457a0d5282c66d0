/* The second pass of sparse x sparse: the columns and values of each row. See spgemm.h. */
#include "kernels/cpu/number.h"
#include "kernels/sparse/cpu/spgemm.h"

NZ_PRODUCT_KERNELS(NZ_DECLARE_KERNEL)

/* All zeros between rows. */
typedef struct slot {
    nz_number sum;
    int32_t met;
} slot;

/* With a list, it also appends each column that is met for the first time. */
NZ_INLINE void add_terms(const nz_spgemm_args *a, int64_t batch, nz_range entries, slot *slots,
                         int32_t *list)
{
    const int64_t *offsets = nz_batch_offsets(&a->right, batch);
    const int32_t *inner = a->left.columns, *columns = a->right.columns;
    const nz_number *left = a->left.values, *right = a->right.values;
    for (int64_t i = entries.begin, count = 0; i < entries.end; i++) {
        nz_number x = left[i];
        for (int64_t j = offsets[inner[i]], end = offsets[inner[i] + 1]; j < end; j++) {
            int32_t column = columns[j];
            slots[column].sum += x * right[j];
            if (list) {
                list[count] = column;
                count += 1 - slots[column].met;
                slots[column].met = 1;
            }
        }
    }
}

static void list_bits(const nz_spgemm_args *a, int64_t batch, nz_range entries, int32_t *list)
{
    for (int64_t first = 0; first < nz_bitset_words(a->width); first += NZ_BLOCK_WORDS) {
        uint64_t words[NZ_BLOCK_WORDS];
        nz_unite_block(a, batch, entries, first, words);
        for (int i = 0; i < NZ_BLOCK_WORDS; i++)
            for (uint64_t word = words[i]; word; word &= word - 1)
                *list++ = (int32_t)(64 * (first + i) + __builtin_ctzll(word));
    }
}

NZ_INLINE void write_row(const nz_spgemm_args *a, nz_range places, slot *slots, const int32_t *list,
                         bool wide)
{
    nz_index_array columns = {a->columns.data, wide};
    nz_number *values = a->values;
    for (int64_t i = places.begin; i < places.end; i++) {
        int32_t column = *list++;
        nz_index_set(columns, i, column);
        values[i] = slots[column].sum;
        memset(slots + column, 0, sizeof(slot));
    }
}

NZ_INLINE void fill_row(const nz_spgemm_args *a, int64_t batch, nz_range entries, nz_range places,
                        slot *slots, int32_t *list)
{
    if (a->bitsets) {
        list_bits(a, batch, entries, list);
        add_terms(a, batch, entries, slots, NULL);
    } else {
        add_terms(a, batch, entries, slots, list);
        NZ_FOR_ISA(sort_columns)(list, places.end - places.begin);
    }
    if (a->columns.wide)
        write_row(a, places, slots, list, true);
    else
        write_row(a, places, slots, list, false);
}

static void fill_pieces(const void *args, nz_range workers)
{
    const nz_pieces *pieces = args;
    const nz_spgemm_args a = *pieces->args;
    int32_t *list = (int32_t *)nz_workspace_of(&a, workers.begin);
    slot *slots = (slot *)nz_workspace_of(&a, workers.begin + 1) - a.width;
    memset(slots, 0, a.width * sizeof *slots);
    for (nz_row_span span = {0}; nz_take_span(pieces, &span);) {
        const int64_t *offsets = nz_batch_offsets(&a.left, span.batch);
        const int64_t *starts = a.offsets + span.batch * a.left.rows;
        for (int64_t row = span.rows.begin; row < span.rows.end; row++)
            if (starts[row] < starts[row + 1])
                fill_row(&a, span.batch, (nz_range){offsets[row], offsets[row + 1]},
                         (nz_range){starts[row], starts[row + 1]}, slots, list);
    }
}

void NZ_FOR_TYPE(spgemm_fill)(const nz_stream *stream, const void *args)
{
    nz_run_workers(stream, args, fill_pieces);
}
