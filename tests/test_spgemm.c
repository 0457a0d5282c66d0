/* Sparse times sparse, on each way that it finds a row's columns, and on huge axes. */
#include "tests/reference.h"

#include <math.h>
#include <stdio.h>

static const storage csr = {NZ_CSR, NZ_INT32, false}, wide_coo = {NZ_COO, NZ_INT64, true};

/* One term for each pair of entries that meet. Its source is their numbers, joined. */
static entry_list terms_of(const nz_tensor *x, const nz_tensor *y)
{
    int x_rank = nz_tensor_rank(x), y_rank = nz_tensor_rank(y);
    int batch = x_rank > 2 || y_rank > 2;
    entry_list left = entries_of(x), right = in_order(entries_of(y)), terms = {0};
    for (int pass = 0; pass < 2; pass++) {
        terms = (entry_list){pass ? zeroed(terms.count, sizeof(entry)) : NULL};
        for (int64_t i = 0; i < left.count; i++)
            for (int64_t j = 0; j < right.count; j++) {
                const int64_t *a = left.items[i].at, *b = right.items[j].at;
                if (a[x_rank - 1] != b[y_rank - 2] || (x_rank + y_rank == 6 && a[0] != b[0]))
                    continue;
                entry term = {{x_rank > 2 ? a[0] : b[0]}, i * right.count + right.items[j].source};
                term.at[batch] = a[x_rank - 2];
                term.at[batch + 1] = b[y_rank - 1];
                if (pass)
                    terms.items[terms.count] = term;
                terms.count++;
            }
    }
    return in_order(terms);
}

/* The operands have one batch axis at most. */
static void assert_sparse_product(const nz_tensor *result, const nz_tensor *x, const nz_tensor *y)
{
    entry_list terms = terms_of(x, y), places = {terms.items, 0};
    const double *left = doubles_of(x), *right = doubles_of(y);
    total *sums = zeroed(terms.count, sizeof *sums);
    for (int64_t i = 0; i < terms.count; i++) {
        int64_t pair = terms.items[i].source, count = nz_tensor_nnz(y);
        if (i == 0 || !same_place(&terms.items[i], &places.items[places.count - 1]))
            places.items[places.count++] = terms.items[i];
        add_term(&sums[places.count - 1], left[pair / count] * right[pair % count]);
    }
    assert_entries(result, places, NULL);
    assert_totals(result, places.count, sums);
}

static nz_tensor *check_product(const nz_tensor *x, const nz_tensor *y)
{
    nz_tensor *product = RESULT(nz_matmul, x, y);
    if (needs_checking(product))
        assert_sparse_product(product, x, y);
    return product;
}

/* Row i of the product unites rows 0 to i of y, so the lists to sort have all sorts of lengths, and
 * the later ones have more repeats than may wait to be dropped. */
ON_EVERY_KERNEL(rows_of_many_lengths)
{
    const int64_t x_shape[] = {70, 3000}, y_shape[] = {3000, 1900};
    entry_list x = {zeroed(2500, sizeof(entry))}, y = random_entries(2485, 2, y_shape);
    for (int64_t row = 0; row < 70; row++)
        for (int64_t k = 0; k <= row && (row < 24 || row % 9 == 6); k++)
            x.items[x.count++] = (entry){{row, k}};
    for (int64_t row = 0, i = 0; row < 70; row++)
        for (int64_t k = 0; k <= row; k++)
            y.items[i++].at[0] = row;
    check_product(random_values_at(csr, dtype, x, 0, 2, x_shape),
                  random_values_at(wide_coo, dtype, y, 0, 2, y_shape));
}

ON_EVERY_KERNEL(rows_dense_enough_for_bitsets)
{
    static const int64_t widths[] = {40, 513, 1100};
    for (int w = 0; w < COUNT_OF(widths); w++) {
        nz_tensor *y = random_sparse(csr, dtype, 400, 0, SHAPE(20, widths[w]));
        check_product(random_sparse(storages[w], dtype, 150, 0, SHAPE(60, 20)), y);
    }
    check_product(random_sparse(csr, dtype, 1500, 0, SHAPE(3, 200, 10)),
                  random_sparse(csr, dtype, 600, 0, SHAPE(3, 10, 600)));
}

/* Rows that have most of their columns, with empty and thin ones between them. */
static nz_tensor *activations(storage form, nz_dtype dtype, int64_t rows, int64_t inner)
{
    entry_list list = {zeroed(rows * inner, sizeof(entry))};
    for (int64_t row = 0; row < rows; row++)
        for (int64_t k = 0; k < inner && row % 7 != 3; k++)
            if (random_below(20) < (row / 20 == 1 ? 1 : 19))
                list.items[list.count++] = (entry){{row, k}};
    return random_values_at(form, dtype, list, 0, 2, (int64_t[]){rows, inner});
}

/* A row that lacks a column must get neither an entry nor a NaN from it, and a product of zero,
 * whatever its sign, is still an entry. */
ON_EVERY_KERNEL(rows_that_share_their_columns)
{
    static const double odd[] = {0.0, -0.0, INFINITY, NAN};
    nz_tensor *y = random_sparse(csr, dtype, 330, 0, SHAPE(14, 75));
    check_product(activations(csr, dtype, 90, 14), y);
    check_product(activations(wide_coo, dtype, 19, 14),
                  random_sparse(wide_coo, dtype, 500, 0, SHAPE(2, 14, 33)));
    check_product(activations((storage){NZ_CSR, NZ_INT32, true}, dtype, 19, 14), y);
    for (int i = 0; i < COUNT_OF(odd); i++) {
        double *values = doubles_of(y);
        for (int64_t at = 0; at < nz_tensor_nnz(y); at += i < 2 ? 2 : 50)
            values[at] = odd[i];
        check_product(activations(csr, dtype, 19, 14),
                      RESULT(nz_with_values, y, vector_of(dtype, nz_tensor_nnz(y), values)));
    }
}

/* Most rows have the columns of the one before, plus one. Those at the edges, and the odd one that
 * is as long but lies elsewhere, do not. */
ON_EVERY_KERNEL(a_grid)
{
    static const int64_t steps[] = {-40, -1, 0, 1, 40}, shape[] = {900, 900};
    entry_list list = {zeroed(4500, sizeof(entry))};
    for (int64_t row = 0; row < 900; row++)
        for (int i = 0; i < COUNT_OF(steps); i++)
            list.items[list.count++] =
                (entry){{row, (row + steps[i] + 900 + (row % 101 == 7 && i == 4)) % 900}};
    nz_tensor *a = random_values_at(csr, dtype, list, 0, 2, shape);
    check_product(a, a);
}

/* The entries use a few coordinates on each axis, spread over all of it. */
static nz_tensor *spread_out(int64_t draws, int rank, const int64_t *shape)
{
    entry_list list = random_entries(draws, rank, (int64_t[]){7, 7, 7});
    for (int64_t i = 0; i < list.count; i++)
        for (int axis = 0; axis < rank; axis++)
            list.items[i].at[axis] *= (shape[axis] - 1) / 6;
    return random_values_at(wide_coo, NZ_FLOAT64, list, 0, rank, shape);
}

static void huge_axes_take_no_memory(void **state)
{
    (void)state;
    const int64_t n = INT64_C(1000000000000);
    assert_true(use_context((nz_context_options){.max_memory = 1 << 20}));
    nz_tensor *operands[] = {spread_out(20, SHAPE(n, n)), spread_out(90, SHAPE(n, n, n))};
    for (int i = 0; i < 4; i++) {
        const nz_tensor *x = operands[i / 2], *y = operands[i % 2];
        const int64_t *perm = i / 2 ? (int64_t[]){0, 2, 1} : (int64_t[]){1, 0};
        nz_tensor *product = RESULT(nz_matmul, x, y);
        assert_true(nz_tensor_nnz(product) > 0);
        assert_sparse_product(product, x, y);
        assert_sparse_product(RESULT(nz_matmul_with, x, y, &(nz_matmul_options){true}),
                              RESULT(nz_transpose, x, perm), y);
    }
    nz_tensor *x = random_sparse(csr, NZ_FLOAT64, 30, 0, SHAPE(9, 7));
    nz_tensor *y = spread_out(25, SHAPE(7, n)), *product = RESULT(nz_matmul, x, y);
    assert_int_equal(nz_tensor_layout(product), NZ_CSR);
    assert_sparse_product(product, x, y);
    assert_sparse_product(RESULT(nz_matmul_with, y, y, &(nz_matmul_options){false, true}), y,
                          RESULT(nz_transpose, y, (int64_t[]){1, 0}));
}

static void a_csr_result_with_two_batch_axes_is_coo(void **state)
{
    (void)state;
    nz_tensor *x = RESULT(nz_to_sparse_csr, dense(NZ_FLOAT64, SHAPE(1, 2), NUMBERS(2, 3)));
    entry entries[] = {{{1, 0, 1, 4}}, {{0, 1, 0, 2}}};
    nz_tensor *y = construct(wide_coo, (entry_list){entries, 2}, REALS(5, 7), SHAPE(2, 2, 2, 6));
    nz_tensor *product = RESULT(nz_matmul, x, y);
    assert_int_equal(nz_tensor_layout(product), NZ_COO);
    assert_coords(product, 0, 1, 0, 2, 1, 0, 0, 4);
    assert_values(product, 14, 15);
}

static nz_tensor *network_part(const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "matrices/sparse-dnn/%s", name);
    return RESULT(nz_tensor_read, data_path(path), &(nz_read_options){NZ_FLOAT32});
}

/* The Sparse DNN Graph Challenge, whose answer is the images that are left at the end. */
static void the_thirty_layer_network(void **state)
{
    (void)state;
    nz_tensor *y = network_part("images.mtx");
    for (int layer = 1; layer <= 30; layer++) {
        char name[32];
        snprintf(name, sizeof name, "layer%02d.npz", layer);
        y = RESULT(nz_scale, RESULT(nz_matmul, y, network_part(name)), 1, -0.3);
        y = RESULT(nz_drop_zeros, RESULT(nz_clip, y, 0, 32));
        if (layer == 1)
            assert_int_equal(nz_tensor_nnz(y), 330320);
    }
    entry_list left = entries_of(y), wanted = in_order(entries_of(network_part("categories.mtx")));
    assert_int_equal(left.count, 1024 * wanted.count);
    for (int64_t i = 0; i < left.count; i++) {
        assert_int_equal(left.items[i].at[0], wanted.items[i / 1024].at[0]);
        assert_true(value_at(y, i) == 32);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(rows_of_many_lengths),          TEST(rows_dense_enough_for_bitsets),
        TEST(rows_that_share_their_columns), TEST(a_grid),
        TEST(huge_axes_take_no_memory),      TEST(a_csr_result_with_two_batch_axes_is_coo),
        TEST(the_thirty_layer_network),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
