/* A stable radix sort of entries.
 *
 * An entry's coordinates are read as one string of bits. Each round packs as much of that string
 * as fits beside the entry's number into a 64-bit word, and sorts the words. Most tensors take one
 * round; those with more cells than 64 bits can count take more, from the low end of the string.
 *
 * All threads first split the words by their top digit. Each bucket is then sorted by one thread,
 * in its cache, from the lowest digit up. */
#include "kernels/sparse/args.h"
#include "kernels/sparse/cpu/indices.h"

NZ_PATTERN_KERNELS(NZ_DECLARE_KERNEL)

enum {
    BUCKET_BITS = 12, /* a split aims at buckets of 2^12 words */
    MIN_SPLIT_BITS = 4,
    MAX_SPLIT_BITS = 10,
    MAX_SPLITS = 3,
    LARGE_BUCKET = 1 << 16,
    FEW_WORDS = 16
};

typedef struct sorting {
    const nz_sort_entries_args *args;
    const nz_stream *stream;
    int number_bits;           /* the low bits of a word, which hold the entry's number */
    int first_bit, round_bits; /* the part of the string that is in the words */
    bool whole;                /* whether that is all of it */
    _Atomic uint64_t *varying; /* the bits that are set in some words and clear in others */
} sorting;

/* Words that are in order from bit `top` up. They are in the workspace or in `order`, and the same
 * stretch of the other is spare. */
typedef struct span {
    uint64_t *words, *spare;
    int64_t first, count;
    int top;
} span;

static uint64_t low_bits(int count)
{
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

/* Later rounds take the entries in the order that the one before left. */
static void pack_chunk(const sorting *s, uint64_t *restrict words, nz_range range)
{
    const nz_coords *coords = &s->args->coords;
    const int64_t *order = s->first_bit > 0 ? s->args->order : NULL;
    int64_t count = range.end - range.begin;
    for (int64_t i = 0; i < count; i++)
        words[i] = nz_order_at(order, range.begin + i);
    for (int axis = coords->rank - 1, field = 0; axis >= 0; axis--) {
        nz_index_array indices = coords->axes[axis];
        int bits = nz_index_bits(coords->shape[axis]);
        int64_t begin = nz_max(field, s->first_bit);
        int64_t end = nz_min(field + bits, s->first_bit + s->round_bits);
        if (begin < end) {
            uint64_t mask = low_bits((int)(end - begin));
            int64_t down = begin - field, up = begin - s->first_bit + s->number_bits;
            for (int64_t i = 0; i < count; i++) {
                uint64_t index = nz_index_at(indices, nz_order_at(order, range.begin + i));
                words[i] |= (index >> down & mask) << up;
            }
        }
        field += bits;
    }
}

static void pack_words(const void *args, nz_range range)
{
    const sorting *s = args;
    uint64_t *words = (uint64_t *)s->args->workspace, first_word = 0, varying = 0;
    pack_chunk(s, &first_word, (nz_range){0, 1});
    for (int64_t first = range.begin; first < range.end; first += NZ_CHUNK) {
        nz_range chunk = nz_chunk_from(first, range.end);
        pack_chunk(s, words + first, chunk);
        for (int64_t i = first; i < chunk.end; i++)
            varying |= words[i] ^ first_word;
    }
    atomic_fetch_or_explicit(s->varying, varying, memory_order_relaxed);
}

static void unpack_coords(const sorting *s, span sorted)
{
    const nz_sort_entries_args *a = s->args;
    const uint64_t *words = sorted.words;
    for (int axis = a->sorted.rank - 1, shift = s->number_bits; axis >= 0; axis--) {
        nz_index_array out = nz_index_from(a->sorted.axes[axis], sorted.first);
        int bits = nz_index_bits(a->coords.shape[axis]);
        uint64_t mask = low_bits(bits), down = bits > 0 ? shift : 0;
        for (int64_t i = 0; i < sorted.count; i++)
            nz_index_set(out, i, (int64_t)(words[i] >> down & mask));
        shift += bits;
    }
    if (!a->marks)
        return;
    uint8_t *restrict marks = a->marks + sorted.first;
    uint64_t number_mask = low_bits(s->number_bits);
    marks[0] = 1;
    for (int64_t i = 1; i < sorted.count; i++)
        marks[i] = (words[i] ^ words[i - 1]) > number_mask;
}

static void count_digits(int64_t *restrict counts, const uint64_t *words, int64_t count, int shift,
                         int bits)
{
    uint64_t mask = low_bits(bits);
    memset(counts, 0, sizeof *counts << bits);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        counts[words[i] >> shift & mask]++;
}

static void move_words(uint64_t *restrict out, int64_t *restrict cursors, const uint64_t *words,
                       int64_t count, int shift, int bits)
{
    uint64_t mask = low_bits(bits);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        out[cursors[words[i] >> shift & mask]++] = words[i];
}

static void sort_by_digit(span *w, int shift, int bits)
{
    int64_t cursors[1 << NZ_SORT_DIGIT_BITS], digits = INT64_C(1) << bits, before = 0;
    count_digits(cursors, w->words, w->count, shift, bits);
#pragma GCC unroll 4
    for (int64_t digit = 0; digit < digits; digit++) {
        int64_t count = cursors[digit];
        cursors[digit] = before;
        before += count;
    }
    move_words(w->spare, cursors, w->words, w->count, shift, bits);
    *w = (span){w->spare, w->words, w->first, w->count, w->top};
}

static void sort_by_inserting(uint64_t *words, int64_t count, int number_bits)
{
    for (int64_t i = 1; i < count; i++) {
        uint64_t word = words[i];
        int64_t at = i;
        for (; at > 0 && words[at - 1] >> number_bits > word >> number_bits; at--)
            words[at] = words[at - 1];
        words[at] = word;
    }
}

/* Sorts a span that is not empty on one thread, and writes its part of the results. */
static void finish_span(const sorting *s, span w)
{
    /* Few words get few buckets, which would otherwise cost more than they do. */
    int64_t widest = nz_min(NZ_SORT_DIGIT_BITS, nz_index_bits(w.count) + 1);
    int64_t bits = w.top - s->number_bits;
    int64_t passes = w.count > FEW_WORDS ? nz_divide_up(bits, widest) : 0;
    uint64_t varying = atomic_load_explicit(s->varying, memory_order_relaxed);
    if (w.count <= FEW_WORDS)
        sort_by_inserting(w.words, w.count, s->number_bits);
    for (int64_t pass = 0; pass < passes; pass++) {
        nz_range digit = nz_part_of(bits, passes, pass);
        int shift = s->number_bits + (int)digit.begin, width = (int)(digit.end - digit.begin);
        if (varying >> shift & low_bits(width))
            sort_by_digit(&w, shift, width);
    }
    if (s->whole)
        unpack_coords(s, w);
    uint64_t *order = (uint64_t *)s->args->order + w.first, mask = low_bits(s->number_bits);
    for (int64_t i = 0; i < w.count; i++)
        order[i] = w.words[i] & mask;
}

/* The split of a span by its top digit. */
typedef struct split {
    const sorting *sorting;
    span whole;
    int shift, bits;
    int64_t blocks;
    int64_t *cursors; /* [blocks, digits] */
    int64_t large;    /* a bucket of more words is split again */
    int64_t starts[(1 << MAX_SPLIT_BITS) + 1];
} split;

static void count_blocks(const void *args, nz_range blocks)
{
    const split *p = args;
    for (int64_t block = blocks.begin; block < blocks.end; block++) {
        nz_range part = nz_part_of(p->whole.count, p->blocks, block);
        count_digits(p->cursors + (block << NZ_SORT_DIGIT_BITS), p->whole.words + part.begin,
                     part.end - part.begin, p->shift, p->bits);
    }
}

static void move_blocks(const void *args, nz_range blocks)
{
    const split *p = args;
    for (int64_t block = blocks.begin; block < blocks.end; block++) {
        nz_range part = nz_part_of(p->whole.count, p->blocks, block);
        move_words(p->whole.spare, p->cursors + (block << NZ_SORT_DIGIT_BITS),
                   p->whole.words + part.begin, part.end - part.begin, p->shift, p->bits);
    }
}

static void distribute(split *p)
{
    nz_parallel_for(p->sorting->stream, p->blocks, 1, count_blocks, p);
    int64_t before = p->starts[0] = 0;
    for (int64_t digit = 0; digit < INT64_C(1) << p->bits; digit++) {
        for (int64_t block = 0; block < p->blocks; block++) {
            int64_t *cursor = &p->cursors[(block << NZ_SORT_DIGIT_BITS) + digit], count = *cursor;
            *cursor = before;
            before += count;
        }
        p->starts[digit + 1] = before;
    }
    nz_parallel_for(p->sorting->stream, p->blocks, 1, move_blocks, p);
}

static span bucket_of(const split *p, int64_t digit)
{
    int64_t start = p->starts[digit];
    return (span){p->whole.spare + start, p->whole.words + start, p->whole.first + start,
                  p->starts[digit + 1] - start, p->shift};
}

static void finish_buckets(const void *args, nz_range digits)
{
    const split *p = args;
    for (int64_t digit = digits.begin; digit < digits.end; digit++) {
        span bucket = bucket_of(p, digit);
        if (bucket.count > 0 && bucket.count <= p->large)
            finish_span(p->sorting, bucket);
    }
}

static void sort_span(const sorting *s, span w, int splits_left)
{
    uint64_t varying = atomic_load_explicit(s->varying, memory_order_relaxed) & low_bits(w.top);
    w.top = (int)nz_max(varying ? 64 - __builtin_clzll(varying) : 0, s->number_bits);
    int64_t blocks = w.count / NZ_SORT_BLOCK_ENTRIES, threads = s->stream->threads;
    if (blocks < 2 || splits_left == 0 || w.top == s->number_bits) {
        finish_span(s, w);
        return;
    }
    int64_t bits = nz_max(nz_index_bits(w.count) - BUCKET_BITS, MIN_SPLIT_BITS);
    bits = nz_min(nz_min(bits, MAX_SPLIT_BITS), w.top - s->number_bits);
    split p = {s,
               w,
               w.top - (int)bits,
               (int)bits,
               nz_min(blocks, threads),
               s->args->workspace + s->args->coords.count,
               nz_max(LARGE_BUCKET, s->args->coords.count / (16 * threads))};
    distribute(&p);
    nz_parallel_for(s->stream, INT64_C(1) << bits, 1, finish_buckets, &p);
    for (int64_t digit = 0; digit < INT64_C(1) << bits; digit++)
        if (bucket_of(&p, digit).count > p.large)
            sort_span(s, bucket_of(&p, digit), splits_left - 1);
}

void NZ_FOR_ISA(sort_entries)(const nz_stream *stream, const void *args)
{
    const nz_sort_entries_args *a = args;
    int64_t count = a->coords.count;
    sorting s = {a, stream, nz_index_bits(count)};
    int string_bits = 0;
    for (int axis = 0; axis < a->coords.rank; axis++)
        string_bits += nz_index_bits(a->coords.shape[axis]);
    if (count == 0)
        return;
    s.whole = string_bits <= 64 - s.number_bits;
    do {
        _Atomic uint64_t varying = 0;
        s.varying = &varying;
        s.round_bits = (int)nz_min(string_bits - s.first_bit, 64 - s.number_bits);
        nz_parallel_for(stream, count, nz_grain_of_bytes(16), pack_words, &s);
        sort_span(&s, (span){(uint64_t *)a->workspace, (uint64_t *)a->order, 0, count, 64},
                  MAX_SPLITS);
        s.first_bit += s.round_bits;
    } while (s.first_bit < string_bits);
    if (!s.whole && a->sorted.rank > 0)
        NZ_FOR_ISA(gather_coords)(stream, &(nz_gather_coords_args){a->sorted, a->coords, a->order});
    if (!s.whole && a->marks)
        NZ_FOR_ISA(mark_runs)(stream, &(nz_mark_runs_args){a->marks, a->coords, a->order});
}
