/* What the walk's small random trials cannot show of the references: their bounds on long sums, and
 * their cost on axes that no dense method could walk. */
#include "tests/support.h"

#include <stdio.h>
#include <string.h>

static void compare_every_op(void)
{
    assert_true(use_context((nz_context_options){.threads = 2, .checks = {.compare = ".*"}}));
}

/* The text has one output, and no inputs. */
static nz_tensor *evaluated(const char *text)
{
    nz_program *program;
    nz_tensor *out;
    assert_ok(nz_program_load_memory(ctx, NZ_PROGRAM_TEXT, text, strlen(text), NULL, &program));
    nz_status status = nz_program_run(program, NULL, 0, &out, 1);
    nz_program_release(program);
    if (status != NZ_OK)
        fail_msg("%s\nin %s", nz_last_error(), text);
    return keep(out);
}

/* Equal terms all round the same way, so their error grows far faster than that of random ones. */
static void long_sums_of_equal_terms_raise_no_alarm(void **state)
{
    static const char *const statements[] = {
        "sum(x)",
        "sum(x, axis=0)",
        "mean(x, axis=0)",
        "sum(s, axis=0)",
        "sum(transpose(s), axis=1)",
        "softmax(concat([full([1, size(x, axis=1)], 1) + mean(x), x]), axis=0)",
        "matmul(s, x, transpose_x=True)",
        "matmul(transpose(s), s)",
        "matmul(x, x, transpose_x=True)",
        "mv(transpose(s), sum(x, axis=1))",
        "masked_matmul(transpose(x), x, to_sparse_csr(transpose(x) @ x))",
        "fused_attention(transpose(x) @ x, x, x, transpose(s))",
        "batch_norm(x, mean(x, axis=0), mean(x, axis=0), is_test=False)",
        "sparse_coo_tensor(x, full([1, n], 0, dtype='int64'), shape=[1, size(x, axis=1)])",
        "voxelize(x, voxel_size=[1, 1, 1], point_cloud_range=[0, 0, 0, 1, 1, 1])",
    };
    static const char *const shapes[] = {"[6000, 3]", "[1500, 17]"};
    (void)state;
    compare_every_op();
    for (int i = 0; i < COUNT_OF(statements); i++)
        for (int choice = 0; choice < 4; choice++) {
            char text[400];
            snprintf(
                text, sizeof text,
                "x = full(%s, %.17g, dtype='%s')\ns = to_sparse_csr(x); n = size(x, axis=0)\n%s",
                shapes[choice % 2], 0.5 + random_real() / 3, choice / 2 ? "float64" : "float32",
                statements[i]);
            evaluated(text);
            release_kept();
        }
    assert_true(nz_context_get_info(ctx).comparisons >= 4L * COUNT_OF(statements));
}

/* Under fallback these take milliseconds, and 10^12 steps if a reference follows an axis. */
static void references_follow_entries_on_long_axes(void **state)
{
    static const struct {
        const char *statement;
        double sum;
    } cases[] = {
        {"a @ transpose(a)", 1 + 4 + 9},
        {"addmm(a, a, transpose(a), alpha=2)", 6 + 28},
        {"concat([a, a], axis=1)", 12},
        {"gather(a, full([2], 999999999999, dtype='int64'), axis=1)", 6},
        {"slice(a, axes=[0], starts=[1], ends=[-1])", 5},
        {"softmax(a, axis=0)", 3},
        {"maxpool(grid, kernel_sizes=[3, 1], strides=[1], paddings=[1, 0])", 2 + 3 * 5},
        {"conv3d(grid, full([3, 1, 1, 1], 1), paddings=[1, 0])", 2 + 3 * 5},
    };
    (void)state;
    assert_true(
        use_context((nz_context_options){.max_memory = 1 << 24, .checks = {.fallback = ".*"}}));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[800];
        snprintf(text, sizeof text,
                 "at = reshape(arange(3), shape=[1, 3]); v = arange(1, 4, dtype='float64')\n"
                 "a = sparse_coo_tensor(v, concat([at * 400000000000, at * 499999999999 + 1]),\n"
                 "                      shape=[1000000000000, 1000000000000])\n"
                 "grid = sparse_coo_tensor(reshape(v, shape=[3, 1]),\n"
                 "    concat([at * 0, at * 400000000000, at]), shape=[1, 1000000000000, 3, 1])\n"
                 "sum(values(%s))",
                 cases[i].statement);
        assert_values(evaluated(text), cases[i].sum);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(long_sums_of_equal_terms_raise_no_alarm),
        TEST(references_follow_entries_on_long_axes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
