/* Attention for a tile of queries that share most of their keys, as in banded, causal and blocked
 * masks.
 *
 * Each query has a lane, so a key or value is read once for the whole tile, both products run at
 * the speed of a dense one, and the running softmax never crosses lanes. A query gives a key that
 * it lacks the score -inf. That key's value is still multiplied by 0, so a tile whose output is not
 * finite must be done again by rows. */
#include "kernels/cpu/exp.h"
#include "kernels/sparse/cpu/attend.h"

#include <math.h>

enum {
    PARTS = NZ_TILE_QUERIES / NZ_LANES,
    CHUNK = 96, /* the keys between two corrections of the running softmax */
    KEYS_AT_ONCE = 8 / PARTS,
    OUTPUTS_AT_ONCE = NZ_VECTOR_REGISTERS / 2 / PARTS
};

/* One number for each query. */
typedef struct across {
    nz_vector parts[PARTS];
} across;

typedef struct tile {
    across queries[NZ_TILE_WIDEST], outputs[NZ_TILE_WIDEST];
    across greatest, sums, carry;
    across scores[CHUNK];
    nz_tile_key keys[CHUNK];
    int count;     /* of keys in the chunk */
    uint32_t seen; /* the queries that have had a key */
} tile;

NZ_INLINE nz_vector_bits lanes_of(uint32_t queries, int part)
{
    return nz_lanes_of_bits(queries >> part * NZ_LANES);
}

/* Missing rows and columns read as zeros. */
static void load_queries(tile *t, const nz_real *in, int64_t rows, int64_t depth)
{
    for (int64_t k = 0; k < depth; k += NZ_LANES)
        for (int part = 0; part < PARTS; part++) {
            nz_vector square[NZ_LANES];
            int lanes = (int)nz_min(depth - k, NZ_LANES);
#pragma GCC unroll 16
            for (int64_t i = 0, row = part * NZ_LANES; i < NZ_LANES; i++)
                square[i] =
                    row + i < rows ? nz_load_up_to(in + (row + i) * depth + k, lanes) : nz_splat(0);
            nz_transpose_square(square);
#pragma GCC unroll 16
            for (int i = 0; i < NZ_LANES; i++)
                t->queries[k + i].parts[part] = square[i];
        }
}

/* False if an output is not finite. */
static bool store_outputs(const tile *t, nz_real *out, int64_t rows, int64_t width)
{
    nz_vector zeros = {0};
    for (int part = 0; part < PARTS; part++) {
        nz_vector factor = nz_blend(lanes_of(t->seen, part), 1 / t->sums.parts[part], nz_splat(0));
        for (int64_t c = 0; c < width; c += NZ_LANES) {
            nz_vector square[NZ_LANES];
#pragma GCC unroll 16
            for (int i = 0; i < NZ_LANES; i++) {
                square[i] = t->outputs[c + i].parts[part] * factor;
                zeros += square[i] * 0;
            }
            nz_transpose_square(square);
#pragma GCC unroll 16
            for (int64_t i = 0, row = part * NZ_LANES; i < NZ_LANES; i++)
                if (row + i < rows)
                    nz_store_up_to(out + (row + i) * width + c, square[i],
                                   (int)nz_min(width - c, NZ_LANES));
        }
    }
    return nz_sum_lanes(zeros) == 0;
}

static void take_keys(const nz_head *h, tile *t, nz_range rows, const nz_tile_key *keys, int count)
{
    const nz_real *allowed = h->args->allowed;
    int taken = 0;
    uint32_t seen = 0;
    for (int i = 0; i < count; i++) {
        nz_tile_key key = keys[i];
        if (h->padding && h->padding[key.column] == 0)
            continue;
        for (int64_t row = rows.begin; allowed && row < rows.end; row++)
            key.queries &=
                ~((uint32_t)(allowed[row * h->args->keys + key.column] == 0) << (row - rows.begin));
        t->keys[taken] = key;
        seen |= key.queries;
        taken += key.queries != 0;
    }
    t->count = taken;
    t->seen |= seen;
    for (; taken % KEYS_AT_ONCE != 0; taken++)
        t->keys[taken] = (nz_tile_key){t->keys[0].column};
}

NZ_INLINE void add_multiple(across *sum, nz_real factor, const across *x)
{
#pragma GCC unroll 8
    for (int part = 0; part < PARTS; part++)
        sum->parts[part] = nz_fma(nz_splat(factor), x->parts[part], sum->parts[part]);
}

static void score_keys(const nz_head *h, tile *t)
{
    int64_t depth = h->args->depth;
    for (int first = 0; first < t->count; first += KEYS_AT_ONCE) {
        const nz_real *keys[KEYS_AT_ONCE];
        across sums[KEYS_AT_ONCE] = {0};
#pragma GCC unroll 8
        for (int j = 0; j < KEYS_AT_ONCE; j++)
            keys[j] = h->key + t->keys[first + j].column * depth;
        int64_t k = 0;
        do {
#pragma GCC unroll 8
            for (int j = 0; j < KEYS_AT_ONCE; j++)
                add_multiple(&sums[j], keys[j][k], &t->queries[k]);
        } while (++k < depth);
#pragma GCC unroll 8
        for (int j = 0; j < KEYS_AT_ONCE; j++)
#pragma GCC unroll 8
            for (int part = 0; part < PARTS; part++)
                t->scores[first + j].parts[part] = sums[j].parts[part];
    }
    nz_finish(h->args->tail, t->scores, 0, (int64_t)t->count * NZ_TILE_QUERIES);
}

/* Turns the scores into weights. */
static void weigh_keys(tile *t, nz_real scale)
{
    for (int part = 0; part < PARTS; part++) {
        nz_vector before = t->greatest.parts[part], greatest = before, sum = {0};
        for (int j = 0; j < t->count; j++) {
            nz_vector *score = &t->scores[j].parts[part];
            *score = nz_blend(lanes_of(t->keys[j].queries, part), *score, nz_splat(-INFINITY));
            greatest = nz_larger(*score, greatest);
        }
        for (int j = 0; j < t->count; j++) {
            t->scores[j].parts[part] = nz_vector_exp((t->scores[j].parts[part] - greatest) * scale);
            sum += t->scores[j].parts[part];
        }
        t->carry.parts[part] = nz_vector_exp((before - greatest) * scale);
        t->sums.parts[part] = nz_fma(t->sums.parts[part], t->carry.parts[part], sum);
        t->greatest.parts[part] = greatest;
    }
}

NZ_INLINE void mix_outputs(const nz_head *h, tile *t, int64_t first, int outputs)
{
    across sums[OUTPUTS_AT_ONCE] = {0};
    int j = 0;
    do {
        const nz_real *value = h->value + first + t->keys[j].column * h->args->width;
#pragma GCC unroll 16
        for (int c = 0; c < outputs; c++)
            add_multiple(&sums[c], value[c], &t->scores[j]);
    } while (++j < t->count);
#pragma GCC unroll 16
    for (int c = 0; c < outputs; c++)
#pragma GCC unroll 8
        for (int part = 0; part < PARTS; part++)
            t->outputs[first + c].parts[part] = nz_fma(t->outputs[first + c].parts[part],
                                                       t->carry.parts[part], sums[c].parts[part]);
}

static void mix_values(const nz_head *h, tile *t)
{
    int64_t first = 0;
#pragma GCC unroll 5
    for (int outputs = OUTPUTS_AT_ONCE; outputs > 0; outputs /= 2)
        for (; first + outputs <= h->args->width; first += outputs)
            mix_outputs(h, t, first, outputs);
}

bool NZ_FOR_TYPE(attend_tile)(const nz_head *h, nz_range rows, const nz_tile_key *keys,
                              int64_t count)
{
    int64_t depth = h->args->depth, width = h->args->width;
    tile t;
    load_queries(&t, h->query + rows.begin * depth, rows.end - rows.begin, depth);
    memset(t.outputs, 0, nz_divide_up(width, NZ_LANES) * NZ_LANES * sizeof(across));
    for (int part = 0; part < PARTS; part++) {
        t.greatest.parts[part] = nz_splat(NZ_LEAST_SCORE);
        t.sums.parts[part] = nz_splat(0);
    }
    t.seen = 0;
    for (int64_t first = 0; first < count; first += CHUNK) {
        take_keys(h, &t, rows, keys + first, (int)nz_min(count - first, CHUNK));
        if (t.count == 0)
            continue;
        score_keys(h, &t);
        weigh_keys(&t, h->scale);
        mix_values(h, &t);
    }
    return store_outputs(&t, h->out + rows.begin * width, rows.end - rows.begin, width);
}
