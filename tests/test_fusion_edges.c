/* Programs on which a pass could go wrong, with their right values. */
#include "tests/random_programs.h"
#include "tests/reference.h"
#include "tests/scratch.h"

#include <math.h>

/* The output, which must have the same bits fused and unfused. The inputs end with NULL. */
#define BOTH_WAYS(text, ...) both_ways(text, (nz_tensor *[]){__VA_ARGS__, NULL})
static nz_tensor *both_ways(const char *text, nz_tensor *const *inputs)
{
    nz_tensor *results[2];
    for (int i = 0; i < 2; i++) {
        nz_program *program = load_text(text, (nz_load_options){.no_fuse = i});
        results[i] = run_for_one(program, inputs);
        nz_program_release(program);
    }
    assert_same_bits(results[0], results[1]);
    return results[0];
}

static nz_tensor *csr_of(nz_tensor *x)
{
    return RESULT(nz_to_sparse_csr, x);
}

static nz_tensor *permutation(void)
{
    return csr_of(dense(NZ_FLOAT32, SHAPE(3, 3), NUMBERS(0, 0, 2, 3, 0, 0, 0, 4, 0)));
}

static void as_many_entries_are_not_the_same_entries(void **state)
{
    (void)state;
    assert_values(BOTH_WAYS("a / sqrt(sum(a * a, axis=0, keepdim=True))", permutation()), 1, 1, 1);
    assert_values(BOTH_WAYS("relu(a) * relu(b)",
                            csr_of(dense(NZ_FLOAT32, SHAPE(2, 3), NUMBERS(1, 2, 0, 0, 0, 0))),
                            csr_of(dense(NZ_FLOAT32, SHAPE(2, 1), NUMBERS(3, 5)))),
                  3, 6);
}

static void a_cast_that_changes_nothing_may_be_in_a_chain(void **state)
{
    (void)state;
    assert_values(BOTH_WAYS("drop_zeros(cast(a @ a, value_dtype='float32'))", permutation()), 8, 6,
                  12);
    assert_values(BOTH_WAYS("softmax(cast(masked_matmul(x, x, a), value_dtype='float32')) @ x",
                            dense(NZ_FLOAT32, SHAPE(3, 3), NUMBERS(1, 2, 3, 4, 5, 6, 7, 8, 9)),
                            permutation()),
                  7, 8, 9, 1, 2, 3, 4, 5, 6);
}

static void a_query_is_scaled_before_its_dot_products(void **state)
{
    (void)state;
    assert_values(BOTH_WAYS("softmax(masked_matmul(q / 1024, q, a, transpose_y=True)) @ q",
                            dense(NZ_FLOAT32, SHAPE(3, 1), NUMBERS(0x1p65, 0x1p66, 0x1p67)),
                            permutation()),
                  0x1p67, 0x1p65, 0x1p66);
}

static void merging_leaves_the_order_of_entries(void **state)
{
    (void)state;
    assert_values(
        BOTH_WAYS("sparse_coo_tensor(v, i, shape=[3]) + relu(sparse_coo_tensor(v, i, shape=[3]))",
                  dense(NZ_FLOAT32, SHAPE(3), NUMBERS(4, 2, 3)),
                  dense(NZ_INT32, SHAPE(1, 3), NUMBERS(2, 0, 1))),
        4, 6, 8);
}

static void a_long_axis_is_never_made_dense(void **state)
{
    (void)state;
    nz_tensor *a = RESULT(nz_sparse_coo_tensor, dense(NZ_FLOAT32, SHAPE(3), NUMBERS(1, 3, 5)),
                          dense(NZ_INT64, SHAPE(2, 3), NUMBERS(9e11, 9e11, 7, 0, 8e11, 0)),
                          SHAPE(1000000000000, 1000000000000));
    assert_values(BOTH_WAYS("a / sum(a, axis=1, keepdim=True)", a), 0.25, 0.75, 1);
    assert_values(BOTH_WAYS("a * drop_zeros(scale(sum(a, axis=0, keepdim=True), bias=-3))", a), 3,
                  0, 15);
}

static void siblings_are_not_all_stored_at_once(void **state)
{
    (void)state;
    enum { BYTES = 4 * 64 * 64 * 64 };
    const char *text = "0";
    for (int i = 0; i < 16; i++)
        text = formatted("%s + mean(abs(x - %d), axis=[0, 2])", text, i);
    use_context((nz_context_options){.threads = 1, .max_memory = INT64_C(7) * BYTES});
    assert_true(fabs(value_at(BOTH_WAYS(text, random_floats(SHAPE(64, 64, 64))), 0) - 120.5) < 0.5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(as_many_entries_are_not_the_same_entries),
        SCRATCH_TEST(a_cast_that_changes_nothing_may_be_in_a_chain),
        SCRATCH_TEST(a_query_is_scaled_before_its_dot_products),
        SCRATCH_TEST(merging_leaves_the_order_of_entries),
        SCRATCH_TEST(a_long_axis_is_never_made_dense),
        SCRATCH_TEST(siblings_are_not_all_stored_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
