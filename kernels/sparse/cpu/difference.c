/* Compares two arrays, and stops soon after the first difference. */
#include "kernels/cpu/entries.h"
#include "kernels/sparse/merge.h"

#include <string.h>

nz_cpu_kernel nz_cpu_find_difference;

/* Patterns that differ mostly do so within this many bytes, which are compared before any thread is
 * woken. */
enum { OPENING = 1024 };

typedef struct comparison {
    const nz_find_difference_args *args;
    atomic_bool *found;
} comparison;

static void compare_range(const void *args, nz_range bytes)
{
    const comparison *c = args;
    if (!atomic_load_explicit(c->found, memory_order_relaxed) &&
        memcmp((const char *)c->args->left + bytes.begin,
               (const char *)c->args->right + bytes.begin, bytes.end - bytes.begin) != 0)
        atomic_store_explicit(c->found, true, memory_order_relaxed);
}

void nz_cpu_find_difference(const nz_stream *stream, const void *args)
{
    const nz_find_difference_args *a = args;
    atomic_bool found = memcmp(a->left, a->right, nz_min(a->bytes, OPENING)) != 0;
    if (!found)
        nz_parallel_for(stream, a->bytes, nz_grain_of_bytes(1), compare_range,
                        &(comparison){a, &found});
    *a->found = found;
}
