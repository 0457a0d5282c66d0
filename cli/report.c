/* What the command prints about tensors and runs. */
#include "cli/cli.h"

#include <complex.h>
#include <inttypes.h>
#include <json-c/json.h>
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

static void print_number(double complex number, bool is_complex)
{
    printf(" %.9g", creal(number));
    if (is_complex)
        printf("%+.9gj", cimag(number));
}

static void print_values(nz_context *ctx, const nz_tensor *x, int64_t count)
{
    bool is_complex = nz_tensor_dtype(x) == NZ_COMPLEX64 || nz_tensor_dtype(x) == NZ_COMPLEX128;
    double least = INFINITY, greatest = -INFINITY;
    double complex sum = 0;
    printf("  values");
    for (int64_t first = 0; first < count; first += CHUNK_VALUES) {
        nz_tensor *wide = widen(ctx, x, first, count);
        const double complex *values = nz_tensor_data(wide);
        for (int64_t i = 0, end = nz_tensor_nnz(wide); i < end; i++) {
            if (first + i < SHOWN_VALUES)
                print_number(values[i], is_complex);
            least = fmin(least, creal(values[i]));
            greatest = fmax(greatest, creal(values[i]));
            sum += values[i];
        }
        nz_tensor_release(wide);
    }
    if (count > SHOWN_VALUES) {
        printf(" ...\n ");
        if (!is_complex)
            printf(" min %.9g, max %.9g,", least, greatest);
        printf(" sum");
        print_number(sum, is_complex);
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

static json_object *describe_output(const char *name, const nz_tensor *x)
{
    json_object *output = json_object_new_object(), *shape = json_object_new_array();
    for (int axis = 0; axis < nz_tensor_rank(x); axis++)
        json_object_array_add(shape, json_object_new_int64(nz_tensor_shape(x)[axis]));
    json_object_object_add(output, "name", json_object_new_string(name));
    json_object_object_add(output, "layout",
                           json_object_new_string(nz_layout_name(nz_tensor_layout(x))));
    json_object_object_add(output, "dtype",
                           json_object_new_string(nz_dtype_name(nz_tensor_dtype(x))));
    json_object_object_add(output, "shape", shape);
    json_object_object_add(output, "nnz", json_object_new_int64(nz_tensor_nnz(x)));
    return output;
}

void print_json(nz_context *ctx, const nz_program *program, nz_tensor *const *outputs,
                const timings *times)
{
    json_object *report = json_object_new_object(), *list = json_object_new_array();
    for (int i = 0; i < nz_program_output_count(program); i++)
        json_object_array_add(list,
                              describe_output(nz_program_output(program, i)->name, outputs[i]));
    json_c_set_serialization_double_format("%.6f", JSON_C_OPTION_GLOBAL);
    json_object_object_add(report, "outputs", list);
    json_object_object_add(report, "first_ms", json_object_new_double(times->first_ms));
    json_object_object_add(report, "median_ms", json_object_new_double(times->median_ms));
    json_object_object_add(report, "peak_bytes",
                           json_object_new_int64(nz_context_get_info(ctx).peak_bytes));
    json_object_object_add(report, "kernels_run",
                           json_object_new_int64(nz_context_get_info(ctx).steps / times->runs));
    /* No option asks for a comparison, so these two are empty. */
    json_object_object_add(report, "compared", json_object_new_array());
    json_object_object_add(report, "mismatches", json_object_new_int(0));
    puts(json_object_to_json_string_ext(report,
                                        JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(report);
}
