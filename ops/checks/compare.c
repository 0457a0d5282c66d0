#include "ops/checks/compare.h"

#include "ops/reference/pointwise.h"

#include <stdio.h>
#include <string.h>

typedef struct short_text {
    char text[320];
} short_text;

static short_text number_text(nz_dtype dtype, nz_wide x)
{
    short_text out;
    int bits = nz_number_formats[dtype].digits;
    int digits = nz_is_whole(dtype) ? 20 : bits == DBL_MANT_DIG ? 17 : bits == FLT_MANT_DIG ? 9 : 5;
    snprintf(out.text, sizeof out.text, nz_is_complex(dtype) ? "%.*Lg%+.*Lgj" : "%.*Lg", digits,
             creall(x), digits, cimagl(x));
    return out;
}

static short_text type_text(const nz_plain *x)
{
    short_text out;
    nz_type type = x->type;
    snprintf(out.text, sizeof out.text,
             type.layout == NZ_DENSE ? "%s %s %s" : "%s %s %s with %d sparse axes of %s",
             nz_layout_name(type.layout), nz_dtype_name(type.dtype),
             nz_format_shape(type.rank, x->shape).text, type.sparse_rank,
             type.layout == NZ_DENSE ? "" : nz_dtype_name(type.index_dtype));
    return out;
}

static bool same_form(const nz_plain *x, const nz_plain *y, bool strict)
{
    nz_type a = x->type, b = y->type;
    return a.dtype == b.dtype && a.rank == b.rank && a.sparse_rank == b.sparse_rank &&
           memcmp(x->shape, y->shape, a.rank * sizeof *x->shape) == 0 &&
           (!strict || (a.layout == b.layout && a.index_dtype == b.index_dtype));
}

static void set_worst(nz_mismatch *m, const nz_plain *x, int64_t i, nz_wide got, nz_wide wanted)
{
    m->rank = x->type.rank;
    if (x->width > 0)
        memcpy(m->at, nz_plain_place(x, i).at, sizeof m->at);
    m->got[0] = (double)creall(got);
    m->got[1] = (double)cimagl(got);
    m->wanted[0] = (double)creall(wanted);
    m->wanted[1] = (double)cimagl(wanted);
}

/* NaN is the largest error, and the first of equal ones is the worst. */
static bool is_worse(nz_wide_real error, nz_wide_real worst)
{
    return !isnan(worst) && !(error <= worst);
}

/* For each entry of x, that of y at its place, or -1. Of entries at one place, one is matched. */
static int64_t *match_entries(nz_job *job, const nz_plain *x, const nz_plain *y)
{
    const int64_t *left = nz_plain_order(job, x), *right = nz_plain_order(job, y);
    int64_t *partners = nz_plain_array(job, x->nnz, sizeof *partners);
    for (int64_t i = 0, j = 0; partners && i < x->nnz;) {
        int sign = j == y->nnz ? -1
                               : nz_compare_places(x->type.sparse_rank, nz_plain_coords(x, left[i]),
                                                   nz_plain_coords(y, right[j]));
        if (sign <= 0)
            partners[left[i++]] = sign == 0 ? right[j] : -1;
        j += sign >= 0;
    }
    return partners;
}

/* The entries that have no partner, and the largest value in them. */
typedef struct strays {
    int64_t count, worst;
    nz_wide_real size;
} strays;

static strays find_strays(const nz_plain *x, const int64_t *partners)
{
    strays s = {.size = -1};
    for (int64_t entry = 0; entry < x->nnz; entry++) {
        s.count += partners[entry] < 0;
        for (int64_t i = entry * x->width; partners[entry] < 0 && i < (entry + 1) * x->width; i++)
            if (is_worse(nz_wide_size(nz_plain_get(x, i)), s.size))
                s = (strays){s.count, i, nz_wide_size(nz_plain_get(x, i))};
    }
    return s;
}

static void describe_pattern(const nz_plain *got, const nz_plain *wanted, strays extra,
                             strays missing, nz_difference *d)
{
    bool is_extra = is_worse(extra.size, missing.size);
    const nz_plain *x = is_extra ? got : wanted;
    int64_t i = is_extra ? extra.worst : missing.worst;
    nz_wide value = x->width > 0 ? nz_plain_get(x, i) : 0;
    d->mismatch = (nz_mismatch){NZ_WRONG_PATTERN, .count = extra.count + missing.count,
                                .total = wanted->nnz + extra.count};
    set_worst(&d->mismatch, x, i, is_extra ? value : 0, is_extra ? 0 : value);
    short_text number = number_text(x->type.dtype, value);
    snprintf(d->text, sizeof d->text,
             "%" PRId64 " of %" PRId64 " entries differ (%" PRId64 " missing, %" PRId64
             " extra); the worst, at %s, is %s but should be %s",
             d->mismatch.count, d->mismatch.total, missing.count, extra.count,
             nz_format_shape(x->type.rank, d->mismatch.at).text, is_extra ? number.text : "absent",
             is_extra ? "absent" : number.text);
}

static void describe_order(const nz_plain *got, const nz_plain *wanted, const int64_t *partners,
                           nz_difference *d)
{
    int64_t first = 0;
    d->mismatch = (nz_mismatch){NZ_WRONG_ORDER, .total = got->nnz};
    for (int64_t entry = got->nnz - 1; entry >= 0; entry--)
        if (partners[entry] != entry) {
            d->mismatch.count++;
            first = entry;
        }
    if (got->width > 0)
        set_worst(&d->mismatch, got, first * got->width, nz_plain_get(got, first * got->width),
                  nz_plain_get(wanted, partners[first] * got->width));
    snprintf(d->text, sizeof d->text,
             "%" PRId64 " of %" PRId64
             " entries are out of order; the first, at %s, is entry %" PRId64
             " but should be entry %" PRId64,
             d->mismatch.count, got->nnz,
             nz_format_shape(got->type.sparse_rank, nz_plain_coords(got, first)).text, first,
             partners[first]);
}

static bool part_agrees(nz_wide_real got, nz_wide_real wanted, double bound, bool equal_nan)
{
    if (isnan(wanted))
        return equal_nan && isnan(got);
    return got == wanted || (isfinite(wanted) && isfinite(got) && fabsl(got - wanted) <= bound);
}

/* By the rule of nz_plain_bound. */
static bool agrees(nz_dtype dtype, nz_wide got, nz_wide wanted, double bound, bool equal_nan)
{
    if (isinf(bound))
        return true;
    if (nz_is_complex(dtype) && bound > 0 && !isfinite(nz_wide_size(wanted)))
        return !isfinite(nz_wide_size(got));
    return part_agrees(creall(got), creall(wanted), bound, equal_nan) &&
           part_agrees(cimagl(got), cimagl(wanted), bound, equal_nan);
}

/* The values that differ. `sum` is that of the errors that are finite. */
typedef struct errors {
    int64_t count, not_finite, got_at, wanted_at;
    nz_wide_real worst, sum;
} errors;

static bool judge_value(const nz_plain *got, int64_t i, const nz_plain *wanted, int64_t j,
                        bool equal_nan, errors *e)
{
    nz_wide a = nz_plain_get(got, i), b = nz_plain_get(wanted, j);
    if (agrees(got->type.dtype, a, b, nz_plain_bound(wanted, j), equal_nan))
        return true;
    nz_wide_real error = cabsl(a - b);
    if (e->count++ == 0 || is_worse(error, e->worst)) {
        e->worst = error;
        e->got_at = i;
        e->wanted_at = j;
    }
    e->not_finite += !isfinite(error);
    e->sum += isfinite(error) ? error : 0;
    return false;
}

/* Without `partners`, the entries of both are the same. */
static errors find_errors(const nz_plain *got, const nz_plain *wanted, const int64_t *partners,
                          nz_criteria criteria)
{
    enum { BLOCK = 64 }; /* values whose bits are compared at once */
    errors e = {0};
    int64_t size = nz_dtype_size(got->type.dtype), count = nz_plain_count(got);
    int64_t length = partners ? got->width : BLOCK;
    for (int64_t first = 0; first < count; first += length) {
        int64_t other = partners ? partners[first / length] * length : first;
        int64_t n = nz_min(length, count - first);
        bool same = other >= 0 && criteria.equal_nan &&
                    memcmp((char *)got->values + first * size,
                           (char *)wanted->values + other * size, n * size) == 0;
        for (int64_t k = 0; other >= 0 && (!same || criteria.agrees) && k < n; k++) {
            bool right =
                same || judge_value(got, first + k, wanted, other + k, criteria.equal_nan, &e);
            if (criteria.agrees)
                criteria.agrees[first + k] = right;
        }
    }
    return e;
}

static void describe_values(const nz_plain *got, const nz_plain *wanted, errors e, nz_difference *d)
{
    nz_wide a = nz_plain_get(got, e.got_at), b = nz_plain_get(wanted, e.wanted_at);
    char mean[64] = "", not_finite[64] = "";
    d->mismatch = (nz_mismatch){NZ_WRONG_VALUES, .count = e.count, .total = nz_plain_count(got)};
    set_worst(&d->mismatch, got, e.got_at, a, b);
    if (e.count > e.not_finite)
        snprintf(mean, sizeof mean, "; the mean error is %.3Lg", e.sum / (e.count - e.not_finite));
    if (e.not_finite > 0)
        snprintf(not_finite, sizeof not_finite, "; %" PRId64 " with NaN or infinity", e.not_finite);
    snprintf(d->text, sizeof d->text,
             "%" PRId64 " of %" PRId64 " values differ; the worst, at %s, is %s but should be %s "
             "(off by %.3Lg, with %.3g allowed)%s%s",
             e.count, d->mismatch.total, nz_format_shape(got->type.rank, d->mismatch.at).text,
             number_text(got->type.dtype, a).text, number_text(got->type.dtype, b).text, e.worst,
             nz_plain_bound(wanted, e.wanted_at), mean, not_finite);
}

nz_difference nz_compare(nz_job *job, const nz_plain *got, const nz_plain *wanted,
                         nz_criteria criteria)
{
    nz_difference d = {0};
    if (job->status != NZ_OK)
        return d;
    if (!same_form(got, wanted, criteria.strict)) {
        d.mismatch = (nz_mismatch){NZ_WRONG_SHAPE, .count = 1, .total = 1};
        snprintf(d.text, sizeof d.text, "it is %s but should be %s", type_text(got).text,
                 type_text(wanted).text);
        return d;
    }
    bool aligned = nz_plain_same_entries(got, wanted);
    const int64_t *partners = aligned ? NULL : match_entries(job, got, wanted);
    const int64_t *back = aligned ? NULL : match_entries(job, wanted, got);
    if (job->status != NZ_OK)
        return d;
    errors e = find_errors(got, wanted, partners, criteria);
    strays extra = partners ? find_strays(got, partners) : (strays){0};
    strays missing = back ? find_strays(wanted, back) : (strays){0};
    if (extra.count + missing.count > 0)
        describe_pattern(got, wanted, extra, missing, &d);
    else if (e.count > 0)
        describe_values(got, wanted, e, &d);
    else if (partners && criteria.strict)
        describe_order(got, wanted, partners, &d);
    return d;
}
