/* nz_turn, for kernels that have no type of their own. It only moves bits. */
#include "kernels/sparse/cpu/turn.h"

#include "kernels/dense/cpu/machine.h"

void NZ_FOR_TYPE(turn)(void *to, const void *from, int64_t from_stride, int64_t lines,
                       int64_t length)
{
    nz_turn(to, lines, from, from_stride, lines, length);
}
