/* Fetches a fused loop's large inputs ahead of it. Every step of the loop fetches a share that
 * follows its own cost, so memory stays busy through the steps that read none. */
#ifndef NZ_KERNELS_DENSE_CPU_FETCH_H
#define NZ_KERNELS_DENSE_CPU_FETCH_H

#include "core/device.h"
#include "kernels/cpu/entries.h"

/* The shares of all the steps that an element passes through add up to the whole. */
enum { NZ_MAX_FETCHED = 6, NZ_WHOLE_SHARE = 256 };

typedef struct nz_fetched {
    const char *arrays[NZ_MAX_FETCHED];
    int sizes[NZ_MAX_FETCHED], count;
    int64_t line_items, items; /* of the widest array in a cache line, and of each array */
} nz_fetched;

typedef struct nz_fetcher {
    const nz_fetched *of;
    int64_t next, owed; /* an element, and the shares that are not yet a line of them */
} nz_fetcher;

NZ_INLINE void nz_fetch_lines(const nz_fetched *of, nz_range items, int arrays)
{
    for (int64_t item = items.begin; item < items.end; item += of->line_items)
#pragma GCC unroll 3
        for (int i = 0; i < arrays; i++)
            __builtin_prefetch(of->arrays[i] + item * of->sizes[i]);
}

/* A line of each array in turn is a third faster than many lines of each. */
NZ_INLINE void nz_fetch(nz_fetcher *f, int64_t shares)
{
    const nz_fetched *of = f->of;
    int64_t count = (f->owed + shares) / NZ_WHOLE_SHARE & -of->line_items;
    nz_range items = {f->next, nz_min(f->next + count, of->items)};
    f->owed += shares - count * NZ_WHOLE_SHARE;
    f->next += count;
    if (of->count == 1)
        nz_fetch_lines(of, items, 1);
    else if (of->count == 2)
        nz_fetch_lines(of, items, 2);
    else if (of->count == 3)
        nz_fetch_lines(of, items, 3);
    else
        nz_fetch_lines(of, items, of->count);
}

#endif
