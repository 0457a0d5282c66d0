/* Sorts the columns of one row by a bitonic network, which takes no branch on the data.
 *
 * A merge first compares its halves in mirror order, so every comparison puts the lesser key first,
 * and those with keys past the end can be left out. Blocks of vectors are worked in registers. */
#include "kernels/cpu/compare_lanes.h"
#include "kernels/sparse/cpu/spgemm.h"

enum { BLOCK = 8 };

_Static_assert(NZ_SORT_PADDING % (BLOCK * NZ_INT_LANES) == 0, "the padding must hold a block");

NZ_INLINE void order(nz_keys *first, nz_keys *second)
{
    nz_keys least = nz_least_keys(*first, *second);
    *second = nz_greatest_keys(*first, *second);
    *first = least;
}

/* The second stays reversed. Each half of the merge is still bitonic, or becomes so once its
 * vectors have been put in order. */
NZ_INLINE void order_mirrored(nz_keys *first, nz_keys *second)
{
    *second = nz_reverse_keys(*second);
    order(first, second);
}

NZ_INLINE void finish_vectors(nz_keys *v, int count, int distance)
{
#pragma GCC unroll 3
    for (; distance > 0; distance /= 2)
#pragma GCC unroll 8
        for (int i = 0; i < count; i++)
            if (!(i & distance) && i + distance < count)
                order(&v[i], &v[i + distance]);
#pragma GCC unroll 8
    for (int i = 0; i < count; i++)
        v[i] = nz_sort_bitonic(v[i], NZ_INT_LANES);
}

/* Sorts `count` vectors. The keys from `length` on are replaced by greater ones. */
NZ_INLINE void sort_block(nz_keys *keys, int count, int length)
{
    nz_keys v[BLOCK];
#pragma GCC unroll 8
    for (int i = 0; i < count; i++) {
        nz_keys past = nz_keys_above(nz_counting_keys() + (i * NZ_INT_LANES + 1),
                                     (uint32_t)length + (nz_keys){0});
        v[i] = (keys[i] & ~past) | (INT32_MAX & past);
#pragma GCC unroll 4
        for (int half = 1; half < NZ_INT_LANES; half *= 2)
            v[i] = nz_sort_bitonic(nz_order_lanes(v[i], 2 * half - 1, half), half);
    }
#pragma GCC unroll 3
    for (int half = 1; half < count; half *= 2) {
#pragma GCC unroll 8
        for (int i = 0; i < count; i++)
            if (i & half)
                order_mirrored(&v[i ^ (2 * half - 1)], &v[i]);
        finish_vectors(v, count, half / 2);
    }
#pragma GCC unroll 8
    for (int i = 0; i < count; i++)
        keys[i] = v[i];
}

static void sort_whole_block(nz_keys *keys, int length)
{
    sort_block(keys, BLOCK, length);
}

static void finish_block(nz_keys *keys)
{
    nz_keys v[BLOCK];
#pragma GCC unroll 8
    for (int i = 0; i < BLOCK; i++)
        v[i] = keys[i];
    finish_vectors(v, BLOCK, BLOCK / 2);
#pragma GCC unroll 8
    for (int i = 0; i < BLOCK; i++)
        keys[i] = v[i];
}

static void merge_blocks(nz_keys *v, int64_t count, int64_t half)
{
    for (int64_t i = half; i < count; i += BLOCK)
        for (int64_t j = i; j < i + BLOCK; j++)
            order_mirrored(&v[2 * half - 1 - j], &v[j]);
    for (int64_t distance = half / 2; distance >= BLOCK; distance /= 2)
        for (int64_t i = 0; i + distance < count; i += BLOCK)
            for (int64_t j = i; j < i + BLOCK && !(i & distance); j++)
                order(&v[j], &v[j + distance]);
    for (int64_t i = 0; i < count; i += BLOCK)
        finish_block(v + i);
}

static void sort_blocks(nz_keys *v, int64_t length)
{
    enum { BLOCK_KEYS = BLOCK * NZ_INT_LANES };
    int64_t count = BLOCK * nz_divide_up(length, BLOCK_KEYS);
    for (int64_t i = 0; i < count; i += BLOCK)
        sort_whole_block(v + i, (int)nz_min(length - i * NZ_INT_LANES, BLOCK_KEYS));
    for (int64_t half = BLOCK; half < count; half *= 2)
        for (int64_t i = 0; i + half < count; i += 2 * half)
            merge_blocks(v + i, nz_min(count - i, 2 * half), half);
}

void NZ_FOR_ISA(sort_columns)(int32_t *list, int64_t count)
{
    nz_keys *v = (nz_keys *)list;
    int64_t vectors = nz_divide_up(count, NZ_INT_LANES);
    if (vectors == 1)
        sort_block(v, 1, (int)count);
    else if (vectors == 2)
        sort_block(v, 2, (int)count);
    else if (vectors <= 4)
        sort_block(v, 4, (int)count);
    else
        sort_blocks(v, count);
}
