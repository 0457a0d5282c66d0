/* Elementwise arithmetic. The loops are plain, and the compiler vectorises them for each ISA. */
#include "kernels/cpu/epilogue.h"
#include "kernels/dense/map.h"

#include <math.h>

NZ_MAP_KERNELS(NZ_DECLARE_KERNEL)

/* Operands are row-major, so along the last axis each one either steps by 1 or is broadcast. */
NZ_INLINE void add_line(nz_real *restrict out, const nz_real *left, bool left_steps,
                        const nz_real *right, bool right_steps, int64_t count)
{
    if (left_steps && right_steps) {
        for (int64_t i = 0; i < count; i++)
            out[i] = left[i] + right[i];
        return;
    }
    const nz_real *stepping = left_steps ? left : right;
    nz_real fixed = left_steps ? *right : *left;
    for (int64_t i = 0; i < count; i++)
        out[i] = stepping[i] + fixed;
}

static void add_range(const void *args, nz_range range)
{
    const nz_add_args *a = args;
    int last = a->walk.rank - 1;
    for (int64_t step = range.begin, at[2]; step < range.end;) {
        int64_t count = nz_min(a->walk.shape[last] - step % a->walk.shape[last], range.end - step);
        nz_walk_offsets(&a->walk, step, at);
        add_line((nz_real *)a->out + step, (const nz_real *)a->left + at[0],
                 a->walk.strides[0][last] != 0, (const nz_real *)a->right + at[1],
                 a->walk.strides[1][last] != 0, count);
        step += count;
    }
}

void NZ_FOR_TYPE(add)(const nz_stream *stream, const void *args)
{
    const nz_add_args *a = args;
    nz_parallel_for(stream, nz_product(a->walk.rank, a->walk.shape),
                    nz_grain_of_bytes(sizeof(nz_real)), add_range, a);
}
