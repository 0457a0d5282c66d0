/* What the command prints about tensors and runs. */
#include "cli/cli.h"

#include <complex.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_VALUES = 8, CHUNK_VALUES = 1024 };

void time_step(const nz_step *step, void *arg)
{
    timings *times = arg;
    struct op_time *row = times->ops;
    while (row->op && strcmp(row->op, step->op) != 0 && row < times->ops + MAX_PROFILED_OPS - 1)
        row++;
    row->op = step->op;
    row->steps++;
    row->milliseconds += step->milliseconds;
}

/* Up to CHUNK_VALUES of the stored values as complex128, so that a summary needs little memory. */
static nz_tensor *widen(nz_context *ctx, const nz_tensor *x, int64_t first, int64_t count)
{
    nz_dtype dtype = nz_tensor_dtype(x);
    const char *data = (const char *)nz_tensor_data(x) + first * nz_dtype_size(dtype);
    int64_t length = count - first < CHUNK_VALUES ? count - first : CHUNK_VALUES;
    nz_tensor *chunk, *wide;
    check(nz_dense_wrap(ctx, dtype, 1, &length, data, NULL, &chunk));
    check(nz_cast(ctx, chunk, NZ_ANY_DTYPE, NZ_COMPLEX128, &wide));
    nz_tensor_release(chunk);
    return wide;
}

static bool is_complex(nz_dtype dtype)
{
    return dtype == NZ_COMPLEX64 || dtype == NZ_COMPLEX128;
}

/* Integers get all the digits that a double is sure to hold. */
static void print_number(double complex number, nz_dtype dtype)
{
    printf(" %.*g", dtype <= NZ_UINT64 ? 15 : 9, creal(number));
    if (is_complex(dtype))
        printf("%+.9gj", cimag(number));
}

static void print_values(nz_context *ctx, const nz_tensor *x, int64_t count)
{
    nz_dtype dtype = nz_tensor_dtype(x);
    double least = INFINITY, greatest = -INFINITY;
    double complex sum = 0;
    printf("  values");
    for (int64_t first = 0; first < count; first += CHUNK_VALUES) {
        nz_tensor *wide = widen(ctx, x, first, count);
        const double complex *values = nz_tensor_data(wide);
        for (int64_t i = 0, end = nz_tensor_nnz(wide); i < end; i++) {
            if (first + i < SHOWN_VALUES)
                print_number(values[i], dtype);
            least = fmin(least, creal(values[i]));
            greatest = fmax(greatest, creal(values[i]));
            sum += values[i];
        }
        nz_tensor_release(wide);
    }
    if (count > SHOWN_VALUES) {
        printf(" ...\n ");
        for (int i = 0; i < 2 && !is_complex(dtype); i++) {
            printf(i ? " max" : " min");
            print_number(i ? greatest : least, dtype);
            putchar(',');
        }
        printf(" sum");
        print_number(sum, dtype);
    }
    putchar('\n');
}

void print_tensor(nz_context *ctx, const char *name, const nz_tensor *x)
{
    int sparse_rank = nz_tensor_sparse_rank(x);
    int64_t count = sparse_rank > 0 ? nz_tensor_nnz(x) : 1;
    print_name(stdout, name);
    printf(": %s %s [", nz_layout_name(nz_tensor_layout(x)), nz_dtype_name(nz_tensor_dtype(x)));
    for (int axis = 0; axis < nz_tensor_rank(x); axis++) {
        printf("%s%" PRId64, axis ? ", " : "", nz_tensor_shape(x)[axis]);
        if (axis >= sparse_rank && __builtin_mul_overflow(count, nz_tensor_shape(x)[axis], &count))
            count = 0; /* only an empty tensor can have such sizes */
    }
    putchar(']');
    if (sparse_rank > 0)
        printf(", %" PRId64 " entries", nz_tensor_nnz(x));
    putchar('\n');
    if (count > 0)
        print_values(ctx, x, count);
}

static int compare_slowest_first(const void *left, const void *right)
{
    const struct op_time *a = left, *b = right;
    return (a->milliseconds < b->milliseconds) - (a->milliseconds > b->milliseconds);
}

void print_profile(FILE *out, timings *times)
{
    double total = 0;
    int count = 0;
    for (; count < MAX_PROFILED_OPS && times->ops[count].op; count++)
        total += times->ops[count].milliseconds;
    qsort(times->ops, count, sizeof *times->ops, compare_slowest_first);
    fprintf(out, "%-20s %6s %12s %6s\n", "op", "steps", "ms per run", "share");
    for (const struct op_time *row = times->ops; row < times->ops + count; row++)
        fprintf(out, "%-20s %6" PRId64 " %12.3f %5.1f%%\n", row->op, row->steps / times->runs,
                row->milliseconds / times->runs, 100 * row->milliseconds / total);
}

/* JSON must be UTF-8. A name that is not keeps only its ASCII. */
static json_t *name_as_json(const char *name)
{
    json_t *text = json_string(name);
    if (text)
        return text;
    char *ascii = allocate(strlen(name), 1);
    for (size_t i = 0; name[i]; i++)
        ascii[i] = (char)(name[i] & 0x80 ? '?' : name[i]);
    text = json_string(ascii);
    free(ascii);
    return text;
}

static void append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) != 0)
        fail("out of memory");
}

static json_t *describe_output(const char *name, const nz_tensor *x)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < nz_tensor_rank(x); axis++)
        append(shape, json_integer(nz_tensor_shape(x)[axis]));
    return json_pack("{so ss ss so sI}", "name", name_as_json(name), "layout",
                     nz_layout_name(nz_tensor_layout(x)), "dtype",
                     nz_dtype_name(nz_tensor_dtype(x)), "shape", shape, "nnz",
                     (json_int_t)nz_tensor_nnz(x));
}

void print_json(nz_context *ctx, const nz_program *program, nz_tensor *const *outputs,
                const timings *times)
{
    nz_context_info info = nz_context_get_info(ctx);
    json_t *list = json_array();
    for (int i = 0; i < nz_program_output_count(program); i++)
        append(list, describe_output(nz_program_output(program, i)->name, outputs[i]));
    /* No option asks for a comparison, so the last two are empty. */
    json_t *report = json_pack("{so sf sf sI sI s[] si}", "outputs", list, "first_ms",
                               times->first_ms, "median_ms", times->median_ms, "peak_bytes",
                               (json_int_t)info.peak_bytes, "kernels_run",
                               (json_int_t)(info.steps / times->runs), "compared", "mismatches", 0);
    /* main reports a write that failed. */
    if (json_dumpf(report, stdout, JSON_REAL_PRECISION(9)) != 0 && !ferror(stdout))
        fail("out of memory");
    putchar('\n');
    json_decref(report);
}
