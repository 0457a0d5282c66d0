/* A counting sort, which is what transposes a matrix. Each block of entries counts its keys, the
 * counts become that block's cursors, and it then moves its entries to where those point. */
#include "kernels/sparse/args.h"
#include "kernels/sparse/cpu/indices.h"

NZ_PATTERN_KERNELS(NZ_DECLARE_KERNEL)

enum { MAX_PARTS = 64, PART_CURSORS = 1 << 13, CHUNK = 256 };

/* A block of so many entries writes more than the cache holds, and looks ahead if they scatter. */
enum { LARGE_BLOCK = 1 << 17, AHEAD = 24 };

typedef struct grouping {
    const nz_group_entries_args *args;
    int64_t parts;   /* of the groups */
    int64_t *before; /* the entries in earlier parts */
} grouping;

static void count_keys(const void *args, nz_range blocks)
{
    const nz_group_entries_args *a = args;
    nz_index_array keys = a->keys;
    for (int64_t block = blocks.begin; block < blocks.end; block++) {
        uint32_t *counts = memset(a->cursors + block * a->groups, 0, a->groups * sizeof *counts);
        nz_range entries = nz_part_of(a->count, a->blocks, block);
#pragma GCC unroll 4
        for (int64_t i = entries.begin; i < entries.end; i++)
            counts[nz_index_at(keys, i)]++;
    }
}

static void total_parts(const void *args, nz_range parts)
{
    const grouping *g = args;
    const nz_group_entries_args *a = g->args;
    for (int64_t part = parts.begin; part < parts.end; part++) {
        nz_range groups = nz_part_of(a->groups, g->parts, part);
        uint32_t total = 0;
        for (int64_t block = 0; block < a->blocks; block++)
            for (int64_t key = groups.begin; key < groups.end; key++)
                total += a->cursors[block * a->groups + key];
        g->before[part + 1] = total;
    }
}

/* Takes a chunk of groups at a time, so that only one running sum is serial. */
static void set_cursors(const void *args, nz_range parts)
{
    const grouping *g = args;
    const nz_group_entries_args *a = g->args;
    int64_t end = nz_part_of(a->groups, g->parts, parts.end - 1).end;
    uint32_t total = g->before[parts.begin];
    for (int64_t first = nz_part_of(a->groups, g->parts, parts.begin).begin; first < end;
         first += CHUNK) {
        int64_t count = nz_min(CHUNK, end - first), *offsets = a->offsets + first + 1;
        uint32_t ends[CHUNK] = {0};
        for (int64_t block = 0; block < a->blocks; block++)
            for (int64_t i = 0; i < count; i++)
                ends[i] += a->cursors[block * a->groups + first + i];
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++)
            ends[i] = total += ends[i];
        for (int64_t i = 0; i < count; i++)
            offsets[i] = ends[i];
        for (int64_t block = a->blocks - 1; block >= 0; block--) {
            uint32_t *cursors = a->cursors + block * a->groups + first;
            for (int64_t i = 0; i < count; i++)
                cursors[i] = ends[i] -= cursors[i];
        }
    }
}

/* A chunk of entries, with keys of 32 bits. */
typedef struct chunk {
    const uint32_t *keys;
    const char *indices, *items;
    int64_t count;
} chunk;

NZ_INLINE void move_sized(const nz_group_entries_args *a, uint32_t *restrict cursors, chunk c,
                          bool looks_ahead, int64_t index_size, int64_t item_size)
{
    char *restrict indices = a->indices.out.data, *restrict items = a->items.out.data;
#pragma GCC unroll 2
    for (int64_t i = 0; i < c.count; i++) {
        if (looks_ahead) {
            uint32_t later = cursors[c.keys[i + AHEAD]];
            __builtin_prefetch(indices + later * index_size, 1);
            __builtin_prefetch(items + later * item_size, 1);
        }
        uint32_t place = cursors[c.keys[i]]++;
        memcpy(indices + place * index_size, c.indices + i * index_size, index_size);
        memcpy(items + place * item_size, c.items + i * item_size, item_size);
    }
}

NZ_INLINE void move_chunk(const nz_group_entries_args *a, uint32_t *cursors, chunk c, bool looks_ahead)
{
    if (a->indices.out.wide && a->items.out.wide)
        move_sized(a, cursors, c, looks_ahead, 8, 8);
    else if (a->indices.out.wide)
        move_sized(a, cursors, c, looks_ahead, 8, 4);
    else if (a->items.out.wide)
        move_sized(a, cursors, c, looks_ahead, 4, 8);
    else
        move_sized(a, cursors, c, looks_ahead, 4, 4);
}

/* Whether neighbouring entries go far apart, as in a graph and unlike in a mesh. It counts the
 * different stretches of keys in a sample from the middle. */
static bool scatters(nz_index_array keys, nz_range entries)
{
    enum { SAMPLE = 1024, STRETCH = 16 };
    bool seen[2 * SAMPLE] = {false};
    int64_t different = 0, middle = entries.begin + (entries.end - entries.begin) / 2;
    for (int64_t i = middle; i < middle + SAMPLE; i++) {
        bool *mark = &seen[nz_index_at(keys, i) / STRETCH % NZ_COUNT_OF(seen)];
        different += !*mark;
        *mark = true;
    }
    return different > SAMPLE / 8;
}

static const char *cargo_from(nz_cargo cargo, int64_t first, const void *otherwise)
{
    return cargo.in ? (const char *)cargo.in + first * (cargo.out.wide ? 8 : 4) : otherwise;
}

static void move_block(const nz_group_entries_args *a, int64_t block)
{
    nz_range range = nz_part_of(a->count, a->blocks, block);
    uint32_t *cursors = a->cursors + block * a->groups, keys[CHUNK + AHEAD] = {0};
    int64_t rows[CHUNK], numbers[CHUNK];
    bool looks_ahead = range.end - range.begin >= LARGE_BLOCK && scatters(a->keys, range);
    nz_row_cursor row = {0};
    if (!a->indices.in && range.begin < range.end)
        row = nz_row_cursor_at(a->row_offsets, &(nz_coords){1, 0, {a->rows}}, 0, range.begin);
    for (int64_t first = range.begin; first < range.end; first += CHUNK) {
        nz_index_array from = nz_index_from(a->keys, first);
        chunk c = {from.wide ? keys : from.data, cargo_from(a->indices, first, rows),
                   cargo_from(a->items, first, numbers), nz_min(CHUNK, range.end - first)};
        int64_t readable = nz_min(CHUNK + AHEAD, range.end - first);
        for (int64_t i = 0; from.wide && i < readable; i++)
            keys[i] = nz_index_at(from, i);
        if (!a->indices.in)
            nz_fill_rows((nz_index_array){rows, a->indices.out.wide}, &row,
                         (nz_range){first, first + c.count});
        for (int64_t i = 0; !a->items.in && i < c.count; i++)
            numbers[i] = first + i;
        if (looks_ahead && readable == CHUNK + AHEAD)
            move_chunk(a, cursors, c, true);
        else
            move_chunk(a, cursors, c, false);
    }
}

static void move_blocks(const void *args, nz_range blocks)
{
    for (int64_t block = blocks.begin; block < blocks.end; block++)
        move_block(args, block);
}

void NZ_FOR_ISA(group_entries)(const nz_stream *stream, const void *args)
{
    const nz_group_entries_args *a = args;
    int64_t before[MAX_PARTS + 1] = {0};
    int64_t parts = a->blocks > 1 ? nz_min(a->groups * a->blocks / PART_CURSORS + 1, MAX_PARTS) : 1;
    grouping g = {a, parts, before};
    nz_parallel_for(stream, a->blocks, 1, count_keys, a);
    nz_parallel_for(stream, parts > 1 ? parts : 0, 1, total_parts, &g);
    for (int64_t part = 0; part < parts; part++)
        before[part + 1] += before[part];
    a->offsets[0] = 0;
    nz_parallel_for(stream, parts, 1, set_cursors, &g);
    nz_parallel_for(stream, a->blocks, 1, move_blocks, a);
}
