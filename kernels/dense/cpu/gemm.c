/* Dense products, as single-threaded OpenBLAS calls on tiles of the output. The tiles depend on
 * the sizes alone, so the context sets the thread count and the bits do not change with it. */
#include "kernels/cpu/entries.h"
#include "kernels/sparse/product.h"

#include <cblas.h>
#include <omp.h>

NZ_PRODUCT_KERNELS(NZ_DECLARE_KERNEL)

enum { LARGEST_TILE = 1024, SMALLEST_TILE = 128, WANTED_TILES = 8, GRAIN_FLOPS = 1 << 18 };

typedef struct tiling {
    const nz_gemm_args *args;
    int64_t side, down, across;
} tiling;

static void multiply_tile(const nz_gemm_args *a, int64_t batch, nz_range rows, nz_range columns)
{
    int m = (int)(rows.end - rows.begin), n = (int)(columns.end - columns.begin);
    int k = (int)a->inner, width = (int)a->columns;
    int64_t left = batch * a->left_step + rows.begin * k;
    int64_t right = batch * a->right_step + columns.begin;
    int64_t out = (batch * a->rows + rows.begin) * width + columns.begin;
    if (a->dtype == NZ_FLOAT32)
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1,
                    (const float *)a->left + left, k, (const float *)a->right + right, width, 0,
                    (float *)a->out + out, width);
    else
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1,
                    (const double *)a->left + left, k, (const double *)a->right + right, width, 0,
                    (double *)a->out + out, width);
}

static void multiply_tiles(const void *args, nz_range tiles)
{
    const tiling *t = args;
    /* OpenBLAS takes its thread count from this setting, which belongs to the calling thread. */
    int threads = omp_get_max_threads();
    omp_set_num_threads(1);
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++)
        multiply_tile(t->args, tile / t->across / t->down,
                      nz_part_of(t->args->rows, t->down, tile / t->across % t->down),
                      nz_part_of(t->args->columns, t->across, tile % t->across));
    omp_set_num_threads(threads);
}

static tiling tiling_of(const nz_gemm_args *a, int64_t side)
{
    return (tiling){a, side, nz_divide_up(a->rows, side), nz_divide_up(a->columns, side)};
}

void nz_cpu_gemm(const nz_stream *stream, const void *args)
{
    const nz_gemm_args *a = args;
    tiling t = tiling_of(a, LARGEST_TILE);
    while (t.side > SMALLEST_TILE && a->batches * t.down * t.across < WANTED_TILES)
        t = tiling_of(a, t.side / 2);
    int64_t flops = 2 * nz_min(a->rows, t.side) * nz_min(a->columns, t.side) * a->inner;
    nz_parallel_for(stream, a->batches * t.down * t.across, nz_divide_up(GRAIN_FLOPS, flops),
                    multiply_tiles, &t);
}
