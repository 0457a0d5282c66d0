/* Sparse LU through KLU. KLU allocates and works on the host, so this is the one driver that
 * touches data itself.
 *
 * The ordering is cached on the pattern, and the factors on values that the library owns. KLU takes
 * columns, so it is handed the rows of a, factors the transpose, and solves with that transposed.
 */
#include "core/parallel.h"
#include "ops/rearrange.h"

#include <complex.h>
#include <float.h>
#include <klu.h>
#include <math.h>

/* KLU solves this many right-hand sides in one pass, and needs as many columns of workspace. */
enum { GROUP = 4 };

typedef struct ordering {
    nz_object object;
    klu_l_symbolic *symbolic;
} ordering;

typedef struct factors {
    nz_object object;
    ordering *ordering;
    klu_l_numeric *numeric;
    bool is_complex;
} factors;

static klu_l_common settings(void)
{
    klu_l_common common;
    klu_l_defaults(&common);
    common.tol = 1; /* partial pivoting: the default accepts pivots small enough to lose 3 digits */
    return common;
}

static void destroy_ordering(void *object)
{
    klu_l_common common = settings();
    klu_l_free_symbolic(&((ordering *)object)->symbolic, &common);
}

static void destroy_factors(void *object)
{
    factors *f = object;
    klu_l_common common = settings();
    (f->is_complex ? klu_zl_free_numeric : klu_l_free_numeric)(&f->numeric, &common);
    nz_release(f->ordering);
}

static void *fail_as(nz_job *job, const klu_l_common *common)
{
    if (common->status == KLU_SINGULAR)
        return nz_job_refuse(job, "the matrix is singular");
    job->status = NZ_FAIL(NZ_OUT_OF_MEMORY, "out of memory for the factors");
    return NULL;
}

static const ordering *ordering_of(nz_job *job, const nz_pattern *rows)
{
    nz_plan_key key = {.kind = "lu ordering"};
    ordering *plan = nz_job_find(job, nz_plans_of(rows), key);
    if (plan || !(plan = nz_job_hold(job, nz_object_new(sizeof *plan, destroy_ordering))))
        return plan;
    klu_l_common common = settings();
    plan->symbolic =
        klu_l_analyze(rows->shape[0], rows->offsets->data, rows->indices->data, &common);
    if (!plan->symbolic)
        return fail_as(job, &common);
    nz_job_keep(job, nz_plans_of(rows), key, plan);
    return plan;
}

static double magnitude(const void *values, int64_t i, bool is_complex)
{
    return is_complex ? cabs(((const double complex *)values)[i])
                      : fabs(((const double *)values)[i]);
}

/* Whether some pivot is only what rounding left of its row. A row that is small as a whole does not
 * count. KLU has divided each column by its scale, which it lists in pivot order. */
static bool has_lost_pivot(const factors *f, const nz_tensor *a)
{
    const klu_l_numeric *lu = f->numeric;
    const int64_t *offsets = a->pattern->offsets->data, *columns = a->pattern->indices->data;
    double noise = DBL_EPSILON * (double)lu->n;
    for (int64_t k = 0; k < lu->n; k++) {
        int64_t row = f->ordering->symbolic->Q[k];
        double largest = 0;
        for (int64_t i = offsets[row]; i < offsets[row + 1]; i++)
            largest = fmax(largest,
                           magnitude(nz_data(a), i, f->is_complex) / lu->Rs[lu->Pinv[columns[i]]]);
        if (magnitude(lu->Udiag, k, f->is_complex) < noise * largest)
            return true;
    }
    return false;
}

static const factors *factorize(nz_job *job, const nz_tensor *a, nz_dtype dtype)
{
    nz_form form = nz_sorted_form(a);
    form.layout = NZ_CSR;
    form.index_dtype = NZ_INT64;
    if (!(a = nz_job_cast(job, nz_rearrange(job, a, &form), dtype)))
        return NULL;
    nz_stream_drained(job->stream, true);
    int64_t *offsets = a->pattern->offsets->data;
    if (a->pattern->nnz < a->shape[0])
        return nz_job_refuse(job, "the matrix is singular");
    const ordering *plan = ordering_of(job, a->pattern);
    factors *f = nz_job_hold(job, nz_object_new(sizeof *f, destroy_factors));
    if (!f)
        return NULL;
    klu_l_common common = settings();
    f->ordering = nz_retain(plan);
    f->is_complex = dtype == NZ_COMPLEX128;
    f->numeric = (f->is_complex ? klu_zl_factor : klu_l_factor)(
        offsets, a->pattern->indices->data, nz_data(a), plan->symbolic, &common);
    if (!f->numeric)
        return fail_as(job, &common);
    return has_lost_pivot(f, a) ? nz_job_refuse(job, "the matrix is singular to working precision")
                                : f;
}

static const factors *factors_of(nz_job *job, const nz_tensor *a, nz_dtype dtype)
{
    int64_t depends_on[] = {a->pattern->id, a->dtype};
    nz_plan_key key = {"lu factors", depends_on, sizeof depends_on};
    const factors *f = nz_job_find(job, &a->buffer->plans, key);
    if (!f && (f = factorize(job, a, dtype)) && a->buffer->owned)
        nz_job_keep(job, &a->buffer->plans, key, f);
    return f;
}

typedef struct solving {
    const factors *factors;
    char *columns, *workspace;
    int64_t count, column_bytes, parts;
} solving;

/* Each part gets its own workspace in a copy of the factors' header, so the factors stay unchanged
 * and can be shared between threads. */
static void solve_parts(const void *args, nz_range parts)
{
    const solving *s = args;
    klu_l_symbolic *symbolic = s->factors->ordering->symbolic;
    klu_l_numeric numeric = *s->factors->numeric;
    klu_l_common common = settings();
    numeric.Xwork = s->workspace + parts.begin * GROUP * s->column_bytes;
    int64_t groups = nz_divide_up(s->count, GROUP);
    int64_t first = GROUP * nz_part_of(groups, s->parts, parts.begin).begin;
    int64_t count =
        nz_min(GROUP * nz_part_of(groups, s->parts, parts.end - 1).end, s->count) - first;
    double *columns = (double *)(s->columns + first * s->column_bytes);
    if (s->factors->is_complex)
        klu_zl_tsolve(symbolic, &numeric, numeric.n, count, columns, false, &common);
    else
        klu_l_tsolve(symbolic, &numeric, numeric.n, count, columns, &common);
}

static const nz_tensor *transposed_copy(nz_job *job, const nz_tensor *x)
{
    if (!x)
        return NULL;
    int last = x->rank - 1;
    return nz_job_strided_copy(job, x, (int64_t[]){x->shape[last], x->shape[0]},
                               (int64_t[]){1, x->strides[0]});
}

static const nz_tensor *solve(nz_job *job)
{
    const nz_tensor *a = job->in[0], *b = job->in[1];
    int64_t n = a->shape[0];
    if (a->shape[1] != n || b->shape[0] != n)
        return nz_job_refuse(
            job, "a must be square, with as many rows as b, but the shapes are %s and %s",
            NZ_SHAPE_OF(a), NZ_SHAPE_OF(b));
    if (nz_tensor_nnz(b) == 0)
        return b;
    nz_dtype dtype = nz_dtype_kind(a->dtype) == 'c' ? NZ_COMPLEX128 : NZ_FLOAT64;
    solving s = {factors_of(job, a, dtype), .count = b->rank == 2 ? b->shape[1] : 1,
                 .column_bytes = n * nz_dtype_size(dtype)};
    const nz_tensor *x = nz_job_cast(job, transposed_copy(job, b), dtype);
    s.parts = nz_min(nz_divide_up(s.count, GROUP), job->stream->threads);
    s.workspace = nz_job_scratch(job, s.parts * GROUP, s.column_bytes);
    if (!s.workspace)
        return NULL;
    s.columns = nz_data(x);
    nz_stream_drained(job->stream, true);
    nz_parallel_for(job->stream, s.parts,
                    nz_grain_of_bytes(nz_times(a->pattern->nnz, 16 * s.count / s.parts)),
                    solve_parts, &s);
    return x->rank == 2 ? transposed_copy(job, x) : x;
}

static nz_status infer(const nz_type *in, const nz_attr *attrs, nz_type *out)
{
    (void)attrs;
    if (in[0].rank != 2 || in[0].sparse_rank != 2 || in[1].rank < 1 || in[1].rank > 2)
        return NZ_FAIL(NZ_INVALID,
                       "a must be a matrix with no dense axes, and b a vector or a matrix");
    out->rank = in[1].rank;
    return NZ_OK;
}

const nz_op nz_op_solve = {
    .name = "solve",
    .summary = "The x for which a @ x is b, by sparse LU in double precision. A matrix is refused "
               "as singular if a pivot is lost in rounding. "
               "The ordering is kept with the pattern, and the factors with the values unless "
               "those wrap the caller's array.",
    .inputs = {{"a"}, {"b"}},
    .dtypes = NZ_INEXACT_DTYPES,
    .variants = {{"SD", NZ_DENSE, solve}},
    .infer = infer,
};

nz_status nz_solve(nz_context *ctx, const nz_tensor *a, const nz_tensor *b, nz_tensor **out)
{
    return nz_call_eagerly(ctx, &nz_op_solve, (const nz_tensor *[]){a, b}, 2, NULL, 0, out);
}
