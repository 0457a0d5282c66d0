/* Choosing ops by patterns: from options, the environment and config files. */
#include "tests/reference.h"
#include "tests/scratch.h"

#include <stdlib.h>
#include <string.h>

/* Calls a few ops, and lists those that were compared. */
static const char *compared_with(nz_check_options checks)
{
    assert_true(use_context((nz_context_options){.checks = checks}));
    nz_tensor *x = REALS(1, 2);
    const char *const ops[] = {"exp", "expm1", "leaky_relu", "relu", "relu6"}, *list = "";
    for (int i = 0; i < COUNT_OF(ops); i++)
        RESULT(call_by_name, ops[i], x, 0, NULL);
    for (int i = 0; nz_context_compared(ctx, i); i++)
        list = formatted("%s%s%s", list, i ? " " : "", nz_context_compared(ctx, i));
    return list;
}

static void assert_options_fail(nz_check_options checks, nz_status status, const char *words)
{
    nz_context *made = ctx;
    assert_fails(nz_context_create(&(nz_context_options){.checks = checks}, &made), status, words);
    assert_null(made);
}

static void patterns_match_whole_names(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"relu", "relu"},
        {" exp ,\trelu6,, ", "exp relu6"},
        {".*relu", "leaky_relu relu"},
        {"exp|expm1", "exp expm1"},
        {"^relu.*$", "relu relu6"},
        {"[a-z]{3,4},relu[6,7]", "exp relu relu6"},
        {".*", "exp expm1 leaky_relu relu relu6"},
        {" , ", ""},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(compared_with((nz_check_options){cases[i][0]}), cases[i][1]);
    assert_string_equal(compared_with((nz_check_options){"relu.*", "relu"}), "relu6");
}

static void a_bad_pattern_is_an_error(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"relu,(exp", "pattern '(exp' is not a regular expression"},
        {"*", "write .* for any text"},
        {"conv*", "write .* for any text"},
        {"relu, matmull", "'matmull' matches the whole name of no op; did you mean 'matmul'?"},
        {"elu6", "no op"},
        {"relu exp", "separate patterns with commas"},
        {"x)|(.*", "pattern"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_options_fail((nz_check_options){cases[i][0]}, NZ_INVALID, cases[i][1]);
        assert_options_fail((nz_check_options){.fallback = cases[i][0]}, NZ_INVALID, "fallback: ");
    }
    enum { DEPTH = 100000 };
    char *deep = memset(free_later(calloc(DEPTH + 1, 1)), '(', DEPTH);
    assert_options_fail((nz_check_options){deep}, NZ_INVALID, "limit");
}

static void options_take_the_place_of_the_environment(void **state)
{
    (void)state;
    write_text("checks.conf", "compare = expm1");
    setenv("NZ_COMPARE_OPS", "relu.*", 1);
    setenv("NZ_FALLBACK_OPS", "relu6", 1);
    setenv("NZ_CHECK_CONFIG", "checks.conf", 1);
    assert_string_equal(compared_with((nz_check_options){0}), "expm1 relu");
    assert_string_equal(compared_with((nz_check_options){"exp"}), "exp expm1");
    assert_string_equal(compared_with((nz_check_options){NULL, "", ""}), "relu relu6");
    setenv("NZ_FALLBACK_OPS", "nothing", 1);
    assert_options_fail((nz_check_options){0}, NZ_INVALID, "NZ_FALLBACK_OPS: pattern 'nothing'");
    unsetenv("NZ_COMPARE_OPS");
    unsetenv("NZ_FALLBACK_OPS");
    unsetenv("NZ_CHECK_CONFIG");
    assert_string_equal(compared_with((nz_check_options){0}), "");
}

static const nz_check_options from_file = {.config_path = "checks.conf"};

static void a_config_file_may_be_typed_in_any_usual_way(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "compare = exp, relu.*\nfallback = relu6\n",
        "\xEF\xBB\xBF# caf\xC3\xA9\r\n\r\n Compare:exp,relu.* # why\r\nFALLBACK\t=\trelu6",
        "compare = exp\rcompare = relu.*\rfallback = relu6\r",
        "exp\nrelu\n",
        "; lists\n[compare]\nexp\n[r]elu.*\n\n[ fallback ]\nrelu[6]\n",
        "compare = exp,\n   relu.*,\nfallback =\n relu6 // slow\n",
        "compare = [\"exp\", 'relu.*']\nfallback = [\n  \"relu[6]\",\n]\n",
        "compare:\n  - exp\n  - \"relu.*\"\nfallback: [relu6, sin]\n",
        "export NZ_COMPARE_OPS='exp, \\\n relu.*'\nNZ_FALLBACK_OPS=\"relu6\";\n",
        "--compare exp,relu.*\n--fallback=relu6\n",
    };
    for (int i = 0; i < COUNT_OF(texts); i++) {
        write_text("checks.conf", texts[i]);
        assert_string_equal(compared_with(from_file), "exp relu");
    }
    write_text("checks.conf", "");
    assert_string_equal(compared_with(from_file), "");
}

static void a_bad_config_file_is_an_error(void **state)
{
    (void)state;
    assert_options_fail(from_file, NZ_IO_ERROR, "checks.conf: cannot read");
    assert_options_fail((nz_check_options){.config_path = "."}, NZ_IO_ERROR, "directory");
    write_text("checks.conf", "# first\r\ncompare = relu\r\nfalback = exp\r\n");
    assert_options_fail(from_file, NZ_INVALID, "checks.conf: line 3: there is no key 'falback'");
    write_text("checks.conf", "[compre]\nrelu\n");
    assert_options_fail(from_file, NZ_INVALID, "line 1: there is no key 'compre'");
    write_text("checks.conf", "\ncompare = relu, sofmax\n");
    assert_options_fail(from_file, NZ_INVALID, "line 2: pattern 'sofmax'");
    write_file("checks.conf", u"\uFEFFrelu", 10);
    assert_options_fail(from_file, NZ_INVALID, "not text in UTF-8");
    write_file("checks.conf", free_later(calloc(2 << 20, 1)), 2 << 20);
    assert_options_fail(from_file, NZ_INVALID, "limit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(patterns_match_whole_names),
        SCRATCH_TEST(a_bad_pattern_is_an_error),
        SCRATCH_TEST(options_take_the_place_of_the_environment),
        SCRATCH_TEST(a_config_file_may_be_typed_in_any_usual_way),
        SCRATCH_TEST(a_bad_config_file_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
