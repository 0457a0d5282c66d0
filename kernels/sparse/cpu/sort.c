/* A stable radix sort of entries, least significant digit first.
 *
 * An entry's coordinates are read as one string of bits. Each round packs as much of that string
 * as fits beside the entry's number into a 64-bit word, and sorts the words. Most tensors take one
 * round; those with more cells than 64 bits can count just take more. */
#include "kernels/cpu/entries.h"
#include "kernels/sparse/args.h"

#include <string.h>

NZ_PATTERN_KERNELS(NZ_DECLARE_KERNEL)

typedef struct sorting {
    const nz_coords *coords;
    uint64_t *words, *spare;
    int64_t *buckets; /* [blocks, digits] */
    int64_t blocks;
    int number_bits;           /* the low bits of a word, which hold the entry's number */
    int first_bit, round_bits; /* the part of the string that is in the words */
    int shift, digit_bits;     /* the digit of this pass */
} sorting;

static uint64_t low_bits(int count)
{
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static void pack_words(const void *args, nz_range range)
{
    const sorting *s = args;
    uint64_t *words = s->words, number_mask = low_bits(s->number_bits);
    for (int64_t i = range.begin; i < range.end; i++)
        words[i] = s->first_bit == 0 ? (uint64_t)i : words[i] & number_mask;
    int field = 0;
    for (int axis = s->coords->rank - 1; axis >= 0; axis--) {
        nz_index_array indices = s->coords->axes[axis];
        int bits = nz_index_bits(s->coords->shape[axis]);
        int64_t begin = nz_max(field, s->first_bit);
        int64_t end = nz_min(field + bits, s->first_bit + s->round_bits);
        if (begin < end) {
            uint64_t mask = low_bits((int)(end - begin));
            int64_t down = begin - field, up = begin - s->first_bit + s->number_bits;
            for (int64_t i = range.begin; i < range.end; i++) {
                uint64_t index = nz_index_at(indices, (int64_t)(words[i] & number_mask));
                words[i] |= (index >> down & mask) << up;
            }
        }
        field += bits;
    }
}

static void count_digits(const void *args, nz_range blocks)
{
    const sorting s = *(const sorting *)args;
    uint64_t mask = low_bits(s.digit_bits);
    for (int64_t block = blocks.begin; block < blocks.end; block++) {
        int64_t *buckets = s.buckets + (block << s.digit_bits);
        nz_range part = nz_part_of(s.coords->count, s.blocks, block);
        memset(buckets, 0, sizeof *buckets << s.digit_bits);
        for (int64_t i = part.begin; i < part.end; i++)
            buckets[s.words[i] >> s.shift & mask]++;
    }
}

static void move_words(const void *args, nz_range blocks)
{
    const sorting s = *(const sorting *)args;
    uint64_t mask = low_bits(s.digit_bits);
    for (int64_t block = blocks.begin; block < blocks.end; block++) {
        int64_t *buckets = s.buckets + (block << s.digit_bits);
        nz_range part = nz_part_of(s.coords->count, s.blocks, block);
        for (int64_t i = part.begin; i < part.end; i++) {
            uint64_t word = s.words[i];
            s.spare[buckets[word >> s.shift & mask]++] = word;
        }
    }
}

static void sort_by_digit(const nz_stream *stream, sorting *s)
{
    nz_parallel_for(stream, s->blocks, 1, count_digits, s);
    int64_t before = 0;
    for (int64_t digit = 0; digit < INT64_C(1) << s->digit_bits; digit++)
        for (int64_t block = 0; block < s->blocks; block++) {
            int64_t *bucket = &s->buckets[(block << s->digit_bits) + digit], count = *bucket;
            *bucket = before;
            before += count;
        }
    nz_parallel_for(stream, s->blocks, 1, move_words, s);
    uint64_t *sorted = s->spare;
    s->spare = s->words;
    s->words = sorted;
}

static void sort_round(const nz_stream *stream, sorting *s)
{
    /* Few entries get few buckets, which would otherwise cost more than they do. */
    int64_t widest = nz_min(NZ_SORT_DIGIT_BITS, nz_max(s->number_bits, 4));
    int64_t passes = nz_divide_up(s->round_bits, widest);
    nz_parallel_for(stream, s->coords->count, nz_grain_of_bytes(16), pack_words, s);
    for (int64_t pass = 0; pass < passes; pass++) {
        nz_range digit = nz_part_of(s->round_bits, passes, pass);
        s->shift = s->number_bits + (int)digit.begin;
        s->digit_bits = (int)(digit.end - digit.begin);
        sort_by_digit(stream, s);
    }
}

static void unpack_numbers(const void *args, nz_range range)
{
    const sorting s = *(const sorting *)args;
    for (int64_t i = range.begin; i < range.end; i++)
        s.spare[i] = s.words[i] & low_bits(s.number_bits);
}

void nz_cpu_sort_entries(const nz_stream *stream, const void *args)
{
    const nz_sort_entries_args *a = args;
    sorting s = {.coords = &a->coords,
                 .words = (uint64_t *)a->workspace,
                 .spare = (uint64_t *)a->order,
                 .buckets = a->workspace + a->coords.count,
                 .blocks = nz_sort_blocks(a->coords.count),
                 .number_bits = nz_index_bits(a->coords.count)};
    int string_bits = 0;
    for (int axis = 0; axis < a->coords.rank; axis++)
        string_bits += nz_index_bits(a->coords.shape[axis]);
    do {
        s.round_bits = (int)nz_min(string_bits - s.first_bit, 64 - s.number_bits);
        sort_round(stream, &s);
        s.first_bit += s.round_bits;
    } while (s.first_bit < string_bits);
    s.spare = (uint64_t *)a->order;
    nz_parallel_for(stream, a->coords.count, nz_grain_of_bytes(8), unpack_numbers, &s);
}
