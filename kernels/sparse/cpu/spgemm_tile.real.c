/* Sparse x sparse where rows of the left factor share most of their columns, as the activations of
 * a pruned network do.
 *
 * Each row has a lane, so one vector operation takes an entry of the right factor for all of them.
 * A sum that starts from +0 is never -0, so -0 marks a column that a row has not met. */
#include "kernels/sparse/cpu/spgemm_tile.h"

#include <math.h>

#define UNMET nz_splat(-0.0F)

/* In terms that are added one by one. Tuned on bench/pruned_network.py. */
enum { VECTOR_TERM_COST = 2, ENTRY_COST = 3, PLACE_COST = 3 };
enum { LONGEST_PAUSE = 63 };

static void clear_sums(nz_row_tile *t)
{
    for (int64_t column = 0; column < t->width; column++)
        t->sums[nz_place_of_sums(column)] = UNMET;
}

static bool pays(const nz_spgemm_args *a, int64_t entries, int64_t used)
{
    int64_t length = a->right.nnz / (a->right.count * a->right.rows);
    return (entries - VECTOR_TERM_COST * used) * length >=
           ENTRY_COST * entries + PLACE_COST * (a->width + a->right.rows);
}

/* Gives the rows their lanes. False if one is not sorted, as its terms would then change order. */
static bool spread_rows(const nz_spgemm_args *a, nz_row_tile *t, const int64_t *offsets,
                        nz_range rows)
{
    const int32_t *inner = a->left.columns;
    const nz_real *values = a->left.values;
    nz_real *left = (nz_real *)t->left;
    uint16_t *lanes = t->lanes;
    bool sorted = true;
    memset(lanes, 0, a->right.rows * sizeof *lanes);
    for (int64_t row = rows.begin, lane = 0; row < rows.end; row++) {
        for (int64_t i = offsets[row], end = offsets[row + 1], last = -1; i < end; i++) {
            sorted &= inner[i] > last;
            last = inner[i];
            left[last * NZ_LANES + lane] = values[i];
            lanes[last] |= 1U << lane;
        }
        lane += offsets[row] < offsets[row + 1];
    }
    return sorted;
}

static int64_t list_used(nz_row_tile *t, int64_t inner)
{
    int64_t count = 0;
    for (int32_t k = 0; k < inner; k++) {
        t->used[count] = k;
        count += t->lanes[k] != 0;
    }
    return count;
}

static void add_tile_terms(const nz_spgemm_args *a, const nz_row_tile *t, int64_t batch,
                           int64_t used)
{
    const int64_t *offsets = nz_batch_offsets(&a->right, batch);
    const int32_t *columns = a->right.columns;
    const nz_real *right = a->right.values;
    nz_vector *sums = t->sums;
    for (int64_t i = 0; i < used; i++) {
        int32_t k = t->used[i];
        nz_vector_bits present = nz_lanes_of_bits(t->lanes[k]);
        nz_vector x = nz_blend(present, t->left[k], nz_splat(0));
#pragma GCC unroll 4
        for (int64_t j = offsets[k], end = offsets[k + 1]; j < end; j++)
            sums[nz_place_of_sums(columns[j])] += nz_blend(present, x * right[j] + 0, UNMET);
    }
}

/* Afterwards vector i of each square of sums is part of row i. False if a sum is NaN, since which
 * of two survives depends on how the compiler ordered the operands. */
static bool turn_sums(nz_row_tile *t)
{
    nz_vector_bits numbers = ~(nz_vector_bits){0};
    for (int64_t first = 0; first < t->width; first += NZ_LANES) {
        nz_vector *sums = t->sums + nz_place_of_sums(first), square[NZ_LANES];
#pragma GCC unroll 16
        for (int i = 0; i < NZ_LANES; i++) {
            square[i] = sums[i];
            numbers &= square[i] <= INFINITY;
        }
        nz_transpose_square(square);
#pragma GCC unroll 16
        for (int i = 0; i < NZ_LANES; i++)
            sums[i] = square[i];
    }
    return nz_all_lanes(numbers);
}

bool NZ_FOR_TYPE(multiply_tile)(const nz_spgemm_args *a, nz_row_tile *t, int64_t batch,
                                nz_range *rows)
{
    const int64_t *offsets = nz_batch_offsets(&a->left, batch);
    int64_t end = rows->begin, lanes = 0;
    for (; end < rows->end && lanes < NZ_LANES; end++)
        lanes += offsets[end] < offsets[end + 1];
    rows->end = end;
    int64_t entries = offsets[end] - offsets[rows->begin];
    if (lanes == 0 || !pays(a, entries, entries / lanes) || t->paused-- > 0)
        return false;
    int64_t used = spread_rows(a, t, offsets, *rows) ? list_used(t, a->right.rows) : entries;
    t->paused = t->pause = pays(a, entries, used) ? 0 : nz_min(2 * t->pause + 1, LONGEST_PAUSE);
    if (t->pause > 0)
        return false;
    if (!t->ready)
        clear_sums(t);
    add_tile_terms(a, t, batch, used);
    t->next = 0;
    t->ready = turn_sums(t);
    return t->ready;
}

int64_t NZ_FOR_TYPE(take_tile_row)(nz_row_tile *t, int32_t *columns, nz_real *values)
{
    nz_vector *sums = t->sums + t->next++;
    int64_t count = 0;
    for (int64_t first = 0, width = t->width; first < width; first += NZ_LANES) {
        nz_vector *part = sums + nz_place_of_sums(first);
        count +=
            nz_keep_lanes(columns + count, values + count, nz_counting_keys() + (uint32_t)first,
                          *part, (nz_vector_bits)*part != (nz_vector_bits)UNMET);
        *part = UNMET;
    }
    return count;
}
