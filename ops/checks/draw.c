/* Reads the sample calls, and draws their inputs. */
#include "ops/checks/samples.h"

#include "core/numbers.h"

#include <stdio.h>
#include <string.h>

/* No size is a multiple of a vector's. The large ones pass the grain of the threads. `z` is the
 * first input's count of entries. */
static int64_t size_named(const nz_draw *draw, char letter, int64_t z)
{
    int64_t m = draw->large ? 257 : 21, k = draw->large ? 67 : 9;
    switch (letter) {
    case 'b':
        return 2;
    case 'c':
        return 5;
    case 'e':
        return m * k;
    case 'h':
        return draw->large ? 11 : 3;
    case 'k':
        return k;
    case 'm':
        return m;
    case 'n':
        return draw->large ? 181 : 17;
    case 'r':
        return m + 1;
    case 'z':
        return z;
    default:
        return letter - '0';
    }
}

/* A linear congruential generator, with Knuth's constants. Its high bits are the good ones. */
static int64_t random_below(nz_draw *draw, int64_t bound)
{
    draw->seed = draw->seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)((draw->seed >> 32) * (uint64_t)bound >> 32);
}

static const char *ending_of(const char *word)
{
    return word + strcspn(word, "+<*!");
}

static nz_type type_for(nz_draw *draw, int position, const char *word)
{
    if (*word == '-')
        return (nz_type){0};
    unsigned own = nz_op_input(draw->op, position)->dtypes;
    nz_type type = {draw->layouts[nz_min(position, nz_op_input_count(draw->op) - 1)],
                    .index_dtype = random_below(draw, 2) ? NZ_INT32 : NZ_INT64,
                    .rank = (int)(ending_of(word) - word) - (strchr(word, '|') != NULL)};
    type.dtype = own == NZ_BOOL_DTYPES         ? NZ_BOOL
                 : own && own != NZ_ALL_DTYPES ? type.index_dtype
                                               : draw->dtype;
    if (type.layout == NZ_DENSE)
        type.index_dtype = NZ_ANY_DTYPE;
    else
        type.sparse_rank = (int)nz_min(type.rank, (int64_t)strcspn(word, "|"));
    return type;
}

static nz_attr read_attr(const nz_draw *draw, char *text)
{
    const char *name = strsep(&text, "=");
    nz_attr attr = draw->op->attrs[nz_op_attr_index(draw->op, name)].value;
    if (attr.kind == NZ_ATTR_TEXT) {
        attr.text = text;
        return attr;
    }
    for (attr.count = 0; text; attr.count++) {
        const char *item = strsep(&text, ",");
        double value = (double)size_named(draw, *item, 0);
        if (*item < 'a')
            nz_parse_double(item, strchr(item, '\0'), &value);
        if (attr.kind == NZ_ATTR_REAL || attr.kind == NZ_ATTR_REALS)
            attr.reals[attr.count] = value;
        else
            attr.ints[attr.count] = (int64_t)value;
    }
    return attr;
}

bool nz_draw_call(const nz_device *device, nz_draw *draw, const nz_sample_call *sample,
                  nz_drawn_call *out)
{
    nz_attr given[NZ_MAX_ATTRS];
    int count = 0;
    *out = (nz_drawn_call){0};
    snprintf(out->text, sizeof out->text, "%s %s", sample->inputs, sample->attrs);
    for (char *rest = out->text, *word; (word = strsep(&rest, " "));)
        if (strchr(word, '='))
            given[count++] = read_attr(draw, word);
        else if (*word)
            out->words[out->slots++] = word;
    if (out->slots == 0)
        given[count++] = nz_dtype_attr("dtype", draw->dtype);
    for (int i = 0; i < out->slots; i++) {
        out->types[i] = type_for(draw, i, out->words[i]);
        if (sample->layouts &&
            !nz_variant_takes(&(nz_variant){sample->layouts}, i, out->types[i].layout))
            return false;
    }
    return nz_bind_attrs(draw->op, given, count, out->attrs) == NZ_OK &&
           nz_resolve(device, draw->op, out->types, out->slots, out->attrs, &out->call) == NZ_OK;
}

/* Half of the tensors are out of order, as far as their layout allows. */
static void shuffle_entries(nz_draw *draw, nz_plain *x)
{
    int rank = x->type.sparse_rank, fixed = x->type.layout == NZ_CSR ? rank - 1 : 0;
    for (int64_t entry = 1, first = 0; entry < x->nnz; entry++) {
        int64_t *own = nz_plain_coords(x, entry), kept[NZ_MAX_RANK];
        if (nz_compare_places(fixed, own, nz_plain_coords(x, first)) != 0)
            first = entry;
        int64_t *other = nz_plain_coords(x, first + random_below(draw, entry - first + 1));
        memcpy(kept, own, rank * sizeof *own);
        memmove(own, other, rank * sizeof *own);
        memcpy(other, kept, rank * sizeof *own);
    }
}

/* Every seventh row of a matrix is empty, unless it needs its diagonal. */
static void draw_entries(nz_draw *draw, nz_plain *x, bool diagonal)
{
    int64_t places = x->nnz;
    x->nnz = 0;
    for (int64_t place = 0; place < places; place++) {
        int64_t *at = nz_plain_coords(x, x->nnz);
        for (int64_t axis = x->type.sparse_rank - 1, rest = place; axis >= 0;
             rest /= x->shape[axis--])
            at[axis] = rest % x->shape[axis];
        x->nnz += (diagonal && at[0] == at[1]) || (at[0] % 7 != 3 && random_below(draw, 2));
    }
    if (random_below(draw, 2))
        shuffle_entries(draw, x);
}

static nz_wide_real draw_part(nz_draw *draw, nz_dtype dtype)
{
    enum { STEPS = 1 << 30 };
    if (nz_is_whole(dtype))
        return random_below(draw, dtype == NZ_BOOL ? 2 : 201) - (dtype == NZ_BOOL ? 0 : 100);
    return (double)random_below(draw, STEPS) * (4.0 / (STEPS - 1)) - 2;
}

static nz_wide draw_value(nz_draw *draw, const nz_plain *x, int64_t i, const char *ending)
{
    nz_dtype dtype = x->type.dtype;
    if (*ending == '<')
        return random_below(draw, size_named(draw, ending[1], 0));
    if (*ending == '*')
        return i * size_named(draw, ending[1], 0);
    if (*ending == '!' && nz_plain_place(x, i).at[0] == nz_plain_place(x, i).at[1])
        return 4 * x->shape[0];
    if (*ending == '+')
        return 3 + draw_part(draw, dtype);
    if (random_below(draw, 8) == 0)
        return 0;
    nz_wide_real real_part = draw_part(draw, dtype);
    return nz_wide_of(real_part, nz_is_complex(dtype) ? draw_part(draw, dtype) : 0);
}

static const nz_plain *draw_input(nz_job *job, nz_draw *draw, nz_type type, const char *word,
                                  int64_t z)
{
    const char *ending = ending_of(word);
    int64_t shape[NZ_MAX_RANK] = {0};
    for (int axis = 0; word < ending; word++)
        if (*word != '|')
            shape[axis++] = size_named(draw, *word, z);
    nz_plain *x = nz_plain_new(job, type, shape, nz_product(type.sparse_rank, shape));
    if (!x)
        return NULL;
    x->bounds = NULL;
    if (type.layout != NZ_DENSE)
        draw_entries(draw, x, *ending == '!');
    for (int64_t i = 0; i < nz_plain_count(x); i++)
        nz_wide_store(type.dtype, x->values, i, draw_value(draw, x, i, ending));
    return x;
}

const nz_plain *const *nz_draw_inputs(nz_job *job, nz_draw *draw, const nz_drawn_call *call)
{
    const nz_plain **in = nz_plain_array(job, call->slots, sizeof(nz_plain *));
    for (int i = 0; in && i < call->slots; i++)
        if (call->types[i].layout != NZ_ANY_LAYOUT)
            in[i] = draw_input(job, draw, call->types[i], call->words[i], *in ? (*in)->nnz : 0);
    return job->status == NZ_OK ? in : NULL;
}
