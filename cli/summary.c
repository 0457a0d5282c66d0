/* What the command prints of a tensor's type and values. */
#include "cli/cli.h"

#include <inttypes.h>
#include <math.h>

enum { SHOWN_VALUES = 8, CHUNK_VALUES = 1024 };

/* Some of the stored values as complex128, so that a summary needs little memory. */
static nz_tensor *widen(nz_context *ctx, const nz_tensor *x, int64_t first, int64_t length)
{
    nz_dtype dtype = nz_tensor_dtype(x);
    const char *data = (const char *)nz_tensor_data(x) + first * nz_dtype_size(dtype);
    nz_tensor *chunk, *wide;
    check(nz_dense_wrap(ctx, dtype, 1, &length, data, NULL, &chunk));
    check(nz_cast(ctx, chunk, NZ_ANY_DTYPE, NZ_COMPLEX128, &wide));
    nz_tensor_release(chunk);
    return wide;
}

bool is_complex(nz_dtype dtype)
{
    return dtype == NZ_COMPLEX64 || dtype == NZ_COMPLEX128;
}

static int64_t count_values(const nz_tensor *x)
{
    int64_t count = nz_tensor_nnz(x);
    int sparse_rank = nz_tensor_sparse_rank(x);
    for (int axis = sparse_rank; sparse_rank > 0 && axis < nz_tensor_rank(x); axis++)
        if (__builtin_mul_overflow(count, nz_tensor_shape(x)[axis], &count))
            return 0; /* only an empty tensor can have such sizes */
    return count;
}

value_facts survey_values(nz_context *ctx, const nz_tensor *x)
{
    value_facts facts = {count_values(x), .least = INFINITY, .greatest = -INFINITY};
    for (int64_t first = 0; first < facts.count; first += CHUNK_VALUES) {
        int64_t length = facts.count - first < CHUNK_VALUES ? facts.count - first : CHUNK_VALUES;
        nz_tensor *wide = widen(ctx, x, first, length);
        const double complex *values = nz_tensor_data(wide);
        for (int64_t i = 0; i < length; i++) {
            double real = creal(values[i]), imaginary = cimag(values[i]);
            facts.zeros += values[i] == 0;
            facts.nans += isnan(real) || isnan(imaginary);
            facts.infinities += isinf(real) || isinf(imaginary);
            facts.least = real < facts.least ? real : facts.least;
            facts.greatest = real > facts.greatest ? real : facts.greatest;
            facts.sum += values[i];
        }
        nz_tensor_release(wide);
    }
    if (facts.least > facts.greatest || is_complex(nz_tensor_dtype(x)))
        facts.least = facts.greatest = NAN;
    return facts;
}

/* Integers get all the digits that a double is sure to hold. */
static void print_number(const char *before, double complex number, nz_dtype dtype)
{
    printf("%s %.*g", before, dtype <= NZ_UINT64 ? 15 : 9, creal(number));
    if (is_complex(dtype))
        printf("%+.9gj", cimag(number));
}

void print_values(nz_context *ctx, const nz_tensor *x, const value_facts *facts)
{
    nz_dtype dtype = nz_tensor_dtype(x);
    int64_t shown = facts->count < SHOWN_VALUES ? facts->count : SHOWN_VALUES;
    if (shown == 0)
        return;
    nz_tensor *wide = widen(ctx, x, 0, shown);
    for (int64_t i = 0; i < shown; i++)
        print_number(i ? "" : "  values", ((const double complex *)nz_tensor_data(wide))[i], dtype);
    nz_tensor_release(wide);
    if (facts->count > shown) {
        printf(" ...\n ");
        if (!isnan(facts->least)) {
            print_number(" min", facts->least, dtype);
            print_number(", max", facts->greatest, dtype);
            putchar(',');
        }
        print_number(" sum", facts->sum, dtype);
        if (facts->nans + facts->infinities > 0)
            printf("; %" PRId64 " NaN, %" PRId64 " infinite", facts->nans, facts->infinities);
    }
    putchar('\n');
}

void print_heading(const char *name, const nz_tensor *x)
{
    print_name(stdout, name);
    printf(": %s %s [", nz_layout_name(nz_tensor_layout(x)), nz_dtype_name(nz_tensor_dtype(x)));
    for (int axis = 0; axis < nz_tensor_rank(x); axis++)
        printf("%s%" PRId64, axis ? ", " : "", nz_tensor_shape(x)[axis]);
    putchar(']');
    if (nz_tensor_layout(x) != NZ_DENSE)
        printf(", %" PRId64 " %s", nz_tensor_nnz(x), nz_tensor_nnz(x) == 1 ? "entry" : "entries");
    putchar('\n');
}
