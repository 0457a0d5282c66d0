/* Attention for rows whose keys have little in common.
 *
 * A block of whole rows goes through three steps while it is in L1: the scores of all its entries,
 * each row's softmax, and each row's mix of values, which is summed in registers. A row that is
 * longer than a block goes in pieces, with a running maximum and sum (Milakov and Gimelshein,
 * "Online normalizer calculation for softmax"). An excluded key or value is never read. */
#include "kernels/cpu/exp.h"
#include "kernels/sparse/cpu/attend.h"
#include "kernels/sparse/cpu/dots.h"

#include <math.h>

enum { BLOCK_ROWS = 64, PANEL_VECTORS = 8 };

typedef struct block {
    nz_dot_list list; /* the queries and keys of the entries that are not excluded */
    nz_real scores[NZ_DOTS + NZ_DOT_SPARE], weights[NZ_DOTS + NZ_DOT_SPARE];
    int64_t first_row, rows;
    int64_t starts[BLOCK_ROWS + 1]; /* of each row in the list */
    nz_real factors[BLOCK_ROWS];    /* of each row's weights */
    bool continues;                 /* it is a later piece of a long row... */
    nz_real carry;                  /* ...whose output so far counts with this weight */
    int64_t keys_ahead, values_ahead;
} block;

NZ_INLINE int64_t bytes_of(int64_t count)
{
    return count * (int64_t)sizeof(nz_real);
}

static bool has_exclusions(const nz_head *h)
{
    return h->padding || h->args->allowed;
}

NZ_INLINE bool is_kept(const nz_head *h, int64_t row, int64_t key)
{
    const nz_real *allowed = h->args->allowed;
    return (!h->padding || h->padding[key] != 0) &
           (!allowed || allowed[row * h->args->keys + key] != 0);
}

/* Lists and scores the block's entries, which are those of its rows that are within `entries`. */
static void score_block(const nz_head *h, block *b, nz_range entries)
{
    const int32_t *columns = h->args->columns;
    bool excluding = has_exclusions(h);
    int64_t count = 0;
    for (int64_t i = 0; !excluding && i < entries.end - entries.begin; i++)
        b->list.rights[i] = columns[entries.begin + i];
    b->starts[0] = 0;
    for (int64_t r = 0, entry = entries.begin; r < b->rows; r++) {
        int64_t row = b->first_row + r, end = nz_min(h->offsets[row + 1], entries.end);
        for (; excluding && entry < end; entry++) {
            b->list.rights[count] = columns[entry];
            count += is_kept(h, row, columns[entry]);
        }
        count = excluding ? count : end - entries.begin;
        nz_repeat_left(&b->list, b->starts[r], count, row);
        b->starts[r + 1] = count;
    }
    b->list.count = count;
    NZ_FOR_TYPE(dot_rows)(b->scores, &b->list, h->query, h->key, h->args->depth, b->keys_ahead);
    nz_prefetch_rights(&b->list, 0, b->values_ahead, h->value, bytes_of(h->args->width));
    nz_store(b->scores + count, nz_splat(0));
}

NZ_INLINE nz_vector scores_at(const block *b, int64_t at, int64_t end)
{
    return nz_first_or(nz_load(b->scores + at), (int)(end - at), -INFINITY);
}

NZ_INLINE nz_real greatest_score(const block *b, int64_t r, nz_real so_far)
{
    nz_vector greatest = nz_splat(so_far);
    for (int64_t at = b->starts[r], end = b->starts[r + 1]; at < end; at += NZ_LANES)
        greatest = nz_larger(scores_at(b, at, end), greatest);
    return nz_max_lanes(greatest);
}

/* Returns the sum of the row's weights. It spoils those of later rows. */
NZ_INLINE nz_real weigh_row(block *b, int64_t r, nz_real greatest, nz_real scale)
{
    nz_vector sums = {0};
    for (int64_t at = b->starts[r], end = b->starts[r + 1]; at < end; at += NZ_LANES) {
        nz_vector weights = nz_vector_exp((scores_at(b, at, end) - greatest) * scale);
        nz_store(b->weights + at, weights);
        sums += weights;
    }
    return nz_sum_lanes(sums);
}

NZ_INLINE void add_value(nz_vector *sums, nz_real weight, const nz_real *value, int vectors,
                         int lanes)
{
#pragma GCC unroll 8
    for (int v = 0; v < vectors; v++)
        sums[v] = nz_fma(nz_splat(weight), nz_load_up_to(value + v * NZ_LANES, lanes), sums[v]);
}

/* The panel starts at column `first`, and has `lanes` in each vector. The first panel fetches the
 * values of all. */
NZ_INLINE void mix_panel(const nz_head *h, const block *b, int64_t first, int vectors, int lanes)
{
    int64_t width = h->args->width, ahead = first == 0 ? b->values_ahead : 0;
    const nz_real *values = h->value + first;
    nz_real *out = h->out + b->first_row * width + first;
    for (int64_t r = 0, at = 0; r < b->rows; r++, out += width) {
        nz_vector sums[PANEL_VECTORS];
#pragma GCC unroll 8
        for (int v = 0; v < vectors; v++)
            sums[v] = nz_splat(0);
        int64_t end = b->starts[r + 1];
        for (; ahead > 0 && at < end; at++) {
            nz_prefetch_rights(&b->list, at + ahead, 1, values, bytes_of(width));
            add_value(sums, b->weights[at], values + b->list.rights[at] * width, vectors, lanes);
        }
        for (; at < end; at++)
            add_value(sums, b->weights[at], values + b->list.rights[at] * width, vectors, lanes);
#pragma GCC unroll 8
        for (int v = 0; v < vectors; v++) {
            if (b->continues)
                sums[v] += nz_load_up_to(out + v * NZ_LANES, lanes) * b->carry;
            nz_store_up_to(out + v * NZ_LANES, sums[v] * b->factors[r], lanes);
        }
    }
}

static void mix_values(const nz_head *h, const block *b)
{
    int64_t width = h->args->width, first = 0;
    for (; first + PANEL_VECTORS * NZ_LANES <= width; first += PANEL_VECTORS * NZ_LANES)
        mix_panel(h, b, first, PANEL_VECTORS, NZ_LANES);
    int64_t left = width - first;
    if (left & 4 * NZ_LANES)
        mix_panel(h, b, first, 4, NZ_LANES);
    if (left & 2 * NZ_LANES)
        mix_panel(h, b, first + (left & 4 * NZ_LANES), 2, NZ_LANES);
    if (left & NZ_LANES)
        mix_panel(h, b, first + (left & 6 * NZ_LANES), 1, NZ_LANES);
    if (left % NZ_LANES > 0)
        mix_panel(h, b, first + (left & 7 * NZ_LANES), 1, (int)(left % NZ_LANES));
}

static void store_softmax(const nz_head *h, const block *b, nz_range entries)
{
    const nz_attend_args *a = h->args;
    int64_t stride = a->shared ? a->heads : 1;
    bool excluding = has_exclusions(h);
    for (int64_t r = 0, at = 0, entry = entries.begin; r < b->rows; r++) {
        int64_t row = b->first_row + r, end = nz_min(h->offsets[row + 1], entries.end);
        nz_real factor = b->factors[r];
        for (; entry < end; entry++)
            h->softmax[nz_order_at(a->order, entry) * stride] =
                !excluding || is_kept(h, row, a->columns[entry]) ? b->weights[at++] * factor : 0;
    }
}

static void attend_block(const nz_head *h, block *b)
{
    nz_range entries = {h->offsets[b->first_row], h->offsets[b->first_row + b->rows]};
    score_block(h, b, entries);
    for (int64_t r = 0; r < b->rows; r++) {
        nz_real sum = weigh_row(b, r, greatest_score(b, r, NZ_LEAST_SCORE), h->scale);
        b->factors[r] = b->starts[r + 1] > b->starts[r] ? 1 / sum : 0;
    }
    b->continues = false;
    if (h->out)
        mix_values(h, b);
    if (h->softmax)
        store_softmax(h, b, entries);
}

static void attend_long_row(const nz_head *h, block *b)
{
    int64_t begin = h->offsets[b->first_row], end = h->offsets[b->first_row + 1], kept = 0;
    nz_real greatest = NZ_LEAST_SCORE, sum = 0;
    for (int64_t at = begin; at < end; at += NZ_DOTS) {
        score_block(h, b, (nz_range){at, nz_min(at + NZ_DOTS, end)});
        nz_real before = greatest;
        greatest = greatest_score(b, 0, before);
        kept += b->list.count;
        b->continues = at > begin;
        b->carry = nz_vector_exp(nz_splat((before - greatest) * h->scale))[0];
        sum = sum * b->carry + weigh_row(b, 0, greatest, h->scale);
        b->factors[0] = at + NZ_DOTS >= end && kept > 0 ? 1 / sum : 1;
        if (h->out)
            mix_values(h, b);
    }
    for (int64_t at = begin; h->softmax && at < end; at += NZ_DOTS) {
        nz_range piece = {at, nz_min(at + NZ_DOTS, end)};
        score_block(h, b, piece);
        weigh_row(b, 0, greatest, h->scale);
        store_softmax(h, b, piece);
    }
}

void NZ_FOR_TYPE(attend_rows)(const nz_head *h, nz_range rows)
{
    block b;
    int64_t all_bytes = bytes_of(h->args->keys * (h->args->depth + h->args->width));
    b.keys_ahead = nz_rows_ahead(all_bytes, bytes_of(h->args->depth));
    b.values_ahead = nz_rows_ahead(all_bytes, bytes_of(h->args->width));
    b.list.ordered = true;
    for (b.first_row = rows.begin; b.first_row < rows.end; b.first_row += b.rows) {
        const int64_t *offsets = h->offsets + b.first_row;
        int64_t most = nz_min(rows.end - b.first_row, BLOCK_ROWS);
        b.rows = 1;
        while (b.rows < most && offsets[b.rows + 1] - offsets[0] <= NZ_DOTS)
            b.rows++;
        if (offsets[1] - offsets[0] > NZ_DOTS)
            attend_long_row(h, &b);
        else
            attend_block(h, &b);
    }
}
