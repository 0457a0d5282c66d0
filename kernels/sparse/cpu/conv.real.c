/* The arithmetic of a sparse convolution.
 *
 * One task sums a tile of output sites over a panel of channels. It goes tap by tap, so that one
 * tap's weights stay in L1, and multiplies blocks of gathered input rows in registers: no gathered
 * copy is made, and no work is spent on an absent neighbour. Each output is summed in tap order by
 * one thread, so its bits do not depend on the thread count. */
#include "kernels/cpu/epilogue.h"
#include "kernels/sparse/conv_args.h"

NZ_CONV_KERNELS(NZ_DECLARE_KERNEL)

enum {
    PANEL_VECTORS = NZ_VECTOR_REGISTERS / 8,
    PANEL = PANEL_VECTORS * NZ_LANES,
    MAX_BLOCK_ROWS = 8
};

/* Panel p holds channels from p * PANEL on, as [rows, whole vectors]. */
static nz_range panel_channels(int64_t width, int64_t panel)
{
    return (nz_range){panel * PANEL, nz_min((panel + 1) * PANEL, width)};
}

static int panel_vectors(nz_range channels)
{
    return (int)nz_divide_up(channels.end - channels.begin, NZ_LANES);
}

static void pack_rows(const void *args, nz_range rows)
{
    const nz_pack_weights_args *a = args;
    for (int64_t panel = 0; panel * PANEL < a->width; panel++) {
        nz_range channels = panel_channels(a->width, panel);
        int64_t padded = panel_vectors(channels) * NZ_LANES;
        nz_real *out = (nz_real *)a->out + channels.begin * a->rows;
        const nz_real *in = (const nz_real *)a->in + channels.begin;
        for (int64_t row = rows.begin; row < rows.end; row++)
            for (int64_t c = 0; c < padded; c++)
                out[row * padded + c] =
                    channels.begin + c < channels.end ? in[row * a->width + c] : 0;
    }
}

void NZ_FOR_TYPE(pack_weights)(const nz_stream *stream, const void *args)
{
    const nz_pack_weights_args *a = args;
    nz_parallel_for(stream, a->rows, nz_grain_of_bytes(a->width * (int64_t)sizeof(nz_real)),
                    pack_rows, a);
}

/* The pairs of one tap in one tile. */
typedef struct tap_work {
    nz_vector *sums;
    const nz_real *in;
    const nz_vector *weights;
    int64_t in_width;
    const int32_t *inputs;
    const uint16_t *outputs;
} tap_work;

NZ_INLINE void multiply_block(const tap_work *w, int64_t first, int rows, int vectors)
{
    const nz_real *in[MAX_BLOCK_ROWS];
    nz_vector block[MAX_BLOCK_ROWS][PANEL_VECTORS];
#pragma GCC unroll 8
    for (int r = 0; r < rows; r++) {
        in[r] = w->in + w->inputs[first + r] * w->in_width;
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            block[r][v] = w->sums[w->outputs[first + r] * vectors + v];
    }
    const nz_vector *weights = w->weights;
    int64_t c = 0;
    do {
#pragma GCC unroll 8
        for (int r = 0; r < rows; r++) {
            nz_vector x = nz_splat(in[r][c]);
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                block[r][v] = nz_fma(x, weights[v], block[r][v]);
        }
        weights += vectors;
    } while (++c < w->in_width);
#pragma GCC unroll 8
    for (int r = 0; r < rows; r++)
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            w->sums[w->outputs[first + r] * vectors + v] = block[r][v];
}

NZ_INLINE void multiply_pairs(const tap_work *w, nz_range pairs, int vectors)
{
    /* As many rows as leave a quarter of the registers for the weights and the input. */
    const int rows = vectors == PANEL_VECTORS ? 6 : MAX_BLOCK_ROWS;
    int64_t at = pairs.begin;
    for (; at + rows <= pairs.end; at += rows)
        multiply_block(w, at, rows, vectors);
    int64_t left = pairs.end - at;
    if (left & 4)
        multiply_block(w, at, 4, vectors);
    if (left & 2)
        multiply_block(w, at + (left & 4), 2, vectors);
    if (left & 1)
        multiply_block(w, pairs.end - 1, 1, vectors);
}

static void multiply_tap(const tap_work *w, nz_range pairs, int vectors)
{
    if (vectors == 1)
        multiply_pairs(w, pairs, 1);
#if NZ_VECTOR_REGISTERS == 32
    else if (vectors == 2)
        multiply_pairs(w, pairs, 2);
    else if (vectors == 3)
        multiply_pairs(w, pairs, 3);
#endif
    else
        multiply_pairs(w, pairs, PANEL_VECTORS);
}

static void convolve_tile(const nz_conv_args *a, int64_t tile, nz_range channels)
{
    nz_vector sums[NZ_CONV_TILE * PANEL_VECTORS];
    int vectors = panel_vectors(channels);
    int64_t taps = a->pairs.taps, first = tile * NZ_CONV_TILE;
    int64_t sites = nz_min(NZ_CONV_TILE, a->pairs.sites - first);
    const int32_t *starts = a->pairs.starts + tile * (taps + 1);
    const nz_real *panel = (const nz_real *)a->weights + channels.begin * taps * a->in_width;
    tap_work w = {sums,
                  a->in,
                  (const nz_vector *)panel,
                  a->in_width,
                  a->pairs.inputs + first * taps,
                  a->pairs.outputs + first * taps};
    memset(sums, 0, sites * vectors * sizeof *sums);
    for (int64_t tap = 0; tap < taps; tap++, w.weights += a->in_width * vectors)
        multiply_tap(&w, (nz_range){starts[tap], starts[tap + 1]}, vectors);
    for (int64_t site = 0; site < sites; site++)
        nz_finish_row(&a->epilogue, (const nz_real *)&sums[site * vectors], a->out,
                      nz_order_at(a->order, first + site), a->out_width, channels);
}

static void convolve_range(const void *args, nz_range tasks)
{
    const nz_conv_args *a = args;
    int64_t panels = nz_divide_up(a->out_width, PANEL);
    for (int64_t task = tasks.begin; task < tasks.end; task++)
        convolve_tile(a, task / panels, panel_channels(a->out_width, task % panels));
}

void NZ_FOR_TYPE(conv)(const nz_stream *stream, const void *args)
{
    const nz_conv_args *a = args;
    int64_t tiles = nz_divide_up(a->pairs.sites, NZ_CONV_TILE);
    nz_parallel_for(stream, tiles * nz_divide_up(a->out_width, PANEL), 1, convolve_range, a);
}
