/* Binary search. */
#ifndef NZ_KERNELS_SPARSE_CPU_SEARCH_H
#define NZ_KERNELS_SPARSE_CPU_SEARCH_H

#include <stdint.h>

/* How many of the sorted keys are below `bound`. */
static inline int64_t nz_keys_below(const int64_t *keys, int64_t count, int64_t bound)
{
    int64_t first = 0;
    while (count > 1) {
        int64_t half = count / 2;
        first += keys[first + half - 1] < bound ? half : 0;
        count -= half;
    }
    return first + (count == 1 && keys[first] < bound);
}

#endif
