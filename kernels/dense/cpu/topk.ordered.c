/* The best k of a row. Once k candidates are known, the row is scanned a vector at a time for
 * elements that beat the last of them. A few candidates are kept in order by insertion. More are
 * collected until they double, and then cut back by a radix sort, so that the time is linear in the
 * row's length whatever its order. Both are stable, which gives ties to the lower index. */
#include "kernels/dense/cpu/fold.h"

NZ_REDUCE_KERNELS(NZ_DECLARE_KERNEL)

enum {
    MOST_INSERTED = 48,
    LONGEST_READ_TWICE = 1 << 14,
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
    SCAN_PACKS = 4,
    STAND_IN = -1 /* the index of a candidate that only holds a place */
};

typedef __typeof__(__builtin_choose_expr(sizeof(nz_number) == 4, (uint32_t)0, (uint64_t)0)) key;

typedef struct candidate {
    key key; /* the best is the lowest */
    int64_t index;
} candidate;

_Static_assert(sizeof(candidate) == NZ_CANDIDATE_BYTES, "drivers size the workspace");

NZ_INLINE key key_of(nz_number x, bool largest)
{
    const key top = (key)1 << (8 * sizeof(key) - 1);
    key bits;
    x += 0; /* -0 ties with 0 */
    memcpy(&bits, &x, sizeof bits);
#ifdef NZ_REAL_BITS
    bits = isnan(x) ? ~(key)0 : bits ^ (-(bits / top) | top);
#else
    bits ^= NZ_SIGNED ? top : 0;
#endif
    return largest ? ~bits : bits;
}

typedef struct contest {
    candidate *list, *spare;
    int64_t count, k;
} contest;

/* Moves the candidates after the new one's place down, over list[end]. */
NZ_INLINE void insert(candidate *list, int64_t end, candidate new)
{
    for (; end > 0 && list[end - 1].key > new.key; end--)
        list[end] = list[end - 1];
    list[end] = new;
}

static void sort_by_digits(contest *c)
{
    int64_t places[sizeof(key)][DIGITS] = {{0}}, count = c->count;
    for (int64_t i = 0; i < count; i++)
#pragma GCC unroll 8
        for (unsigned pass = 0; pass < sizeof(key); pass++)
            places[pass][(c->list[i].key >> pass * DIGIT_BITS) % DIGITS]++;
    for (unsigned pass = 0; pass < sizeof(key); pass++) {
        candidate *from = c->list, *to = c->spare;
        int64_t *place = places[pass];
        if (place[(from->key >> pass * DIGIT_BITS) % DIGITS] == count)
            continue;
        for (int64_t digit = 0, before = 0; digit < DIGITS; digit++) {
            int64_t these = place[digit];
            place[digit] = before;
            before += these;
        }
        for (int64_t i = 0; i < count; i++)
            to[place[(from[i].key >> pass * DIGIT_BITS) % DIGITS]++] = from[i];
        c->list = to;
        c->spare = from;
    }
}

/* Leaves the best k, in order. */
static void cut_back(contest *c)
{
    if (c->count > MOST_INSERTED)
        sort_by_digits(c);
    else
        for (int64_t i = 1; i < c->count; i++)
            insert(c->list, i, c->list[i]);
    c->count = c->k;
}

NZ_INLINE void offer(contest *c, candidate new)
{
    if (new.key >= c->list[c->k - 1].key)
        return;
    if (c->k <= MOST_INSERTED) {
        insert(c->list, c->k - 1, new);
        return;
    }
    c->list[c->count++] = new;
    if (c->count == 2 * c->k)
        cut_back(c);
}

NZ_INLINE unsigned lanes_better(nz_pack a, nz_pack b, bool largest)
{
    return largest ? nz_lanes_beyond(a, b) : nz_lanes_beyond(b, a);
}

/* A bit for each of the next elements that may beat `bar`. */
NZ_INLINE uint64_t scan(const nz_number *x, int64_t count, nz_number bar, bool largest)
{
    uint64_t found = 0;
    nz_pack bars = nz_pack_of(bar);
#pragma GCC unroll 4
    for (int i = 0; i < SCAN_PACKS * NZ_PACK; i += NZ_PACK) {
        nz_pack v = count >= SCAN_PACKS * NZ_PACK ? nz_load_pack(x + i)
                                                  : nz_load_within(x, i, (int)count, bar);
        found |= (uint64_t)lanes_better(v, bars, largest) << i;
    }
    return count >= SCAN_PACKS * NZ_PACK ? found : found & nz_low_bits((int)count);
}

/* Looks for a bar that k elements beat, among the best elements of each lane. Starting from it
 * saves most of the insertions. */
NZ_INLINE bool find_bar(const nz_number *x, int64_t length, int64_t k, bool largest, nz_number *bar)
{
    if (k == 1 || k >= NZ_PACK || length < NZ_PACK || length > LONGEST_READ_TWICE)
        return false;
    nz_pack lanes = nz_fold_row(x, length, largest ? NZ_FOLD_PEAK : NZ_REDUCE_MIN);
    nz_number each[NZ_PACK];
    nz_store_pack(each, lanes);
    unsigned chosen = 0;
    for (int i = 0; i < NZ_PACK; i++) {
        unsigned better = lanes_better(lanes, nz_pack_of(each[i]), largest);
        chosen |= (unsigned)(__builtin_popcount(better) == k) << i;
    }
    bool has_nan = nz_lanes_beyond(lanes, lanes);
    if (!chosen || has_nan)
        return false;
    *bar = each[__builtin_ctz(chosen)];
    return true;
}

/* Fills the list, with the first elements or with stand-ins. Gives how many it has read. */
NZ_INLINE int64_t open_contest(contest *c, const nz_number *x, int64_t length, bool largest,
                               nz_number *bar)
{
    if (find_bar(x, length, c->k, largest, bar)) {
        for (c->count = 0; c->count < c->k; c->count++)
            c->list[c->count] = (candidate){key_of(*bar, largest), STAND_IN};
        return 0;
    }
    int64_t count = c->k > MOST_INSERTED ? nz_top_k_room(length, c->k) : c->k;
    for (int64_t i = 0; i < count; i++)
        c->list[i] = (candidate){key_of(x[i], largest), i};
    c->count = count;
    cut_back(c);
    *bar = x[c->list[c->k - 1].index];
    return count;
}

NZ_INLINE void hold_contest(contest *c, const nz_number *x, int64_t length, bool largest)
{
    nz_number bar = 0;
    for (int64_t at = open_contest(c, x, length, largest, &bar); at < length;
         at += SCAN_PACKS * NZ_PACK) {
        uint64_t found = scan(x + at, length - at, bar, largest);
        if (__builtin_expect(!found, 1))
            continue;
        for (; found; found &= found - 1) {
            int64_t i = at + __builtin_ctzll(found);
            offer(c, (candidate){key_of(x[i], largest), i});
        }
        int64_t last = c->list[c->k - 1].index;
        bar = last == STAND_IN ? bar : x[last];
    }
    if (c->count > c->k)
        cut_back(c);
}

static void rank_part(const nz_top_k_args *a, contest *c, int64_t task)
{
    nz_range part =
        a->parts > 1 ? nz_part_of(a->length, a->parts, task % a->parts) : (nz_range){0, a->length};
    int64_t k = a->k, first = (a->parts > 1 ? task / a->parts : task) * a->length + part.begin;
    const nz_number *x = (const nz_number *)a->in + first;
    if (a->largest)
        hold_contest(c, x, part.end - part.begin, true);
    else
        hold_contest(c, x, part.end - part.begin, false);
    for (int64_t i = 0; i < k; i++) {
        int64_t index = c->list[i].index;
        ((nz_number *)a->values)[task * k + i] = x[index];
        a->indices[task * k + i] = a->labels ? a->labels[first + index] : part.begin + index;
    }
}

static void run_workers(const void *args, nz_range workers)
{
    const nz_top_k_args *a = args;
    int64_t room = nz_top_k_room(a->length, a->k), tasks = a->rows * a->parts;
    /* Small lists are on the stack, where no other thread shares their cache lines. */
    candidate few[MOST_INSERTED];
    candidate *own = (candidate *)a->workspace + workers.begin * 2 * room;
    contest c = {a->k <= MOST_INSERTED ? few : own, own + room, .k = a->k};
    int64_t end = nz_part_of(tasks, a->workers, workers.end - 1).end;
    for (int64_t task = nz_part_of(tasks, a->workers, workers.begin).begin; task < end; task++)
        rank_part(a, &c, task);
}

void NZ_FOR_TYPE(top_k)(const nz_stream *stream, const void *args)
{
    const nz_top_k_args *a = args;
    int64_t cost = a->rows * (a->length * (int64_t)sizeof(nz_number) + a->parts * a->k * 1024);
    nz_parallel_for(stream, a->workers, nz_grain_of_bytes(cost / a->workers), run_workers, a);
}
