/* A fused program gives what the unfused one does, in fewer steps. */
#include "tests/scratch.h"

#include <string.h>

/* Unsorted sites, some of them repeated, with 5 channels. */
static nz_tensor *random_sites(void)
{
    enum { SITES = 60 };
    int64_t shape[] = {2, 5, 6, 7, 5};
    double coords[4 * SITES];
    nz_tensor *x;
    for (int i = 0; i < COUNT_OF(coords); i++)
        coords[i] = (double)random_below(shape[i / SITES]);
    assert_ok(nz_sparse_coo_tensor(ctx, random_floats(SHAPE(SITES, 5)),
                                   dense(NZ_INT32, SHAPE(4, SITES), COUNT_OF(coords), coords), 5,
                                   shape, &x));
    return keep(x);
}

static void note_step(const nz_step *step, void *arg)
{
    const char **steps = arg;
    assert_true(step->result && step->milliseconds >= 0);
    *steps = formatted("%s%s%s", *steps, **steps ? " " : "", step->op);
}

enum { INPUTS = 8, MAX_OUTPUTS = 2 };

typedef struct trace {
    const char *steps;
    nz_tensor *outputs[MAX_OUTPUTS]; /* dense and kept */
} trace;

static trace traced_run(const char *body, bool no_fuse, nz_tensor *const *inputs)
{
    const char *text = formatted("inputs = [x, y, k, variance, one, b, mean, gain]\n%s", body);
    nz_program *program;
    trace run = {""};
    assert_ok(nz_program_load_memory(ctx, NZ_PROGRAM_TEXT, text, strlen(text),
                                     &(nz_load_options){.no_fuse = no_fuse}, &program));
    int count = nz_program_output_count(program);
    assert_ok(
        nz_program_observe(program, inputs, INPUTS, run.outputs, count, note_step, &run.steps));
    nz_program_release(program);
    for (int i = 0; i < count; i++) {
        assert_ok(nz_to_dense(ctx, keep(run.outputs[i]), &run.outputs[i]));
        keep(run.outputs[i]);
    }
    return run;
}

/* The program may use sites x and y, kernel k, `one` of one element, and the per-channel variance,
 * b, mean and gain. Returns the steps of the unfused run. */
static const char *check_within(double bound, const char *body, const char *wanted_steps)
{
    nz_tensor *inputs[INPUTS] = {NULL, NULL, random_floats(SHAPE(3, 3, 3, 5, 5)),
                                 dense(NZ_FLOAT32, SHAPE(5), NUMBERS(0.5, 1, 2, 3, 0.1)),
                                 dense(NZ_FLOAT32, SHAPE(1), NUMBERS(0.75))};
    for (int i = 0; i < INPUTS; i++)
        if (!inputs[i])
            inputs[i] = i < 2 ? random_sites() : random_floats(SHAPE(5));
    trace fused = traced_run(body, false, inputs), plain = traced_run(body, true, inputs);
    assert_string_equal(fused.steps, wanted_steps);
    for (int i = 0; i < MAX_OUTPUTS && plain.outputs[i]; i++)
        assert_true(error_against(fused.outputs[i], plain.outputs[i]) < bound);
    return plain.steps;
}

static const char *check_fusion(const char *body, const char *wanted_steps)
{
    return check_within(2e-6, body, wanted_steps);
}

#define SUBM(x) "conv3d(" x ", k, subm=True)"
#define DOWN(x) "conv3d(" x ", k, strides=2, paddings=1)"
#define NORM(x) "batch_norm(" x ", mean, variance, gain, b, epsilon=0.25)"

static void what_follows_a_convolution_is_folded_into_it(void **state)
{
    (void)state;
    const char *unfused = check_fusion("relu(" NORM(SUBM("x") " + b") " + x)", "conv3d");
    assert_string_equal(unfused, "conv3d add batch_norm add relu");
    check_fusion("relu(x + " SUBM("x") ")", "conv3d");
    check_fusion(DOWN("x") " + one", "conv3d");
    check_fusion("relu(b + " DOWN("x") ")", "conv3d");
    check_fusion("w = slice(k, axes=[3], starts=[0], ends=[1])\n"
                 "relu(" NORM("conv3d(x, w, groups=5, subm=True) + b") " + x)",
                 "slice conv3d");
    check_fusion("batch_norm(" SUBM("x") ", mean, variance, is_test=False, use_global_stats=True)",
                 "conv3d");
    check_fusion("batch_norm(" DOWN("x") ", mean, variance)", "conv3d");
    check_fusion("d = relu(" NORM(DOWN("x")) "); relu(" NORM(SUBM("d") " + b") " + d)",
                 "conv3d conv3d");
    check_fusion("relu(" NORM(SUBM("x")) " + " NORM(SUBM("relu(x)")) ")", "relu conv3d conv3d");
    check_fusion("relu(" SUBM("x") " + relu(b))", "relu conv3d");
    check_fusion("relu(conv3d(x, k, strides=size(x, axis=0)) + b)", "size conv3d");
}

static void what_would_change_the_result_is_not_folded(void **state)
{
    (void)state;
    check_fusion("c = " SUBM("x") "; output(a=relu(c), c=c)", "conv3d relu");
    check_fusion("c = " SUBM("x") "; relu(c) + c", "conv3d relu add");
    check_fusion("c = " SUBM("x") "; c + c", "conv3d add");
    check_fusion("relu(" SUBM("x") " + y)", "conv3d add relu");
    check_fusion(SUBM("x") " + coalesce(x)", "conv3d coalesce add");
    check_fusion("conv3d(x, k, paddings=1) + x", "conv3d add");
    check_fusion(NORM("relu(" SUBM("x") ")"), "conv3d batch_norm");
    check_fusion(NORM(SUBM("x") " + x"), "conv3d batch_norm");
    check_fusion(NORM(SUBM("x")) " + mean", "conv3d add");
    check_fusion("batch_norm(" SUBM("x") ", mean, variance, epsilon=size(x, axis=0))",
                 "conv3d size batch_norm");
    check_fusion("batch_norm(" SUBM("x") ", mean, variance, is_test=False)", "conv3d batch_norm");
    check_fusion("batch_norm(" SUBM("x") ", mean, variance, trainable_statistics=True)",
                 "conv3d batch_norm");
    check_fusion("n, m, v, s, t = " NORM(SUBM("x")) "; output(n=n, t=t)", "conv3d batch_norm");
    check_fusion("n, m, v, s, t = " NORM(SUBM("x")) "; relu(m)", "conv3d batch_norm relu");
}

/* The fused form rounds once, and the other after each step: five times, by 2^-11 at most. */
static void halves_are_folded_too(void **state)
{
    (void)state;
    check_within(5 * 0x1p-11,
                 "h = cast(x, value_dtype='float16'); v = cast(variance, value_dtype='float16')\n"
                 "c = conv3d(h, cast(k, value_dtype='float16'), subm=True)\n"
                 "relu(batch_norm(c + v, v, v) + h)",
                 "cast cast cast conv3d");
}

static void to_dense_writes_straight_into_a_transpose(void **state)
{
    (void)state;
    check_fusion("transpose(to_dense(x), perm=[0, 4, 1, 2, 3])", "to_dense");
    check_fusion("transpose(to_dense(x), perm=[4, 0, 1, 2, 3])", "to_dense");
    check_fusion("transpose(to_dense(x), perm=[0, 1, 2, 3, 4])", "to_dense");
    check_fusion("transpose(to_dense(to_sparse_coo(k, sparse_dim=3)), perm=[0, 3, 4, 1, 2])",
                 "to_sparse_coo to_dense");
    check_fusion("transpose(to_dense(x), perm=[0, 4, 2, 1, 3])", "to_dense transpose");
    check_fusion("transpose(to_dense(x))", "to_dense transpose");
    check_fusion("d = to_dense(x); output(d=d, t=transpose(d, perm=[0, 4, 1, 2, 3]))",
                 "to_dense transpose");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(what_follows_a_convolution_is_folded_into_it),
        SCRATCH_TEST(what_would_change_the_result_is_not_folded),
        SCRATCH_TEST(halves_are_folded_too),
        SCRATCH_TEST(to_dense_writes_straight_into_a_transpose),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
