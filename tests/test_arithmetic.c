/* relu, scale, add and batch_norm. */
#include "tests/reference.h"

#include <math.h>

static const storage coo = {NZ_COO, NZ_INT32, true};

static void check_value_ops(nz_tensor *x)
{
    nz_attr bias_first[] = {{"scale", NZ_ATTR_INT, .ints = {-3}},
                            {"bias", NZ_ATTR_REAL, .reals = {0.7}},
                            {"bias_after_scale", NZ_ATTR_BOOL, .ints = {false}}};
    nz_tensor *results[] = {RESULT(nz_relu, x), RESULT(nz_scale, x, 1.3, -0.2),
                            RESULT(call_by_name, "scale", x, COUNT_OF(bias_first), bias_first)};
    int64_t count = stored_count(x);
    for (int op = 0; op < COUNT_OF(results); op++) {
        assert_ptr_equal(nz_tensor_indices(results[op]), nz_tensor_indices(x));
        if (!needs_checking(results[op]))
            continue;
        total *wanted = zeroed(count, sizeof *wanted);
        for (int64_t i = 0; i < count; i++) {
            double value = value_at(x, i);
            if (op == 0) {
                wanted[i].value = fmax(value, 0);
            } else {
                add_term(&wanted[i], value * (op == 1 ? 1.3 : -3));
                add_term(&wanted[i], op == 1 ? -0.2 : 0.7 * -3);
            }
        }
        assert_totals(results[op], count, wanted);
    }
}

ON_EVERY_KERNEL(relu_and_scale_touch_stored_values_only)
{
    for (int64_t count = 0; count <= 70; count++)
        check_value_ops(random_dense(dtype, SHAPE(count)));
    check_value_ops(random_dense(dtype, SHAPE(331, 307)));
    check_value_ops(random_sparse(coo, dtype, 30, 1, SHAPE(9, 8, 7)));
    for (int s = 0; s < STORAGES; s++)
        check_value_ops(random_sparse(storages[s], dtype, 30, 0, SHAPE(9, 8)));
}

/* The values repeat, so that they meet both a loop's vector body and its tail. */
ON_EVERY_KERNEL(nan_and_infinity_pass_through)
{
    enum { KINDS = 3, COUNT = 23 * KINDS };
    static const double given[KINDS] = {NAN, INFINITY, -INFINITY};
    double *values = zeroed(COUNT, sizeof *values);
    for (int i = 0; i < COUNT; i++)
        values[i] = given[i % KINDS];
    nz_tensor *x = dense(dtype, SHAPE(1, COUNT), COUNT, values);
    nz_tensor *ones = RESULT(nz_scale, random_dense(dtype, SHAPE(COUNT)), 0, 1);
    const struct {
        nz_tensor *result;
        double wanted[KINDS];
    } cases[] = {{RESULT(nz_relu, x), {NAN, INFINITY, 0}},
                 {RESULT(nz_scale, x, -2, 1), {NAN, -INFINITY, INFINITY}},
                 {RESULT(nz_scale, x, 0, 1), {NAN, NAN, NAN}},
                 {RESULT(nz_add, x, vector_of(dtype, NUMBERS(INFINITY))), {NAN, INFINITY, NAN}},
                 {RESULT(nz_batch_norm, x, ones, ones, ones, ones, 0), {NAN, INFINITY, -INFINITY}}};
    for (int c = 0; c < COUNT_OF(cases); c++) {
        for (int i = 0; i < COUNT; i++)
            values[i] = cases[c].wanted[i % KINDS];
        check_values(cases[c].result, COUNT, values, __FILE__, __LINE__);
    }
}

/* The element of x that broadcasts to element i of `result`. */
static double broadcast_at(const nz_tensor *x, const nz_tensor *result, int64_t i)
{
    int64_t position = 0, stride = 1;
    for (int back = 1; back <= nz_tensor_rank(x); back++) {
        int64_t size = nz_tensor_shape(x)[nz_tensor_rank(x) - back];
        int64_t full = nz_tensor_shape(result)[nz_tensor_rank(result) - back];
        position += i % full % size * stride;
        stride *= size;
        i /= full;
    }
    return value_at(x, position);
}

/* One addition is correctly rounded, so the sums are exact to the dtype. */
static void assert_sum(const nz_tensor *sum, int64_t i, double left, double right)
{
    double wanted = nz_tensor_dtype(sum) == NZ_FLOAT32 ? (float)(left + right) : left + right;
    if (value_at(sum, i) != wanted)
        fail_msg("value %ld is %.17g, not %.17g", (long)i, value_at(sum, i), wanted);
}

static nz_tensor *check_dense_add(const nz_tensor *x, const nz_tensor *y)
{
    nz_tensor *sum = RESULT(nz_add, x, y);
    int64_t count = needs_checking(sum) ? stored_count(sum) : 0;
    for (int64_t i = 0; i < count; i++)
        assert_sum(sum, i, broadcast_at(x, sum, i), broadcast_at(y, sum, i));
    assert_same_bits(RESULT(nz_add, y, x), sum);
    return sum;
}

ON_EVERY_KERNEL(dense_add_broadcasts)
{
    const int64_t full[] = {2, 3, 19};
    for (int ones = 0; ones < 64; ones++) {
        int64_t shapes[2][3];
        for (int bit = 0; bit < 6; bit++)
            shapes[bit / 3][bit % 3] = ones >> bit & 1 ? 1 : full[bit % 3];
        check_dense_add(random_dense(dtype, 3, shapes[0]), random_dense(dtype, 3, shapes[1]));
    }
    nz_tensor *large = random_dense(dtype, SHAPE(7, 101, 103));
    nz_tensor *scalar = random_dense(dtype, 0, NULL), *row = random_dense(dtype, SHAPE(103));
    assert_shape(check_dense_add(large, row), 7, 101, 103);
    assert_shape(check_dense_add(random_dense(dtype, SHAPE(500, 1)), row), 500, 103);
    assert_shape(check_dense_add(random_dense(dtype, SHAPE(0, 1)), row), 0, 103);
    assert_int_equal(nz_tensor_rank(check_dense_add(scalar, scalar)), 0);
    check_dense_add(large, scalar);
}

static void check_union(const nz_tensor *x, const nz_tensor *y)
{
    nz_tensor *sum = RESULT(nz_add, x, y);
    assert_int_equal(nz_tensor_layout(sum), nz_tensor_layout(x));
    bool narrow = nz_tensor_index_dtype(x) == NZ_INT32 && nz_tensor_index_dtype(y) == NZ_INT32;
    assert_int_equal(nz_tensor_index_dtype(sum), narrow ? NZ_INT32 : NZ_INT64);
    if (!needs_checking(sum))
        return;
    /* No random value is 0, so the cells with entries are those that are not 0. */
    const double *left = reference_to_dense(x), *right = reference_to_dense(y);
    const int64_t *shape = nz_tensor_shape(x);
    int64_t width = nz_tensor_rank(x) > 2 ? shape[2] : 1, count = 0;
    entry_list got = entries_of(sum);
    for (int64_t cell = 0; cell < shape[0] * shape[1]; cell++) {
        if (left[cell * width] == 0 && right[cell * width] == 0)
            continue;
        assert_true(count < got.count);
        assert_true(same_place(&got.items[count], &(entry){{cell / shape[1], cell % shape[1]}}));
        for (int64_t c = 0; c < width; c++)
            assert_sum(sum, count * width + c, left[cell * width + c], right[cell * width + c]);
        count++;
    }
    assert_int_equal(got.count, count);
}

ON_EVERY_KERNEL(sparse_add_gives_the_sorted_union)
{
    for (int s = 0; s < STORAGES; s++) {
        nz_tensor *x = random_sparse(storages[s], dtype, 40, 0, SHAPE(12, 9));
        for (int other = 0; other < COO_STORAGES; other++) {
            storage form = storages[s - s % COO_STORAGES + other];
            nz_tensor *y = random_sparse(form, dtype, 30L * other, 0, SHAPE(12, 9));
            check_union(x, y);
            check_union(y, x);
            check_union(RESULT(nz_scale, x, 2, 0), y);
        }
    }
    check_union(random_sparse(coo, dtype, 9000, 1, SHAPE(150, 140, 3)),
                random_sparse(coo, dtype, 7000, 1, SHAPE(150, 140, 3)));
}

ON_EVERY_KERNEL(add_on_one_pattern_keeps_it_and_its_zeros)
{
    for (int s = 0; s < STORAGES; s++) {
        nz_tensor *x = random_sparse(storages[s], dtype, 70, 0, SHAPE(2, 12, 9));
        nz_tensor *y = RESULT(nz_relu, RESULT(nz_scale, x, -1, 0)), *sum = RESULT(nz_add, x, y);
        assert_ptr_equal(nz_tensor_indices(sum), nz_tensor_indices(x));
        assert_same_bits(sum, RESULT(nz_relu, x));
    }
}

ON_EVERY_KERNEL(a_bias_reaches_stored_entries_only)
{
    nz_tensor *x = random_sparse(coo, dtype, 900, 2, SHAPE(50, 40, 3, 17));
    nz_tensor *biases[] = {random_dense(dtype, SHAPE(17)), random_dense(dtype, SHAPE(3, 1)),
                           random_dense(dtype, SHAPE(3, 17)), random_dense(dtype, SHAPE(1))};
    for (int i = 0; i < COUNT_OF(biases); i++) {
        nz_tensor *sum = RESULT(nz_add, x, biases[i]);
        assert_ptr_equal(nz_tensor_indices(sum), nz_tensor_indices(x));
        assert_same_bits(RESULT(nz_values, sum), check_dense_add(RESULT(nz_values, x), biases[i]));
    }
}

static void sums_that_do_not_fit_are_refused(void **state)
{
    (void)state;
    nz_dtype dtype = NZ_FLOAT32;
    nz_tensor *x = random_sparse(coo, dtype, 5, 0, SHAPE(4, 3)), *full = RESULT(nz_to_dense, x);
    nz_tensor *rows = RESULT(nz_to_sparse_coo, full, 1), *four = random_dense(dtype, SHAPE(4));
    assert_refused(NZ_INVALID, "[4, 3] and [4] do not broadcast", nz_add, full, four);
    assert_refused(NZ_INVALID, "[4, 3] and [3, 4] differ", nz_add, x,
                   RESULT(nz_transpose, x, NULL));
    assert_refused(NZ_INVALID, "2 of them sparse, but y has 2 and 1", nz_add, x, rows);
    assert_refused(NZ_INVALID, "bias of shape [4] does not fit", nz_add, rows, four);
    assert_refused(NZ_INVALID, "to_dense", nz_add, x, full);
    assert_refused(NZ_INVALID, "mask_as", nz_add, full, x);
    assert_refused(NZ_UNSUPPORTED, "to_dense", nz_add, RESULT(nz_to_sparse_csr, x), full);
}

/* `inner` is the number of elements from one channel to the next. */
static void check_norm(nz_tensor *x, int64_t channels, int64_t inner, bool affine)
{
    nz_dtype dtype = nz_tensor_dtype(x);
    /* With so large a mean, x * gain + constant would lose digits that the tolerance needs. */
    nz_tensor *mean = RESULT(nz_scale, random_dense(dtype, SHAPE(channels)), 1, 1000);
    nz_tensor *variance = RESULT(nz_scale, random_dense(dtype, SHAPE(channels)), 1, 1);
    nz_tensor *scale = affine ? random_dense(dtype, SHAPE(channels)) : NULL;
    nz_tensor *bias = affine ? random_dense(dtype, SHAPE(channels)) : NULL;
    nz_tensor *in[] = {RESULT(nz_scale, x, 1, 1000), mean, variance, scale, bias}, *y;
    nz_attr attrs[] = {{"epsilon", NZ_ATTR_REAL, .reals = {0.01}},
                       {"data_layout", NZ_ATTR_TEXT, .text = "NCHW"}};
    assert_ok(inner > 1 ? nz_op_call(ctx, "batch_norm", in, COUNT_OF(in), attrs, 2, &y, 1)
                        : nz_batch_norm(ctx, in[0], mean, variance, scale, bias, 0.01, &y));
    assert_ptr_equal(nz_tensor_indices(keep(y)), nz_tensor_indices(x));
    if (!needs_checking(y))
        return;
    int64_t count = stored_count(x);
    total *wanted = zeroed(count, sizeof *wanted);
    for (int64_t i = 0; i < count; i++) {
        int64_t c = i / inner % channels;
        double normal =
            (value_at(in[0], i) - value_at(mean, c)) / sqrt(value_at(variance, c) + 0.01);
        add_term(&wanted[i], affine ? normal * value_at(scale, c) : normal);
        add_term(&wanted[i], affine ? value_at(bias, c) : 0);
    }
    assert_totals(y, count, wanted);
}

ON_EVERY_KERNEL(batch_norm_follows_its_formula)
{
    for (int64_t channels = 1; channels <= 67; channels += 3)
        check_norm(random_sparse(coo, dtype, 9, 1, SHAPE(5, 5, channels)), channels, 1,
                   channels % 2);
    check_norm(random_sparse(coo, dtype, 0, 1, SHAPE(5, 5, 4)), 4, 1, true);
    check_norm(random_dense(dtype, SHAPE(2500, 33)), 33, 1, true);
    check_norm(random_dense(dtype, SHAPE(3, 21, 31, 37)), 21, 31L * 37, true);
}

static void batch_norm_refuses_what_it_cannot_do(void **state)
{
    (void)state;
    nz_tensor *x = random_dense(NZ_FLOAT64, SHAPE(3, 2)), *two = REALS(1, 2);
    assert_refused(NZ_INVALID, "variance has shape [3], but there are 2 channels", nz_batch_norm, x,
                   two, REALS(1, 2, 3), two, two, 0);
    assert_refused(NZ_INVALID, "'mean' is missing", nz_batch_norm, x, NULL, two, two, two, 0);
    assert_refused(NZ_INVALID, "dense channel axis", nz_batch_norm, RESULT(nz_to_sparse_coo, x, 0),
                   two, two, two, two, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(relu_and_scale_touch_stored_values_only),
        TEST(nan_and_infinity_pass_through),
        TEST(dense_add_broadcasts),
        TEST(sparse_add_gives_the_sorted_union),
        TEST(add_on_one_pattern_keeps_it_and_its_zeros),
        TEST(a_bias_reaches_stored_entries_only),
        TEST(sums_that_do_not_fit_are_refused),
        TEST(batch_norm_follows_its_formula),
        TEST(batch_norm_refuses_what_it_cannot_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
