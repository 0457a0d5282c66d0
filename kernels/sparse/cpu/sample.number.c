/* A product at the entries of a mask. It takes the entries as they are stored, a list at a time, so
 * it needs no plan, and threads get equal shares however long the rows are. */
#include "kernels/cpu/number.h"
#include "kernels/sparse/cpu/dots.h"
#include "kernels/sparse/cpu/search.h"
#include "kernels/sparse/sampled.h"

NZ_SAMPLED_KERNELS(NZ_DECLARE_KERNEL)

static void copy_indices(int64_t *out, nz_index_array indices, int64_t first, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        out[i] = nz_index_at(indices, first + i);
}

/* A list's rights are rows of a transposed y, and otherwise the places where columns start. */
static int64_t right_batch_step(const nz_sample_product_args *a)
{
    return a->y_batched ? a->columns * (a->y_transposed ? 1 : a->inner) : 0;
}

static void place_coo_entries(const nz_sample_product_args *a, nz_dot_list *list, int64_t first)
{
    int batch_rank = a->coords.rank - 2;
    copy_indices(list->lefts, a->coords.axes[batch_rank], first, list->count);
    for (int64_t i = 0; (a->x_batched || a->y_batched) && i < list->count; i++) {
        int64_t batch = nz_coords_position(&a->coords, batch_rank, first + i);
        list->lefts[i] += a->x_batched ? batch * a->rows : 0;
        list->rights[i] += batch * right_batch_step(a);
    }
}

/* The entries must be in one batch. Takes and returns a row that is not after the next entry's. */
static int64_t place_csr_entries(const nz_sample_product_args *a, nz_dot_list *list, int64_t first,
                                 int64_t row)
{
    int64_t batch = row / a->rows, count = list->count;
    int64_t skipped = a->x_batched ? 0 : batch * a->rows, start = batch * right_batch_step(a);
    for (int64_t i = 0; start > 0 && i < count; i++)
        list->rights[i] += start;
    return nz_list_lefts(list, a->offsets, first, row, skipped);
}

static void multiply_list(const nz_sample_product_args *a, nz_dot_list *list, nz_number *out)
{
#ifdef NZ_REAL_BITS
    if (a->y_transposed) {
        int64_t row_bytes = a->inner * (int64_t)sizeof *out;
        NZ_FOR_TYPE(dot_rows)
        (out, list, a->x, a->y, a->inner, nz_rows_ahead(a->columns * row_bytes, row_bytes));
        return;
    }
#endif
    int64_t step = a->y_transposed ? 1 : a->columns, stride = a->y_transposed ? a->inner : 1;
    for (int64_t i = 0; i < list->count; i++) {
        const nz_number *x = (const nz_number *)a->x + list->lefts[i] * a->inner;
        const nz_number *y = (const nz_number *)a->y + list->rights[i] * stride;
        nz_number sum = 0;
        for (int64_t k = 0; k < a->inner; k++)
            sum += x[k] * y[k * step];
        out[i] = sum;
    }
}

static void sample_range(const void *args, nz_range entries)
{
    const nz_sample_product_args *a = args;
    nz_dot_list list;
    list.ordered = a->ordered;
    int64_t row = 0, batch_end = a->offsets ? 0 : entries.end;
    for (int64_t first = entries.begin; first < entries.end; first += list.count) {
        if (first >= batch_end) {
            row = nz_keys_below(a->offsets, a->batches * a->rows, first + 1) - 1;
            batch_end = a->offsets[(row / a->rows + 1) * a->rows];
        }
        list.count = nz_min(nz_min(entries.end, batch_end) - first, NZ_DOTS);
        copy_indices(list.rights, a->coords.axes[a->coords.rank - 1], first, list.count);
        if (a->offsets)
            row = place_csr_entries(a, &list, first, row);
        else
            place_coo_entries(a, &list, first);
        multiply_list(a, &list, (nz_number *)a->out + first);
    }
}

void NZ_FOR_TYPE(sample_product)(const nz_stream *stream, const void *args)
{
    const nz_sample_product_args *a = args;
    int64_t bytes = nz_times(a->inner, sizeof(nz_number)) / 4 + 16;
    nz_parallel_for(stream, a->coords.count, nz_grain_of_bytes(bytes), sample_range, a);
}
