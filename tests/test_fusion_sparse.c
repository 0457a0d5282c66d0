/* Attention and pruned products that are written as separate ops run as one step, and give what
 * those ops do. */
#include "tests/reference.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const storage csr = {NZ_CSR, NZ_INT32, false}, wide_coo = {NZ_COO, NZ_INT64, true};

/* The inputs q, k, v and m. */
typedef struct operands {
    nz_tensor *q, *k, *v, *m;
} operands;

typedef struct outcome {
    nz_status status;
    nz_tensor *result;
    char steps[512];
} outcome;

static void note_step(const nz_step *step, void *arg)
{
    outcome *o = arg;
    size_t used = strlen(o->steps);
    snprintf(o->steps + used, sizeof o->steps - used, "%s%s", used ? " " : "", step->op);
}

static outcome run(const char *body, operands in, bool fuse)
{
    char text[512];
    nz_program *program;
    outcome o = {NZ_OK};
    snprintf(text, sizeof text, "inputs = [q, k, v, m]\n%s", body);
    assert_ok(nz_program_load_memory(ctx, NZ_PROGRAM_TEXT, text, strlen(text),
                                     &(nz_load_options){.no_fuse = !fuse}, &program));
    nz_tensor *inputs[] = {in.q, in.k, in.v ? in.v : in.q, in.m ? in.m : in.q};
    o.status = nz_program_observe(program, inputs, COUNT_OF(inputs), &o.result, 1, note_step, &o);
    nz_program_release(program);
    if (o.result)
        keep(o.result);
    return o;
}

/* Some step of the fused run must have `words` in its name. */
static nz_tensor *run_fused(const char *body, operands in, const char *words)
{
    outcome o = run(body, in, true);
    assert_ok(o.status);
    if (!strstr(o.steps, words))
        fail_msg("%s\nran as '%s', without '%s'", body, o.steps, words);
    return o.result;
}

/* An output is a mean of values below 1, whose weights have the error of a score. */
static void check_attention(const char *body, operands in, const char *words)
{
    nz_tensor *fused = run_fused(body, in, words);
    if (!needs_checking(fused))
        return;
    nz_tensor *plain = run(body, in, false).result;
    double bound = 16 * (nz_tensor_dtype(plain) == NZ_FLOAT32 ? FLT_EPSILON : DBL_EPSILON);
    const double *got = doubles_of(fused), *wanted = doubles_of(plain);
    check_shape_is(fused, nz_tensor_rank(plain), nz_tensor_shape(plain), __FILE__, __LINE__);
    for (int64_t i = 0; i < stored_count(plain); i++)
        if (isnan(wanted[i]) ? !isnan(got[i])
                             : got[i] != wanted[i] && !(fabs(got[i] - wanted[i]) <= bound))
            fail_msg("%s\nelement %d is %.17g, not %.17g", body, (int)i, got[i], wanted[i]);
}

#define FUSED "softmax+matmul"

/* Row 0 is full, every ninth is empty, rows 16 to 31 make a tile, and the rest are thin. */
static nz_tensor *mask_of(storage form, int rank, const int64_t *shape)
{
    int64_t rows = shape[rank - 2], columns = shape[rank - 1], batches = rank > 2 ? shape[0] : 1;
    entry_list list = {zeroed(batches * rows * columns, sizeof(entry))};
    for (int64_t cell = 0; cell < batches * rows * columns; cell++) {
        int64_t batch = cell / columns / rows, i = cell / columns % rows, j = cell % columns;
        if (i == 0 || (i % 9 != 8 && (i / 16 == 1 ? j < 12 && j != i % 16 : !random_below(40))))
            list.items[list.count++] = rank > 2 ? (entry){{batch, i, j}} : (entry){{i, j}};
    }
    return random_values_at(form, NZ_FLOAT32, list, 0, rank, shape);
}

static operands dot_operands(storage form, nz_dtype dtype, int64_t keys)
{
    return (operands){random_dense(dtype, SHAPE(36, 5)), random_dense(dtype, SHAPE(keys, 5)),
                      random_dense(dtype, SHAPE(keys, 19)), mask_of(form, SHAPE(36, keys))};
}

/* Elements 2, 2 + step and so on become `value`. */
static nz_tensor *spoiled(const nz_tensor *x, double value, int64_t step)
{
    double *elements = doubles_of(x);
    for (int64_t i = 2; i < stored_count(x); i += step)
        elements[i] = value;
    return dense(nz_tensor_dtype(x), nz_tensor_rank(x), nz_tensor_shape(x), stored_count(x),
                 elements);
}

#define DOTS "masked_matmul(q, k, m, transpose_y=True)"
#define TERMS "mask_as(q, m) + mask_as(k, m)"
#define GAT "softmax(leaky_relu(" TERMS ", alpha=0.2), axis=1) @ v"

static operands gat_operands(storage form, nz_dtype dtype, int64_t keys, int64_t heads,
                             int64_t width)
{
    return (operands){random_dense(dtype, SHAPE(20, 1, heads)),
                      random_dense(dtype, SHAPE(1, keys, heads)),
                      random_dense(dtype, SHAPE(keys, heads, width)), mask_of(form, SHAPE(20, keys))};
}

ON_EVERY_KERNEL(dot_products_in_rows_and_tiles)
{
    check_attention("softmax(tanh(" DOTS " * -2)) @ v", dot_operands(csr, dtype, 270), FUSED);
}

ON_EVERY_KERNEL(added_terms_for_any_heads)
{
    static const int64_t sizes[][3] = {{270, 1, 9}, {270, 3, 5}, {30, 8, 8}, {140, 17, 1}, {9, 2, 80}};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        check_attention(GAT, gat_operands(csr, dtype, sizes[i][0], sizes[i][1], sizes[i][2]), FUSED);
}

/* A key that a row lacks must not reach it, nor a head the one beside it. */
ON_EVERY_KERNEL(numbers_that_are_not_finite)
{
    static const double odd[] = {NAN, INFINITY, -INFINITY};
    operands dots = dot_operands(csr, dtype, 24), terms = gat_operands(csr, dtype, 24, 3, 2);
    for (int i = 0; i < COUNT_OF(odd); i++) {
        operands in = dots;
        in.k = spoiled(in.k, odd[i], 71);
        check_attention("softmax(" DOTS ") @ v", in, FUSED);
        in = terms;
        in.q = spoiled(in.q, odd[i], 23);
        in.k = spoiled(in.k, odd[i], 31);
        in.v = spoiled(in.v, odd[i], 100);
        check_attention(GAT, in, FUSED);
    }
}

static void check_pruned(const char *body, operands in)
{
    nz_tensor *fused = run_fused(body, in, "+drop_zeros");
    if (!needs_checking(fused))
        return;
    nz_tensor *plain = run(body, in, false).result;
    assert_int_equal(nz_tensor_layout(fused), nz_tensor_layout(plain));
    assert_int_equal(nz_tensor_index_dtype(fused), nz_tensor_index_dtype(plain));
    assert_entries(fused, entries_of(plain), plain);
}

#define KEEPS_FEW "drop_zeros(relu(scale(q @ k, bias=-0.5)))"

/* Listed columns, bitsets and tiles. The first two outgrow their first shelves. */
ON_EVERY_KERNEL(products_that_keep_few_entries_or_all)
{
    static const int64_t sizes[][5] = {
        {150, 200, 3000, 1100, 1500}, {70, 60, 600, 150, 1900}, {40, 14, 75, 1200, 330}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const int64_t *n = sizes[i];
        operands in = {random_sparse(i == 1 ? wide_coo : csr, dtype, n[3], 0, SHAPE(n[0], n[1])),
                       random_sparse(csr, dtype, n[4], 0, SHAPE(n[1], n[2]))};
        check_pruned(KEEPS_FEW, in);
        check_pruned("drop_zeros(q @ k)", in);
    }
}
