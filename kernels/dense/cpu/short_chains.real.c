/* The commonest chains as plain loops: one or two of add, subtract and multiply, and then perhaps
 * relu or square. On arrays in the cache they are a sixth faster than the interpreter. */
#include "kernels/dense/cpu/chain.h"

#include "kernels/cpu/lanes.h"

#define NZ_ON_VECTORS
#include "kernels/scalar.h"

NZ_INLINE nz_vector combine(int function, nz_vector x, const nz_real *y, int lanes)
{
    if (function == NZ_FN_COPY)
        return x;
    nz_vector other = nz_load_up_to(y, lanes);
    return function == NZ_FN_ADD ? x + other : function == NZ_FN_SUBTRACT ? x - other : x * other;
}

NZ_INLINE void step(const nz_line_args *a, int64_t i, int lanes, int first, int second, int last)
{
    const nz_real *x = a->in[0], *y = a->in[1], *z = a->in[2];
    nz_vector v = combine(first, nz_load_up_to(x + i, lanes), y + i, lanes);
    v = combine(second, v, z + i, lanes);
    v = last == NZ_FN_RELU ? nz_scalar_relu(v) : last == NZ_FN_SQUARE ? nz_scalar_square(v) : v;
    nz_store_up_to((nz_real *)a->out + i, v, lanes);
}

/* The three functions are constants. */
NZ_INLINE void loop(nz_line_args a, int first, int second, int last)
{
    int64_t i = 0;
    for (; i + NZ_LANES <= a.count; i += NZ_LANES)
        step(&a, i, NZ_LANES, first, second, last);
    if (i < a.count)
        step(&a, i, (int)(a.count & (NZ_LANES - 1)), first, second, last);
}

NZ_INLINE void with_last(const nz_line_args *a, int first, int second, int last)
{
    if (last == NZ_FN_RELU)
        loop(*a, first, second, NZ_FN_RELU);
    else if (last == NZ_FN_SQUARE)
        loop(*a, first, second, NZ_FN_SQUARE);
    else
        loop(*a, first, second, NZ_FN_COPY);
}

NZ_INLINE void with_second(const nz_line_args *a, int first, int second, int last)
{
    if (second == NZ_FN_ADD)
        with_last(a, first, NZ_FN_ADD, last);
    else if (second == NZ_FN_SUBTRACT)
        with_last(a, first, NZ_FN_SUBTRACT, last);
    else if (second == NZ_FN_MULTIPLY)
        with_last(a, first, NZ_FN_MULTIPLY, last);
    else
        with_last(a, first, NZ_FN_COPY, last);
}

void NZ_FOR_TYPE(short_chain)(const nz_line_args *a, nz_short_chain chain)
{
    if (chain.first == NZ_FN_ADD)
        with_second(a, NZ_FN_ADD, chain.second, chain.last);
    else if (chain.first == NZ_FN_SUBTRACT)
        with_second(a, NZ_FN_SUBTRACT, chain.second, chain.last);
    else
        with_second(a, NZ_FN_MULTIPLY, chain.second, chain.last);
}
