/* Turns marks into positions: each block is counted, and then writes its own stretch. */
#include "kernels/cpu/entries.h"
#include "kernels/dense/args.h"

NZ_ARRAY_KERNELS(NZ_DECLARE_KERNEL)

enum { MAX_BLOCKS = 64, BLOCK_MARKS = 1 << 15, BYTE_MARKS = 240 };

typedef struct selection {
    const nz_select_marked_args *args;
    int64_t blocks;
    int64_t *before; /* the marks in earlier blocks */
} selection;

static void count_blocks(const void *args, nz_range blocks)
{
    const selection *s = args;
    for (int64_t block = blocks.begin; block < blocks.end; block++) {
        nz_range part = nz_part_of(s->args->count, s->blocks, block);
        int64_t count = 0;
        /* A short stretch is counted in a byte, so that a vector takes as many marks as it can. */
        for (int64_t first = part.begin; first < part.end; first += BYTE_MARKS) {
            uint8_t some = 0;
            for (int64_t i = first, end = nz_min(first + BYTE_MARKS, part.end); i < end; i++)
                some += s->args->marks[i];
            count += some;
        }
        s->before[block + 1] = count;
    }
}

static void write_blocks(const void *args, nz_range blocks)
{
    const selection *s = args;
    const uint8_t *marks = s->args->marks;
    int64_t *positions = s->args->positions;
    int64_t i = nz_part_of(s->args->count, s->blocks, blocks.begin).begin;
    for (int64_t at = s->before[blocks.begin], end = s->before[blocks.end]; at < end; i++) {
        positions[at] = i;
        at += marks[i];
    }
}

void nz_cpu_select_marked(const nz_stream *stream, const void *args)
{
    const nz_select_marked_args *a = args;
    int64_t before[MAX_BLOCKS + 1] = {0};
    selection s = {a, nz_min(a->count / BLOCK_MARKS + 1, MAX_BLOCKS), before};
    nz_parallel_for(stream, s.blocks, 1, count_blocks, &s);
    for (int64_t block = 0; block < s.blocks; block++)
        before[block + 1] += before[block];
    if (a->selected)
        *a->selected = before[s.blocks];
    if (a->positions) {
        nz_parallel_for(stream, s.blocks, 1, write_blocks, &s);
        a->positions[before[s.blocks]] = a->count;
    }
}
