/* Transposes the tiles of a product's dense operand or result. */
#ifndef NZ_KERNELS_SPARSE_CPU_TURN_H
#define NZ_KERNELS_SPARSE_CPU_TURN_H

#include "kernels/cpu/lanes.h"

NZ_INLINE void nz_turn_sized(nz_real *to, int64_t to_stride, const nz_real *from,
                             int64_t from_stride, int lines, int length)
{
    nz_vector v[NZ_LANES];
#pragma GCC unroll 16
    for (int i = 0; i < NZ_LANES; i++)
        v[i] = i < lines ? nz_load_up_to(from + i * from_stride, length) : nz_splat(0);
    nz_transpose_square(v);
#pragma GCC unroll 16
    for (int i = 0; i < NZ_LANES; i++)
        if (i < length)
            nz_store_up_to(to + i * to_stride, v[i], lines);
}

/* Inside a loop the compiler would keep a pointer for each line, and spill them all. */
__attribute__((noinline)) static void nz_turn_square(nz_real *to, int64_t to_stride,
                                                     const nz_real *from, int64_t from_stride,
                                                     int lines, int length)
{
    if (lines == NZ_LANES && length == NZ_LANES)
        nz_turn_sized(to, to_stride, from, from_stride, NZ_LANES, NZ_LANES);
    else if (lines == NZ_LANES)
        nz_turn_sized(to, to_stride, from, from_stride, NZ_LANES, length);
    else
        nz_turn_sized(to, to_stride, from, from_stride, lines, length);
}

/* Transposes [lines, length]. */
static inline void nz_turn(nz_real *to, int64_t to_stride, const nz_real *from, int64_t from_stride,
                           int64_t lines, int64_t length)
{
    for (int64_t at = 0; at < length; at += NZ_LANES)
        for (int64_t line = 0; line < lines; line += NZ_LANES)
            nz_turn_square(to + at * to_stride + line, to_stride, from + line * from_stride + at,
                           from_stride, (int)nz_min(lines - line, NZ_LANES),
                           (int)nz_min(length - at, NZ_LANES));
}

#endif
