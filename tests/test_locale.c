/* Turkish has a decimal comma, and its 'I' is not the capital of 'i'. Neither may reach a file. */
#include "tests/scratch.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

static void the_locale_changes_nothing(void **state)
{
    (void)state;
    const char *paths[] = {"A.MTX", "A.BIN", "A.CSV", "A.SAFETENSORS"};
    nz_tensor *x;
    setenv("LOCPATH", NZ_LOCALES, 1);
    assert_non_null(setlocale(LC_ALL, "tr_TR"));
    assert_string_equal(formatted("%g", 1.5), "1,5");

    write_text("A.MTX", "%%MatrixMarket MATRIX COORDINATE REAL GENERAL\n1 1 1\n1 1 2.5\n");
    assert_ok(nz_tensor_read(ctx, "A.MTX", NULL, &x));
    assert_true(value_at(keep(x), 0) == 2.5);
    for (int i = 0; i < COUNT_OF(paths); i++) {
        nz_read_options options = {.columns = strcmp(paths[i], "A.BIN") == 0};
        assert_ok(nz_tensor_write(ctx, paths[i], dense(NZ_FLOAT32, SHAPE(1, 1), NUMBERS(0.25))));
        assert_ok(nz_tensor_read(ctx, paths[i], &options, &x));
        assert_true(value_at(keep(x), 0) == 0.25);
    }

    const char *text = "scale(x, scale=0.75)";
    nz_program *program;
    char *printed;
    assert_ok(nz_program_load_memory(ctx, NZ_PROGRAM_TEXT, text, strlen(text), NULL, &program));
    assert_ok(nz_program_text(program, &printed));
    assert_non_null(strstr(free_later(printed), text));
    nz_program_release(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {SCRATCH_TEST(the_locale_changes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
