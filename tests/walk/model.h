/* A plain model of a tensor: every element in a row-major array, and which positions are stored.
 * A site is a position on the sparse axes. A dense tensor has one site, which is stored. */
#ifndef NZ_TESTS_WALK_MODEL_H
#define NZ_TESTS_WALK_MODEL_H

#include "tests/numbers.h"

typedef struct form {
    int rank;
    int64_t sizes[NZ_MAX_RANK];
    int sparse_rank;
} form;

#define FORM(...)                                                                                  \
    ((form){.rank = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), .sizes = {__VA_ARGS__}})

typedef struct place {
    int64_t at[NZ_MAX_RANK];
} place;

/* An element. In a result, `slack` bounds the error before the last rounding, in epsilons of the
 * type that the dtype computes in. With none, the value must be the nearest that the dtype has. */
typedef struct cell {
    number value;
    real slack;
} cell;

/* Stands where an op's meaning leaves the value open. */
#define UNSPECIFIED ((cell){0, -1})

/* What an op asks of an input's dtype. */
typedef enum dtype_rule { THE_KERNELS, ITS_OWN, ANY_AT_ALL } dtype_rule;

typedef struct model {
    nz_layout layout;
    nz_dtype dtype, index_dtype;
    form form;
    int64_t sites, width, count; /* `width` elements in a site; `count` in all */
    cell *cells;                 /* zero where nothing is stored */
    bool *stored;                /* for each site */
    int64_t *order;              /* the sites of the entries; NULL in a result means sorted */

    /* In the tensor, coordinates and sizes are this many times those here, except on axes of
     * size 1. */
    int64_t stretch;

    /* How an input is handed over. */
    dtype_rule rule;
    bool strided;        /* wrapped with gaps, and axes that run backwards */
    bool repeats;        /* the constructor is given some entries in two parts */
    bool shares_pattern; /* it has the very pattern of the first input */
} model;

/* Zeroed memory that lasts until free_arrays(). */
void *new_array(int64_t count, size_t item_size);
void free_arrays(void);

int64_t product_of(const int64_t *sizes, int count);
form with_axis(form f, int axis, int64_t size);
form without_axis(form f, int axis);
form joined(form first, form second);
form leading_axes(form f, int count);
form trailing_axes(form f, int count);
form broadcast_form(form a, form b);

/* All zeros, with no entries. The layout overrules the form's sparse rank, of which 0 means all. */
model *new_model(nz_layout layout, nz_dtype dtype, nz_dtype index_dtype, form f);

place place_in(const form *f, int64_t index);
int64_t index_in(const form *f, const place *p);
place place_of_site(const model *x, int64_t site);
int64_t site_at(const model *x, const place *p);

/* The index in `f` of a place with `rank` axes, by NumPy's broadcasting. */
int64_t broadcast_index(const form *f, const place *p, int rank);

static inline bool is_stored(const model *x, int64_t index)
{
    return x->layout == NZ_DENSE || x->stored[x->width == 1 ? index : index / x->width];
}

int64_t entry_count(const model *x);
int64_t *sorted_sites(const model *x);
bool site_is_zero(const model *x, int64_t site);

static inline bool is_finite(number x)
{
    return isfinite(creall(x)) && isfinite(cimagl(x));
}

/* A value that may be off by that many epsilons of itself. */
static inline cell within(real epsilons, number value)
{
    return (cell){value, epsilons * nz_wide_size(value)};
}

typedef struct series {
    number value;
    real size; /* the sum of the terms' sizes */
    int64_t terms;
} series;

void add_to(series *sum, nz_dtype dtype, number term);

/* The relative slack of a sum of that many terms, each with a few roundings of its own, in any
 * order. It grows with the root of the count (Higham and Mary, 2019). */
real slack_of_sum(int64_t terms);
cell sum_of(const series *sum);

#endif
