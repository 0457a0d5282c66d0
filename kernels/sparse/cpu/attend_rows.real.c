/* Attention for rows whose keys have little in common.
 *
 * A block of whole rows goes through three steps while it is in L1: the scores of all its entries,
 * each row's softmax, and each row's mix of values. A row that is longer than a block goes in
 * pieces, with a running maximum and sum (Milakov and Gimelshein, "Online normalizer calculation
 * for softmax"). An excluded key or value is never read.
 *
 * Lane i of a vector of scores is for head i % places, so one softmax serves one head or several. */
#include "kernels/cpu/exp.h"
#include "kernels/dense/cpu/tail.h"
#include "kernels/sparse/cpu/attend.h"

#include <math.h>

typedef nz_score_block block;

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

static int64_t most_entries(const nz_head *h)
{
    return nz_min(NZ_DOTS, NZ_BLOCK_SCORES / h->places);
}

/* The block's entries are those of its rows that are within `entries`. */
static void list_entries(const nz_head *h, block *b, nz_range entries)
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
}

static void add_terms(const nz_head *h, block *b)
{
    const nz_real *query = h->query, *key = h->key;
    const int64_t *lefts = b->list.lefts, *rights = b->list.rights;
    int64_t count = b->list.count, depth = h->args->depth, places = h->places;
    int heads = h->count;
    for (int64_t i = 0; depth == 1 && i < count; i++)
        b->scores[i] = query[lefts[i]] + key[rights[i]];
    for (int64_t i = 0; depth > 1 && i < count; i++)
        nz_store(b->scores + i * places, nz_load_up_to(query + lefts[i] * depth, heads) +
                                             nz_load_up_to(key + rights[i] * depth, heads));
}

static void score_block(const nz_head *h, block *b, nz_range entries)
{
    const nz_attend_args *a = h->args;
    list_entries(h, b, entries);
    if (a->added)
        add_terms(h, b);
    else
        NZ_FOR_TYPE(dot_rows)(b->scores, &b->list, h->query, h->key, a->depth, b->keys_ahead);
    nz_prefetch_rights(&b->list, 0, b->values_ahead, h->value, nz_real_bytes(h->stride));
    nz_store(b->scores + b->list.count * h->places, nz_splat(0));
    nz_run_tail(&a->tail, b->scores, b->list.count * h->places);
}

NZ_INLINE nz_vector scores_at(const block *b, int64_t at, int64_t end)
{
    return nz_first_or(nz_load(b->scores + at), (int)(end - at), -INFINITY);
}

/* Gives each lane the greatest, or the sum, of the lanes of its head. */
NZ_INLINE nz_vector join_lanes(nz_vector v, int places, bool greatest)
{
#pragma GCC unroll 4
    for (int bytes = NZ_VECTOR_BYTES / 2; bytes >= NZ_REAL_BITS / 8; bytes /= 2)
        if (bytes >= nz_real_bytes(places))
            v = greatest ? nz_larger(v, nz_swap_groups(v, bytes)) : v + nz_swap_groups(v, bytes);
    return v;
}

NZ_INLINE nz_vector greatest_score(const block *b, int64_t r, int places, nz_vector greatest)
{
    for (int64_t at = b->starts[r] * places, end = b->starts[r + 1] * places; at < end;
         at += NZ_LANES)
        greatest = nz_larger(scores_at(b, at, end), greatest);
    return join_lanes(greatest, places, true);
}

/* Returns the sum of the row's weights. It spoils those of later rows. */
NZ_INLINE nz_vector weigh_row(block *b, int64_t r, int places, nz_vector greatest, nz_real scale)
{
    nz_vector sums = {0};
    for (int64_t at = b->starts[r] * places, end = b->starts[r + 1] * places; at < end;
         at += NZ_LANES) {
        nz_vector weights = nz_vector_exp((scores_at(b, at, end) - greatest) * scale);
        nz_store(b->weights + at, weights);
        sums += weights;
    }
    return join_lanes(sums, places, false);
}

NZ_INLINE void weigh_block(block *b, int places, nz_real scale)
{
    for (int64_t r = 0; r < b->rows; r++) {
        nz_vector greatest = greatest_score(b, r, places, nz_splat(NZ_LEAST_SCORE));
        nz_vector sums = weigh_row(b, r, places, greatest, scale);
        nz_store(b->factors + r * places, b->starts[r + 1] > b->starts[r] ? sums : nz_splat(1));
    }
    for (int64_t at = 0; at < b->rows * places; at += NZ_LANES)
        nz_store(b->factors + at, 1 / nz_load(b->factors + at));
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
    if (h->places == 1)
        weigh_block(b, 1, h->scale);
    else
        weigh_block(b, h->places, h->scale);
    b->continues = false;
    if (h->out)
        NZ_FOR_TYPE(mix_values)(h, b);
    if (h->softmax)
        store_softmax(h, b, entries);
}

static void attend_long_row(const nz_head *h, block *b)
{
    int64_t begin = h->offsets[b->first_row], end = h->offsets[b->first_row + 1], kept = 0;
    int64_t step = most_entries(h);
    nz_vector greatest = nz_splat(NZ_LEAST_SCORE), sums = {0};
    for (int64_t at = begin; at < end; at += step) {
        score_block(h, b, (nz_range){at, nz_min(at + step, end)});
        nz_vector before = greatest;
        greatest = greatest_score(b, 0, h->places, before);
        nz_vector carry = nz_vector_exp((before - greatest) * h->scale);
        sums = sums * carry + weigh_row(b, 0, h->places, greatest, h->scale);
        kept += b->list.count;
        b->continues = at > begin;
        nz_store(b->carry, carry);
        nz_store(b->factors, at + step >= end && kept > 0 ? 1 / sums : nz_splat(1));
        if (h->out)
            NZ_FOR_TYPE(mix_values)(h, b);
    }
    for (int64_t at = begin; h->softmax && at < end; at += step) {
        nz_range piece = {at, nz_min(at + step, end)};
        score_block(h, b, piece);
        weigh_row(b, 0, 1, greatest, h->scale);
        store_softmax(h, b, piece);
    }
}

void NZ_FOR_TYPE(attend_rows)(const nz_head *h, nz_range rows)
{
    block b;
    int64_t all_bytes = nz_real_bytes(h->args->keys * (h->args->depth + h->stride));
    int64_t room = most_entries(h);
    b.keys_ahead = nz_rows_ahead(all_bytes, nz_real_bytes(h->args->depth));
    b.values_ahead = nz_rows_ahead(all_bytes, nz_real_bytes(h->stride));
    b.list.ordered = true;
    for (b.first_row = rows.begin; b.first_row < rows.end; b.first_row += b.rows) {
        const int64_t *offsets = h->offsets + b.first_row;
        int64_t most = nz_min(rows.end - b.first_row, NZ_BLOCK_ROWS);
        b.rows = 1;
        while (b.rows < most && offsets[b.rows + 1] - offsets[0] <= room)
            b.rows++;
        if (offsets[1] - offsets[0] > room)
            attend_long_row(h, &b);
        else
            attend_block(h, &b);
    }
}
