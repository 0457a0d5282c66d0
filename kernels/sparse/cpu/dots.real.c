/* Each pair of rows is multiplied into one vector, and one tree of shuffles then sums NZ_LANES such
 * vectors at once. No branch depends on the data, so many rows are on their way from memory. */
#include "kernels/sparse/cpu/dots.h"

#include "kernels/cpu/lanes.h"

/* The pairs that advance together, so that a sum does not wait on its last term. */
enum { GROUP = NZ_LANES < 4 ? NZ_LANES : 4, GROUPS = NZ_LANES / GROUP };

typedef struct operands {
    const nz_real *left, *right;
    int64_t ahead, depth;
} operands;

/* Joins 1, 2 or 4 vectors whose lanes are already summed in groups of `size`. */
NZ_INLINE nz_vector join_all(const nz_vector sums[4], int count, int size)
{
    nz_vector low = count > 1 ? nz_join_sums(sums[0], sums[1], size) : sums[0];
    return count > 2 ? nz_join_sums(low, nz_join_sums(sums[2], sums[3], size), 2 * size) : low;
}

NZ_INLINE nz_vector multiply_group(operands o, const int64_t *lefts, const int64_t *rights,
                                   bool one_left)
{
    const nz_real *left[GROUP], *right[GROUP];
    nz_vector sums[4] = {0};
    int64_t whole = o.depth & -NZ_LANES;
    int rest = (int)(o.depth - whole);
#pragma GCC unroll 4
    for (int i = 0; i < GROUP; i++) {
        left[i] = o.left + lefts[one_left ? 0 : i] * o.depth;
        right[i] = o.right + rights[i] * o.depth;
    }
    for (int64_t k = 0; k < whole; k += NZ_LANES) {
#pragma GCC unroll 4
        for (int i = 0; i < GROUP; i++)
            sums[i] = nz_fma(nz_load(left[i] + k), nz_load(right[i] + k), sums[i]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < GROUP; i++)
        if (rest > 0)
            sums[i] = nz_fma(nz_load_first(left[i] + whole, rest),
                             nz_load_first(right[i] + whole, rest), sums[i]);
    return join_all(sums, GROUP, 1);
}

NZ_INLINE nz_vector multiply_lanes(operands o, const nz_dot_list *list, int64_t at, bool one_left)
{
    nz_vector sums[4];
#pragma GCC unroll 4
    for (int64_t g = 0; g < GROUPS; g++)
        sums[g] = multiply_group(o, list->lefts + at + (one_left ? 0 : g * GROUP),
                                 list->rights + at + g * GROUP, one_left);
    return join_all(sums, GROUPS, GROUP);
}

NZ_INLINE void multiply_list(nz_real *out, const nz_dot_list *list, operands o, int64_t depth)
{
    o.depth = depth;
    int64_t count = list->count;
    /* Pairs with one left row need half the loads. Among short rows the test would mispredict. */
    int64_t span = list->ordered && count > 0 ? list->lefts[count - 1] - list->lefts[0] : count;
    bool long_rows = span * 2 * NZ_LANES < count;
    for (int64_t at = 0; at < count; at += NZ_LANES) {
        if (o.ahead > 0)
            nz_prefetch_rights(list, at + o.ahead, NZ_LANES, o.right, depth * (int64_t)sizeof *out);
        bool one_left = long_rows && list->lefts[at] == list->lefts[at + NZ_LANES - 1];
        nz_vector dots =
            one_left ? multiply_lanes(o, list, at, true) : multiply_lanes(o, list, at, false);
        nz_store_up_to(out + at, dots, (int)nz_min(count - at, NZ_LANES));
    }
}

void NZ_FOR_TYPE(dot_rows)(nz_real *out, nz_dot_list *list, const nz_real *left,
                           const nz_real *right, int64_t depth, int64_t ahead)
{
    operands o = {left, right, ahead};
    for (int64_t i = list->count; i % NZ_LANES != 0; i++) {
        list->lefts[i] = list->lefts[i - 1];
        list->rights[i] = list->rights[i - 1];
    }
    if (depth == NZ_LANES)
        multiply_list(out, list, o, NZ_LANES);
    else if (depth == 2 * NZ_LANES)
        multiply_list(out, list, o, 2 * NZ_LANES);
    else if (depth == 4 * NZ_LANES)
        multiply_list(out, list, o, 4 * NZ_LANES);
    else
        multiply_list(out, list, o, depth);
}
