/* nz info, and what it says of tensor files. */
#include "cli/cli.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct facts {
    value_facts values;
    const char *symmetry;

    /* The rest are of a sparse tensor. */
    row_facts rows;
    int64_t repeats;
    double density, mean_row;
} facts;

static void survey(nz_context *ctx, const nz_tensor *x, facts *f)
{
    double nnz = (double)nz_tensor_nnz(x);
    f->values = survey_values(ctx, x);
    f->symmetry = symmetry_of(ctx, x);
    if (nz_tensor_layout(x) == NZ_DENSE)
        return;
    f->rows = survey_rows(ctx, x);
    f->mean_row = nnz > 0 ? nnz / (double)f->rows.count : 0;
    f->density = nnz;
    for (int axis = 0; nnz > 0 && axis < nz_tensor_sparse_rank(x); axis++)
        f->density /= (double)nz_tensor_shape(x)[axis];
}

static void print_facts(nz_context *ctx, const char *path, const nz_tensor *x, const facts *f)
{
    print_heading(path, x);
    print_values(ctx, x, &f->values);
    if (nz_tensor_layout(x) != NZ_DENSE) {
        printf("  density: %.3g%%\n", 100 * f->density);
        printf("  row lengths: min %" PRId64 ", mean %.4g, max %" PRId64 "; %" PRId64 " of %" PRId64
               " rows are empty\n",
               f->rows.shortest, f->mean_row, f->rows.longest, f->rows.empty, f->rows.count);
        printf("  stored zeros: %" PRId64 "\n", f->values.zeros);
        printf("  repeats: %" PRId64 "%s\n", f->repeats,
               f->repeats ? " in the file, each summed into the first at its place" : "");
    } else if (f->values.count > 0) {
        printf("  zeros: %" PRId64 " of %" PRId64 "\n", f->values.zeros, f->values.count);
    }
    if (f->symmetry)
        printf("  symmetry: %s\n",
               strcmp(f->symmetry, "pattern") == 0 ? "of the pattern only" : f->symmetry);
}

static json_t *facts_as_json(const char *path, const nz_tensor *x, const facts *f)
{
    const value_facts *v = &f->values;
    json_t *object = tensor_as_json(path, x), *sum = real_as_json(creal(v->sum));
    if (is_complex(nz_tensor_dtype(x)))
        sum = json_pack("[oo]", sum, real_as_json(cimag(v->sum)));
    put(object, "values",
        json_pack("{so so so sI sI sI}", "min", real_as_json(v->least), "max",
                  real_as_json(v->greatest), "sum", sum, "zeros", (json_int_t)v->zeros, "nan",
                  (json_int_t)v->nans, "infinite", (json_int_t)v->infinities));
    put(object, "symmetry", f->symmetry ? json_string(f->symmetry) : json_null());
    if (nz_tensor_layout(x) == NZ_DENSE)
        return object;
    put(object, "density", json_real(f->density));
    put(object, "row_lengths",
        json_pack("{sI sf sI sI}", "min", (json_int_t)f->rows.shortest, "mean", f->mean_row, "max",
                  (json_int_t)f->rows.longest, "empty", (json_int_t)f->rows.empty));
    put(object, "repeats", json_integer(f->repeats));
    return object;
}

static void describe_tensor(nz_context *ctx, const char *path, nz_read_options options, bool json)
{
    facts f = {0};
    options.repeats = &f.repeats;
    nz_tensor *x = read_tensor(ctx, path, options);
    begin_progress("examining", path);
    survey(ctx, x, &f);
    end_progress();
    if (json)
        print_json(facts_as_json(path, x, &f));
    else
        print_facts(ctx, path, x, &f);
    nz_tensor_release(x);
}

/* `list` is NULL for text. */
static void list_tensor(const char *name, const nz_tensor *x, void *list)
{
    if (list) {
        append(list, x ? tensor_as_json(name, x)
                       : json_pack("{so so}", "name", name_as_json(name), "problem",
                                   name_as_json(nz_last_error())));
        return;
    }
    fputs("  ", stdout);
    if (x) {
        print_heading(name, x);
        return;
    }
    print_name(stdout, name);
    printf(": cannot be read: %s\n", nz_last_error());
}

static void list_tensors(nz_context *ctx, const char *path, int count, bool json)
{
    json_t *list = json ? json_array() : NULL;
    if (!json) {
        print_name(stdout, path);
        printf(": %d tensors%s\n", count, count ? "; --read name=TENSOR describes one" : "");
    }
    check(nz_tensors_read(ctx, path, list_tensor, list));
    if (json)
        print_json(json_pack("{so so}", "name", name_as_json(path), "tensors", list));
}

int info_command(nz_context *ctx, const arguments *args)
{
    const char *path = args->operands.items[0];
    nz_read_options options = sole_read_options(args);
    int count = count_tensors(ctx, path, &options);
    if (is_program_file(path))
        describe_program(ctx, path, args);
    else if (count != 1)
        list_tensors(ctx, path, count, args->json);
    else
        describe_tensor(ctx, path, options, args->json);
    return EXIT_SUCCESS;
}
