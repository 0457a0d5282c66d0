/* Each pair of rows is multiplied into one vector, and one tree of shuffles then sums NZ_LANES such
 * vectors at once. No branch depends on the data, so many rows are on their way from memory. */
#include "kernels/sparse/cpu/dots.h"

#include "kernels/cpu/lanes.h"

/* The pairs that advance together, so that a sum does not wait on its last term. */
enum { GROUP = NZ_LANES < 4 ? NZ_LANES : 4, GROUPS = NZ_LANES / GROUP };

typedef struct operands {
    const nz_real *left, *right;
    int64_t depth;
} operands;

/* Joins `count` vectors whose lanes are already summed in groups of `size`. */
NZ_INLINE nz_vector join_all(nz_vector *sums, int count, int size)
{
#pragma GCC unroll 2
    for (int step = 1; step < count; step *= 2)
#pragma GCC unroll 2
        for (int i = 0; i < count; i += 2 * step)
            sums[i] = nz_join_sums(sums[i], sums[i + step], size * step);
    return sums[0];
}

NZ_INLINE nz_vector multiply_group(operands o, const int64_t *lefts, const int64_t *rights,
                                   bool one_left)
{
    const nz_real *left[GROUP], *right[GROUP];
    nz_vector sums[GROUP] = {0};
    int64_t whole = o.depth & -NZ_LANES;
    int rest = (int)(o.depth - whole);
#pragma GCC unroll 4
    for (int i = 0; i < GROUP; i++) {
        left[i] = o.left + lefts[one_left ? 0 : i] * o.depth;
        right[i] = o.right + rights[i] * o.depth;
    }
    for (int64_t k = 0; k < whole; k += NZ_LANES)
#pragma GCC unroll 4
        for (int i = 0; i < GROUP; i++)
            sums[i] = nz_fma(nz_load(left[i] + k), nz_load(right[i] + k), sums[i]);
#pragma GCC unroll 4
    for (int i = 0; i < GROUP; i++)
        if (rest > 0)
            sums[i] = nz_fma(nz_load_first(left[i] + whole, rest),
                             nz_load_first(right[i] + whole, rest), sums[i]);
    return join_all(sums, GROUP, 1);
}

NZ_INLINE void multiply_list(nz_real *out, const nz_dot_list *list, operands o, int64_t depth)
{
    o.depth = depth;
    for (int64_t at = 0, count = list->count; at < count; at += NZ_LANES) {
        nz_vector sums[GROUPS];
        for (int64_t g = 0; g < GROUPS; g++)
            sums[g] = multiply_group(o, list->lefts + at + g * GROUP, list->rights + at + g * GROUP,
                                     false);
        nz_store_up_to(out + at, join_all(sums, GROUPS, GROUP), (int)nz_min(count - at, NZ_LANES));
    }
}

void NZ_FOR_TYPE(dot_rows)(nz_real *out, nz_dot_list *list, const nz_real *left,
                           const nz_real *right, int64_t depth)
{
    operands o = {left, right};
    for (int64_t i = list->count; i % NZ_LANES != 0; i++) {
        list->lefts[i] = list->lefts[0];
        list->rights[i] = list->rights[0];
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
