/* Kernels that move items without looking at them. */
#include "kernels/cpu/entries.h"
#include "kernels/dense/args.h"

#include <string.h>

NZ_ARRAY_KERNELS(NZ_DECLARE_KERNEL)

/* The side of the squares in which a transpose moves, so that it uses whole cache lines. */
enum { BLOCK = 32 };

enum { FILL_BYTES = 8192 };

/* Copies what it has written already, which is in L1, in ever longer pieces. */
static void fill_range(const void *args, nz_range range)
{
    static const char zeros[sizeof(double _Complex)];
    const nz_fill_args *a = args;
    const void *item = a->source ? a->source : &a->item;
    char *out = (char *)a->out + range.begin * a->item_size;
    int64_t size = (range.end - range.begin) * a->item_size;
    if (memcmp(item, zeros, a->item_size) == 0) {
        memset(out, 0, size);
        return;
    }
    memcpy(out, item, a->item_size);
    for (int64_t done = a->item_size, piece; done < size; done += piece) {
        piece = nz_min(nz_min(done, FILL_BYTES), size - done);
        memcpy(out + done, out, piece);
    }
}

void nz_cpu_fill(const nz_stream *stream, const void *args)
{
    const nz_fill_args *a = args;
    nz_parallel_for(stream, a->count, nz_grain_of_bytes(a->item_size), fill_range, a);
}

NZ_INLINE void copy_line(char *out, int64_t out_stride, const char *in, int64_t in_stride,
                         int64_t count, int64_t size)
{
    if (out_stride == 1 && in_stride == 1) {
        memcpy(out, in, count * size);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        memcpy(out + i * out_stride * size, in + i * in_stride * size, size);
}

/* The range counts items, so that one long line is shared between threads too. */
static void copy_lines(const void *args, nz_range range)
{
    const nz_copy_args *a = args;
    int last = a->walk.rank - 1;
    for (int64_t step = range.begin, at[2]; step < range.end;) {
        int64_t count = nz_min(a->walk.shape[last] - step % a->walk.shape[last], range.end - step);
        nz_walk_offsets(&a->walk, step, at);
        NZ_WITH_ITEM_SIZE(a->item_size, copy_line, (char *)a->out + at[0] * a->item_size,
                          a->walk.strides[0][last], (const char *)a->in + at[1] * a->item_size,
                          a->walk.strides[1][last], count);
        step += count;
    }
}

/* A copy whose input is contiguous along `across`, and its output along the last axis. */
typedef struct transposition {
    const nz_copy_args *copy;
    nz_walk blocks; /* the walk from one square to the next */
    int across;
} transposition;

static void transpose_blocks(const void *args, nz_range range)
{
    const transposition *t = args;
    const nz_walk *walk = &t->copy->walk;
    int last = walk->rank - 1, across = t->across, size = t->copy->item_size;
    int64_t blocks_after = nz_product(last - across, t->blocks.shape + across + 1);
    for (int64_t block = range.begin, at[2]; block < range.end; block++) {
        int64_t first_line = block / blocks_after % t->blocks.shape[across] * BLOCK;
        int64_t lines = nz_min(BLOCK, walk->shape[across] - first_line);
        int64_t count = nz_min(BLOCK, walk->shape[last] - block % t->blocks.shape[last] * BLOCK);
        nz_walk_offsets(&t->blocks, block, at);
        char *out = (char *)t->copy->out + at[0] * size;
        const char *in = (const char *)t->copy->in + at[1] * size;
        for (int64_t line = 0; line < lines; line++)
            NZ_WITH_ITEM_SIZE(size, copy_line, out + line * walk->strides[0][across] * size,
                              walk->strides[0][last], in + line * size, walk->strides[1][last],
                              count);
    }
}

static void cut_into_blocks(nz_walk *walk, int axis)
{
    walk->shape[axis] = nz_divide_up(walk->shape[axis], BLOCK);
    walk->strides[0][axis] *= BLOCK;
    walk->strides[1][axis] *= BLOCK;
}

void nz_cpu_copy(const nz_stream *stream, const void *args)
{
    const nz_copy_args *a = args;
    int last = a->walk.rank - 1, across = last;
    while (across >= 0 && a->walk.strides[1][across] != 1)
        across--;
    if (across < 0 || across == last) {
        nz_parallel_for(stream, nz_product(a->walk.rank, a->walk.shape),
                        nz_grain_of_bytes(a->item_size), copy_lines, a);
        return;
    }
    transposition t = {a, a->walk, across};
    cut_into_blocks(&t.blocks, across);
    cut_into_blocks(&t.blocks, last);
    nz_parallel_for(stream, nz_product(t.blocks.rank, t.blocks.shape),
                    nz_grain_of_bytes((int64_t)BLOCK * BLOCK * a->item_size), transpose_blocks, &t);
}

NZ_INLINE void gather_sized(const nz_gather_rows_args *a, nz_range range, int64_t size)
{
    char *out = a->out;
    const char *in = a->in;
    const int64_t *order = a->order;
    for (int64_t i = range.begin; i < range.end; i++)
        memcpy(out + i * size, in + order[i] * size, size);
}

static void gather_range(const void *args, nz_range range)
{
    const nz_gather_rows_args *a = args;
    NZ_WITH_ITEM_SIZE(a->row_bytes, gather_sized, a, range);
}

void nz_cpu_gather_rows(const nz_stream *stream, const void *args)
{
    const nz_gather_rows_args *a = args;
    nz_parallel_for(stream, a->count, nz_grain_of_bytes(nz_plus(a->row_bytes, 8)), gather_range, a);
}
