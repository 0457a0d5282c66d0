/* Max pooling over a neighbour map. A tile of output rows stays in cache while its pairs go by. */
#include "kernels/cpu/lanes.h"
#include "kernels/sparse/conv_args.h"

#include <math.h>

NZ_CONV_KERNELS(NZ_DECLARE_KERNEL)

NZ_INLINE void raise_to(nz_real *best, const nz_real *in, int lanes)
{
    nz_vector x = nz_load_up_to(in, lanes), greater = nz_larger(x, nz_load_up_to(best, lanes));
    nz_store_up_to(best, nz_blend(x != x, x, greater), lanes); /* NOLINT: it finds NaN */
}

static void pool_tiles(const void *args, nz_range tiles)
{
    const nz_max_pool_args a = *(const nz_max_pool_args *)args;
    int64_t taps = a.pairs.taps, whole = a.width - a.width % NZ_LANES;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++) {
        int64_t first = tile * NZ_CONV_TILE, sites = nz_min(NZ_CONV_TILE, a.pairs.sites - first);
        int64_t end = first * taps + a.pairs.starts[tile * (taps + 1) + taps];
        nz_real *out = (nz_real *)a.out + first * a.width;
        for (int64_t i = 0; i < sites * a.width; i++)
            out[i] = -INFINITY;
        for (int64_t pair = first * taps; pair < end; pair++) {
            const nz_real *in = (const nz_real *)a.in + a.pairs.inputs[pair] * a.width;
            nz_real *best = out + a.pairs.outputs[pair] * a.width;
            for (int64_t c = 0; c < whole; c += NZ_LANES)
                raise_to(best + c, in + c, NZ_LANES);
            if (whole < a.width)
                raise_to(best + whole, in + whole, (int)(a.width - whole));
        }
    }
}

void NZ_FOR_TYPE(max_pool)(const nz_stream *stream, const void *args)
{
    const nz_max_pool_args *a = args;
    nz_parallel_for(stream, nz_divide_up(a->pairs.sites, NZ_CONV_TILE), 1, pool_tiles, a);
}
