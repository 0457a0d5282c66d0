/* The linear merge of two sorted patterns. It writes one byte for each entry of the union, and
 * indices and values then move by those.
 *
 * Blocks of rows, or of COO entries, are merged independently. A step takes a vector of keys from
 * each list, marks each key's side in its lowest bit, and puts both through a bitonic merge. Equal
 * keys are then neighbours, so no branch depends on how the lists interleave. */
#include "kernels/sparse/merge.h"
#include "kernels/cpu/keys.h"
#include "kernels/sparse/cpu/indices.h"

NZ_MERGE_KERNELS(NZ_DECLARE_KERNEL)

enum { BLOCK_ENTRIES = 1 << 13 };

/* The keys of one list that are still to be merged. Those up to `readable` may be loaded. */
typedef struct stretch {
    nz_index_array keys;
    int64_t at, end, readable;
} stretch;

NZ_INLINE uint8_t *merge_one_by_one(uint8_t *sides, stretch x, stretch y)
{
    while (x.at < x.end && y.at < y.end) {
        int64_t a = nz_index_at(x.keys, x.at), b = nz_index_at(y.keys, y.at);
        *sides++ = (a <= b) * NZ_IN_LEFT + (b <= a) * NZ_IN_RIGHT;
        x.at += a <= b;
        y.at += b <= a;
    }
    int64_t rest = x.end - x.at + y.end - y.at;
    memset(sides, x.at < x.end ? NZ_IN_LEFT : NZ_IN_RIGHT, rest);
    return sides + rest;
}

#ifdef NZ_KEY_LANES

enum { LANES = NZ_KEY_LANES };

/* The next keys, as 2 * (key - base) + side, and padded. */
NZ_INLINE nz_keys load_marked(stretch s, uint32_t base, uint32_t side)
{
    int64_t last[LANES];
    const char *from = nz_index_from(s.keys, s.at).data;
    if (__builtin_expect(s.at + LANES > s.readable, 0)) {
        memset(last, 0, sizeof last);
        from = memcpy(last, from, (s.end - s.at) * (s.keys.wide ? 8 : 4));
    }
    nz_keys keys = nz_load_keys(from);
    if (s.keys.wide)
        keys = nz_low_halves(keys, nz_load_keys(from + NZ_VECTOR_BYTES));
    keys -= base;
    return nz_pad_keys(keys + keys + side, (int)nz_min(s.end - s.at, LANES));
}

/* Writes the sides of the `taken` lanes of sorted keys. `pairs` holds, from bit 0, the lanes that
 * repeat the key before them, and is moved on to the next vector. */
NZ_INLINE uint8_t *write_sides(uint8_t *sides, nz_keys keys, nz_keys after, uint64_t taken,
                               unsigned *pairs)
{
    nz_keys change = keys ^ nz_next_keys(keys, after), one = 1 + (nz_keys){0};
    *pairs |= nz_keys_equal(change, one) << 1;
    unsigned kept = taken & ~*pairs & ((1U << LANES) - 1);
    *pairs >>= LANES;
    nz_keys side = ((keys & 1) + NZ_IN_LEFT) | ((nz_keys)(change == one) & NZ_IN_RIGHT);
    nz_store_byte_keys(sides, nz_compress(side, kept, 4));
    return sides + __builtin_popcount(kept);
}

NZ_INLINE uint8_t *merge_step(uint8_t *sides, nz_keys a, nz_keys b, int64_t count)
{
    b = nz_reverse_keys(b);
    nz_keys low = nz_sort_bitonic(nz_least_keys(a, b), NZ_KEY_LANES);
    nz_keys high = nz_sort_bitonic(nz_greatest_keys(a, b), NZ_KEY_LANES);
    uint64_t taken = (UINT64_C(1) << count) - 1;
    unsigned pairs = 0;
    sides = write_sides(sides, low, high, taken, &pairs);
    return write_sides(sides, high, ~(nz_keys){0}, taken >> LANES, &pairs);
}

/* The greatest key that can be merged now: after it, the list may have keys that are not loaded. */
NZ_INLINE uint32_t safe_up_to(stretch s, uint32_t base)
{
    return s.end - s.at > LANES ? (uint32_t)nz_index_at(s.keys, s.at + LANES - 1) - base
                                : INT32_MAX - 1;
}

/* Every key, less `base`, must be below INT32_MAX. */
NZ_INLINE uint8_t *merge_near_keys(uint8_t *sides, stretch x, stretch y, int64_t base)
{
    while (x.end - x.at > LANES || y.end - y.at > LANES) {
        nz_keys a = load_marked(x, base, 0), b = load_marked(y, base, 1);
        uint32_t last = nz_min(safe_up_to(x, base), safe_up_to(y, base));
        nz_keys limit = 2 * last + 1 + (nz_keys){0};
        int64_t from_x = __builtin_popcount(nz_keys_at_most(a, limit));
        int64_t from_y = __builtin_popcount(nz_keys_at_most(b, limit));
        sides = merge_step(sides, a, b, from_x + from_y);
        x.at += from_x;
        y.at += from_y;
    }
    int64_t rest = x.end - x.at + y.end - y.at;
    if (rest == 0)
        return sides;
    nz_keys a = load_marked(x, base, 0), b = load_marked(y, base, 1);
    if (rest > LANES)
        return merge_step(sides, a, b, rest);
    nz_keys all = nz_sort_bitonic(nz_least_keys(a, nz_reverse_keys(b)), NZ_KEY_LANES);
    return write_sides(sides, all, ~(nz_keys){0}, (1U << rest) - 1, &(unsigned){0});
}

#else

NZ_INLINE uint8_t *merge_near_keys(uint8_t *sides, stretch x, stretch y, int64_t base)
{
    (void)base;
    return merge_one_by_one(sides, x, y);
}

#endif

/* Where a block starts: in the rows, in each list, and in the union. */
typedef struct cut {
    int64_t row, left, right, merged;
} cut;

typedef struct merging {
    const nz_merge_entries_args *args;
    cut *cuts;
    int64_t *counts; /* of each block's union */
} merging;

static uint8_t *block_sides(const merging *m, int64_t block)
{
    return m->args->workspace + m->cuts[block].left + m->cuts[block].right +
           block * NZ_MERGE_MARGIN;
}

/* Leaves offsets that count from the start of the block. */
NZ_INLINE uint8_t *merge_rows(uint8_t *first, const nz_merge_entries_args *a, const cut *cuts,
                              bool wide)
{
    stretch x = {{a->left.coords.axes[0].data, wide}, 0, cuts->left, a->left.coords.count};
    stretch y = {{a->right.coords.axes[0].data, wide}, 0, cuts->right, a->right.coords.count};
    const int64_t *x_offsets = a->left.offsets, *y_offsets = a->right.offsets;
    int64_t *offsets = a->offsets;
    bool near = !wide || a->left.coords.shape[0] <= INT32_MAX;
    uint8_t *sides = first;
    for (int64_t row = cuts[0].row + 1, last = cuts[1].row; row <= last; row++) {
        x.at = x.end;
        y.at = y.end;
        x.end = x_offsets[row];
        y.end = y_offsets[row];
        sides = near ? merge_near_keys(sides, x, y, 0) : merge_one_by_one(sides, x, y);
        offsets[row] = sides - first;
    }
    return sides;
}

/* Compares entry i of x with entry j of y. */
static int compare_entries(const nz_coords *x, int64_t i, const nz_coords *y, int64_t j)
{
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t a = nz_index_at(x->axes[axis], i), b = nz_index_at(y->axes[axis], j);
        if (a != b)
            return a < b ? -1 : 1;
    }
    return 0;
}

/* For coordinates that do not fit one key. */
static uint8_t *merge_by_comparing(uint8_t *sides, const nz_merge_entries_args *a, const cut *cuts)
{
    for (int64_t i = cuts->left, j = cuts->right; i < cuts[1].left || j < cuts[1].right;) {
        int order = i == cuts[1].left    ? 1
                    : j == cuts[1].right ? -1
                                         : compare_entries(&a->left.coords, i, &a->right.coords, j);
        *sides++ = (order <= 0) * NZ_IN_LEFT + (order >= 0) * NZ_IN_RIGHT;
        i += order <= 0;
        j += order >= 0;
    }
    return sides;
}

/* The keys are row-major positions, worked out for a chunk of each list at a time. */
static uint8_t *merge_positions(uint8_t *sides, const nz_merge_entries_args *a, const cut *cuts)
{
    const nz_coords *left = &a->left.coords, *right = &a->right.coords;
    int64_t x_keys[NZ_CHUNK] = {0}, y_keys[NZ_CHUNK] = {0};
    int64_t i = cuts->left, j = cuts->right;
    while (i < cuts[1].left && j < cuts[1].right) {
        stretch x = {{x_keys, true}, 0, nz_min(cuts[1].left - i, NZ_CHUNK), NZ_CHUNK};
        stretch y = {{y_keys, true}, 0, nz_min(cuts[1].right - j, NZ_CHUNK), NZ_CHUNK};
        nz_find_positions(x_keys, left, (nz_range){i, i + x.end});
        nz_find_positions(y_keys, right, (nz_range){j, j + y.end});
        int64_t base = nz_min(x_keys[0], y_keys[0]);
        int64_t last = nz_min(x_keys[x.end - 1], y_keys[y.end - 1]);
        i += x.end = nz_keys_below(x_keys, x.end, last + 1);
        j += y.end = nz_keys_below(y_keys, y.end, last + 1);
        sides = last - base < INT32_MAX ? merge_near_keys(sides, x, y, base)
                                        : merge_one_by_one(sides, x, y);
    }
    int64_t rest = cuts[1].left - i + cuts[1].right - j;
    memset(sides, i < cuts[1].left ? NZ_IN_LEFT : NZ_IN_RIGHT, rest);
    return sides + rest;
}

static void merge_blocks(const void *args, nz_range blocks)
{
    const merging *m = args;
    const nz_merge_entries_args *a = m->args;
    const nz_coords *coords = &a->left.coords;
    for (int64_t block = blocks.begin; block < blocks.end; block++) {
        uint8_t *first = block_sides(m, block), *end;
        if (a->offsets)
            end = coords->axes[0].wide ? merge_rows(first, a, m->cuts + block, true)
                                       : merge_rows(first, a, m->cuts + block, false);
        else if (nz_product(coords->rank, coords->shape) < NZ_TOO_LARGE)
            end = merge_positions(first, a, m->cuts + block);
        else
            end = merge_by_comparing(first, a, m->cuts + block);
        m->counts[block] = end - first;
    }
}

static void join_blocks(const void *args, nz_range blocks)
{
    const merging *m = args;
    int64_t *offsets = m->args->offsets;
    for (int64_t block = blocks.begin; block < blocks.end; block++) {
        cut from = m->cuts[block], to = m->cuts[block + 1];
        memcpy(m->args->sides + from.merged, block_sides(m, block), m->counts[block]);
        for (int64_t row = from.row + 1; row <= to.row; row++)
            offsets[row] += from.merged;
    }
}

/* The first row with at least `work` entries and rows before it. */
static cut cut_rows(const nz_merge_entries_args *a, int64_t work)
{
    int64_t low = 0, high = a->rows;
    while (low < high) {
        int64_t row = low + (high - low) / 2;
        if (a->left.offsets[row] + a->right.offsets[row] + row < work)
            low = row + 1;
        else
            high = row;
    }
    return (cut){low, a->left.offsets[low], a->right.offsets[low]};
}

/* How many entries of `list` come before entry i of `other`. */
static int64_t entries_before(const nz_coords *list, const nz_coords *other, int64_t i)
{
    int64_t low = 0, high = list->count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (compare_entries(list, middle, other, i) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Cuts the longer list evenly, and the other at the same places. */
static cut cut_entries(const nz_coords *x, const nz_coords *y, int64_t blocks, int64_t block)
{
    int64_t at = nz_part_of(nz_max(x->count, y->count), blocks, block).begin;
    return x->count >= y->count ? (cut){0, at, entries_before(y, x, at)}
                                : (cut){0, entries_before(x, y, at), at};
}

void NZ_FOR_ISA(merge_entries)(const nz_stream *stream, const void *args)
{
    const nz_merge_entries_args *a = args;
    const nz_coords *x = &a->left.coords, *y = &a->right.coords;
    int64_t work = x->count + y->count + a->rows, counts[NZ_MERGE_BLOCKS];
    int64_t blocks = nz_min(work / BLOCK_ENTRIES + 1, NZ_MERGE_BLOCKS);
    cut cuts[NZ_MERGE_BLOCKS + 1];
    cuts[0] = (cut){0};
    for (int64_t block = 1; block < blocks; block++)
        cuts[block] = a->offsets ? cut_rows(a, nz_part_of(work, blocks, block).begin)
                                 : cut_entries(x, y, blocks, block);
    cuts[blocks] = (cut){a->rows, x->count, y->count};
    merging m = {a, cuts, counts};
    nz_parallel_for(stream, blocks, 1, merge_blocks, &m);
    for (int64_t block = 0; block < blocks; block++)
        cuts[block + 1].merged = cuts[block].merged + counts[block];
    nz_parallel_for(stream, blocks, nz_grain_of_bytes(BLOCK_ENTRIES), join_blocks, &m);
    if (a->offsets)
        a->offsets[0] = 0;
    *a->count = cuts[blocks].merged;
}
