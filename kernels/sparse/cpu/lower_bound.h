/* Binary search in an index array. */
#ifndef NZ_KERNELS_SPARSE_CPU_LOWER_BOUND_H
#define NZ_KERNELS_SPARSE_CPU_LOWER_BOUND_H

#include "sparse/coords.h"

/* The first place in [begin, end) of sorted keys whose key is at least `wanted`, or end. */
static inline int64_t nz_lower_bound(nz_index_array keys, int64_t begin, int64_t end,
                                     int64_t wanted)
{
    int64_t count = end - begin;
    for (; count > 1; count -= count / 2)
        begin += nz_index_at(keys, begin + count / 2 - 1) < wanted ? count / 2 : 0;
    return begin + (count == 1 && nz_index_at(keys, begin) < wanted);
}

#endif
