/* Products, add and transpose against CXSparse, on real matrices. CXSparse works in complex double
 * precision throughout, once on the values and once on their sizes, which bound the rounding. */
#include "tests/numbers.h"
#include "tests/reference.h"

#include <cs.h>
#include <stdio.h>

enum { WIDTH = 19 };

typedef struct matrix {
    cs_ci *values, *sizes;
} matrix;

static void free_matrix(matrix a)
{
    cs_ci_spfree(a.values);
    cs_ci_spfree(a.sizes);
}

static double complex element(const nz_tensor *x, int64_t i)
{
    return (double complex)load_number(nz_tensor_dtype(x), nz_tensor_data(x), i);
}

static cs_ci *compressed(const nz_tensor *x, bool sizes)
{
    entry_list list = entries_of(x);
    const int64_t *shape = nz_tensor_shape(x);
    cs_ci *triplets = cs_ci_spalloc((int)shape[0], (int)shape[1], (int)list.count, true, true);
    for (int64_t i = 0; i < list.count; i++)
        assert_true(cs_ci_entry(triplets, (int)list.items[i].at[0], (int)list.items[i].at[1],
                                sizes ? cabs(element(x, i)) : element(x, i)));
    cs_ci *a = cs_ci_compress(triplets);
    cs_ci_spfree(triplets);
    return a;
}

static matrix matrix_of(const nz_tensor *x)
{
    return (matrix){compressed(x, false), compressed(x, true)};
}

/* A negative flag asks for no conjugation. Each column comes out sorted. */
static matrix transposed(matrix a)
{
    return (matrix){cs_ci_transpose(a.values, -1), cs_ci_transpose(a.sizes, -1)};
}

/* The sorted rows of a, which is freed. */
static matrix into_rows(matrix a)
{
    matrix rows = transposed(a);
    free_matrix(a);
    return rows;
}

/* The error allowed is `relative` times the sum of the terms' sizes, plus `absolute`. */
typedef struct bound {
    double relative, absolute;
} bound;

/* Both sides round, by about the root of the most terms in a sum. A factor may underflow. */
static bound bound_for(matrix a, matrix a_transposed, nz_dtype dtype)
{
    int terms = 0;
    for (int j = 0; j < a_transposed.sizes->n; j++)
        terms = CS_MAX(terms, a_transposed.sizes->p[j + 1] - a_transposed.sizes->p[j]);
    bool single = part_dtype(dtype) == NZ_FLOAT32;
    return (bound){2 * (3 + sqrt(terms)) * (single ? FLT_EPSILON : DBL_EPSILON),
                   (1 + cs_ci_norm(a.sizes)) * (single ? FLT_MIN : DBL_MIN)};
}

static void assert_close(const nz_tensor *x, int64_t i, double complex wanted, double complex size,
                         bound allowed)
{
    double complex got = element(x, i);
    double error = allowed.relative * creal(size) + allowed.absolute;
    if (!(fabs(creal(got - wanted)) <= error && fabs(cimag(got - wanted)) <= error))
        fail_msg("%s %s value %ld is %.17g%+.17gi, not %.17g%+.17gi",
                 nz_layout_name(nz_tensor_layout(x)), nz_dtype_name(nz_tensor_dtype(x)), (long)i,
                 creal(got), cimag(got), creal(wanted), cimag(wanted));
}

static void assert_rows(const nz_tensor *x, nz_layout layout, matrix rows, bound allowed)
{
    const cs_ci *wanted = rows.values;
    int count = wanted->p[wanted->n];
    assert_int_equal(nz_tensor_layout(x), layout);
    assert_int_equal(nz_tensor_index_dtype(x), NZ_INT32);
    assert_shape(x, wanted->n, wanted->m);
    assert_int_equal(nz_tensor_nnz(x), count);
    const int32_t *indices = nz_tensor_indices(x);
    assert_memory_equal(indices + (layout == NZ_COO ? count : 0), wanted->i, count * sizeof(int));
    for (int row = 0; row < wanted->n; row++)
        for (int i = wanted->p[row]; i < wanted->p[row + 1]; i++) {
            if (layout == NZ_COO
                    ? indices[i] != row
                    : i < nz_tensor_offsets(x)[row] || i >= nz_tensor_offsets(x)[row + 1])
                fail_msg("entry %d is not in row %d", i, row);
            assert_close(x, i, wanted->x[i], rows.sizes->x[i], allowed);
        }
}

static void assert_times_dense(const nz_tensor *result, matrix a, const nz_tensor *y, bound allowed)
{
    int rows = a.values->m, inner = a.values->n;
    int64_t width = nz_tensor_nnz(y) / inner;
    assert_int_equal(nz_tensor_layout(result), NZ_DENSE);
    assert_int_equal(nz_tensor_nnz(result), rows * width);
    for (int64_t j = 0; j < width; j++) {
        double complex *column = zeroed(inner, 2 * sizeof *column), *sizes = column + inner;
        double complex *sums = zeroed(rows, 2 * sizeof *sums);
        for (int k = 0; k < inner; k++) {
            column[k] = element(y, k * width + j);
            sizes[k] = cabs(column[k]);
        }
        assert_true(cs_ci_gaxpy(a.values, column, sums));
        assert_true(cs_ci_gaxpy(a.sizes, sizes, sums + rows));
        for (int i = 0; i < rows; i++)
            assert_close(result, i * width + j, sums[i], sums[rows + i], allowed);
    }
}

static nz_tensor *random_operand(nz_dtype dtype, int rank, const int64_t *shape)
{
    int64_t count = shape[0] * (rank == 2 ? shape[1] : 1);
    void *data = zeroed(count, nz_dtype_size(dtype));
    for (int64_t i = 0; i < count; i++) {
        real first = random_real();
        nz_wide_store(dtype, data, i, nz_wide_of(first, random_real()));
    }
    return RESULT(nz_dense_copy, dtype, rank, shape, data);
}

static nz_tensor *called(const char *op, nz_tensor *x, nz_tensor *y, const char *flag)
{
    nz_tensor *out;
    nz_attr attr = {flag, NZ_ATTR_BOOL, .ints = {true}};
    assert_ok(nz_op_call(ctx, op, (nz_tensor *[]){x, y}, 2, &attr, flag != NULL, &out, 1));
    return keep(out);
}

static nz_tensor *in_form(const nz_tensor *coo, nz_layout layout, nz_dtype dtype)
{
    nz_tensor *x = RESULT(nz_cast, coo, NZ_INT32, dtype);
    return layout == NZ_CSR ? RESULT(nz_to_sparse_csr, x) : x;
}

/* x with each entry moved one column on, so that the two patterns overlap in part. */
static nz_tensor *shifted(const nz_tensor *x)
{
    entry_list list = entries_of(x);
    for (int64_t i = 0; i < list.count; i++)
        list.items[i].at[1] = (list.items[i].at[1] + 1) % nz_tensor_shape(x)[1];
    return construct(storages[0], list, RESULT(nz_values, x), 2, nz_tensor_shape(x));
}

/* With b = shifted(a). The last two are held as rows. */
typedef struct answers {
    matrix a, a_transposed, sum, product;
} answers;

static answers answers_for(const nz_tensor *x, const nz_tensor *y)
{
    matrix a = matrix_of(x), b = matrix_of(y), b_transposed = transposed(b);
    answers all = {
        a, transposed(a),
        into_rows((matrix){cs_ci_add(a.values, b.values, 1, 1), cs_ci_add(a.sizes, b.sizes, 1, 1)}),
        into_rows((matrix){cs_ci_multiply(a.values, b_transposed.values),
                           cs_ci_multiply(a.sizes, b_transposed.sizes)})};
    free_matrix(b);
    free_matrix(b_transposed);
    return all;
}

static void check_ops(nz_tensor *x, nz_tensor *y, const answers *wanted)
{
    nz_layout layout = nz_tensor_layout(x);
    nz_dtype dtype = nz_tensor_dtype(x);
    const int64_t *shape = nz_tensor_shape(x);
    bound by_row = bound_for(wanted->a, wanted->a_transposed, dtype);
    bound by_column = bound_for(wanted->a_transposed, wanted->a, dtype);
    matrix columns = transposed(wanted->a_transposed);
    assert_rows(RESULT(nz_transpose, x, NULL), layout, columns, by_row);
    free_matrix(columns);
    assert_rows(RESULT(nz_add, x, y), layout, wanted->sum, by_row);
    assert_rows(layout == NZ_CSR ? called("matmul", x, RESULT(nz_transpose, y, NULL), NULL)
                                 : called("matmul", x, y, "transpose_y"),
                layout, wanted->product, by_row);
    nz_tensor *vector = random_operand(dtype, SHAPE(shape[1]));
    assert_times_dense(called("mv", x, vector, NULL), wanted->a, vector, by_row);
    nz_tensor *block = random_operand(dtype, SHAPE(shape[1], WIDTH));
    assert_times_dense(called("matmul", x, block, NULL), wanted->a, block, by_row);
    block = random_operand(dtype, SHAPE(shape[0], 3));
    assert_times_dense(called("matmul", x, block, "transpose_x"), wanted->a_transposed, block,
                       by_column);
}

/* Each layout and each precision is taken once. They pair up differently from file to file. */
static void check_file(void **state)
{
    static int turn;
    char name[100];
    snprintf(name, sizeof name, "matrices/%s.mtx", (const char *)*state);
    nz_tensor *x = RESULT(nz_tensor_read, data_path(name), NULL), *y = shifted(x);
    bool real_valued = !nz_is_complex(nz_tensor_dtype(x));
    answers wanted = answers_for(x, y);
    turn++;
    for (int single = 0; single < 2; single++) {
        nz_layout layout = (single + turn) % 2 ? NZ_COO : NZ_CSR;
        nz_dtype dtype = single ? (real_valued ? NZ_FLOAT32 : NZ_COMPLEX64)
                                : (real_valued ? NZ_FLOAT64 : NZ_COMPLEX128);
        check_ops(in_form(x, layout, dtype), in_form(y, layout, dtype), &wanted);
    }
    free_matrix(wanted.a);
    free_matrix(wanted.a_transposed);
    free_matrix(wanted.sum);
    free_matrix(wanted.product);
}

int main(void)
{
    /* young1c is complex, and comes twice so that it meets every pairing. */
    static char *const names[] = {"young1c",
                                  "young1c",
                                  "Franz6_id1959_aug",
                                  "bayer10",
                                  "bcspwr10",
                                  "bcsstk13",
                                  "Groebner_id2003_aug",
                                  "ca-CondMat",
                                  "cryg2500",
                                  "hangGlider_2",
                                  "karate",
                                  "lp_e226",
                                  "rajat01",
                                  "west0067",
                                  "zenios"};
    struct CMUnitTest tests[COUNT_OF(names)];
    for (int i = 0; i < COUNT_OF(names); i++)
        tests[i] = (struct CMUnitTest){names[i], check_file, begin_test, end_test, names[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
