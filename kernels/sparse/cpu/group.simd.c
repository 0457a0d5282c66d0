/* A counting sort, which is what transposes a matrix. Each block of entries counts its keys, the
 * counts become that block's cursors, and it then moves its entries to where those point. */
#include "kernels/sparse/args.h"
#include "kernels/sparse/cpu/indices.h"

NZ_PATTERN_KERNELS(NZ_DECLARE_KERNEL)

enum { MAX_PARTS = 64, PART_CURSORS = 1 << 13, CHUNK = 256, AHEAD = 32 };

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

NZ_INLINE void claim_places(uint32_t *restrict places, uint32_t *restrict cursors,
                            nz_index_array keys, int64_t count)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        places[i] = cursors[nz_index_at(keys, i)]++;
}

/* Fetching ahead overlaps the misses, which stores alone would wait for one by one. */
NZ_INLINE void move_items(char *restrict out, const char *in, const uint32_t *places, int64_t count,
                          int64_t size)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        __builtin_prefetch(out + places[i + AHEAD] * size, 1);
        memcpy(out + places[i] * size, in + i * size, size);
    }
}

static void move_cargo(const nz_cargo *cargo, nz_row_cursor *rows, const uint32_t *places,
                       nz_range entries)
{
    int64_t count = entries.end - entries.begin, room[CHUNK];
    nz_index_array items = {room, cargo->out.wide};
    if (cargo->in)
        items = nz_index_from((nz_index_array){(void *)cargo->in, items.wide}, entries.begin);
    else if (cargo->row_offsets)
        nz_fill_rows(items, rows, entries);
    else
        for (int64_t i = 0; i < count; i++)
            nz_index_set(items, i, entries.begin + i);
    if (items.wide)
        move_items(cargo->out.data, items.data, places, count, 8);
    else
        move_items(cargo->out.data, items.data, places, count, 4);
}

static void move_block(const nz_group_entries_args *a, int64_t block)
{
    nz_range range = nz_part_of(a->count, a->blocks, block);
    uint32_t places[CHUNK + AHEAD] = {0};
    nz_row_cursor rows = {0};
    for (int i = 0; i < a->cargo_count && range.begin < range.end; i++)
        if (a->cargo[i].row_offsets)
            rows = nz_row_cursor_at(a->cargo[i].row_offsets,
                                    &(nz_coords){1, a->count, {a->cargo[i].rows}}, 0, range.begin);
    for (int64_t first = range.begin; first < range.end; first += CHUNK) {
        nz_range entries = {first, nz_min(first + CHUNK, range.end)};
        claim_places(places, a->cursors + block * a->groups, nz_index_from(a->keys, first),
                     entries.end - first);
        for (int i = 0; i < a->cargo_count; i++)
            move_cargo(&a->cargo[i], &rows, places, entries);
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
