/* Programs past a limit, the places that their errors point at, and names that must stay text. */
#include "tests/files.h"
#include "tests/pdmodel.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *repeated(const char *before, const char *piece, size_t count, const char *after)
{
    char *text = free_later(malloc(strlen(before) + count * strlen(piece) + strlen(after) + 1));
    char *end = stpcpy(text, before);
    for (size_t i = 0, length = strlen(piece); i < count; i++)
        end = mempcpy(end, piece, length);
    stpcpy(end, after);
    return text;
}

static void assert_refused(nz_program_format format, const char *text, const char *words)
{
    nz_program *program;
    assert_fails(nz_program_load_memory(ctx, format, text, strlen(text), NULL, &program),
                 NZ_INVALID, words);
}

/* The file is a hole, which takes no room. */
static void assert_too_long(const char *path, off_t size, const char *words)
{
    nz_program *program;
    write_text(path, "");
    assert_int_equal(truncate(path, size), 0);
    assert_fails(nz_program_load(ctx, path, NULL, &program), NZ_INVALID, words);
}

static void text_has_limits(void **state)
{
    (void)state;
    assert_too_long("a.nz", 64000001, "limit of 64000000 bytes");
    assert_refused(NZ_PROGRAM_TEXT, repeated("", "x", 1024, ""), "limit of 1023 bytes");
    assert_refused(NZ_PROGRAM_TEXT, repeated("input('", "\\n", 1024, "')"), "limit of 1023 bytes");
    assert_refused(NZ_PROGRAM_TEXT,
                   repeated(repeated("all = [", "x,", 10000, "]\n"), "y = concat(all)\n", 201, "y"),
                   "line 202, column 5: the program is past the limit of 2000000 operands");
}

static void paddle_programs_have_limits(void **state)
{
    nz_program *program;
    (void)state;
    assert_too_long("a.pdmodel", 256000001, "limit of 256000000 bytes");
    assert_too_long("a.json", 256000001, "limit of 256000000 bytes");
    assert_refused(NZ_PROGRAM_PADDLE_JSON, repeated("[", "{\"O\":0},", 250001, "0]"),
                   "limit of 250000 ops");
    assert_refused(NZ_PROGRAM_PADDLE_JSON, repeated("[", ",,,,,,,,,,", 800000, "]"),
                   "limit of 8000000 values");
    /* Each block has one op, of type a. */
    assert_refused(NZ_PROGRAM_PADDLE, repeated("", "\x0a\5\x22\3\x1a\1a", 250001, ""),
                   "limit of 250000 ops");
    for (nz_program_format format = NZ_PROGRAM_PADDLE; format <= NZ_PROGRAM_PADDLE_JSON; format++) {
        const char *name = repeated("", "x", 1024, "");
        const char *ops = formatted("var %s 7 5 1\n feed X=feed > Out=%s", name, name);
        assert_fails(load_packed(pack_paddle(format, ops), &program), NZ_INVALID,
                     "limit of 1023 bytes");
    }
}

/* A column counts characters. */
static void errors_point_at_the_op(void **state)
{
    static const char text[] = "x = input('x', layout='dense', dtype='int32', shape=[2])\n";
    nz_program *program;
    nz_tensor *x = random_floats(SHAPE(2, 3)), *y;
    (void)state;
    assert_refused(NZ_PROGRAM_TEXT, formatted("%ss = '\xe2\x82\xac'; y = x + exp(x)\ny", text),
                   "line 2, column 18: exp");
    assert_refused(NZ_PROGRAM_TEXT, "0 < x < 1", "column 7: comparisons cannot be chained");
    assert_refused(NZ_PROGRAM_TEXT, "input('\\ud800')", "column 7: the escapes");
    assert_ok(nz_program_load_memory(ctx, NZ_PROGRAM_TEXT, BYTES("relu(\n  relu(x) @ x)"), NULL,
                                     &program));
    assert_fails(nz_program_run(program, &x, 1, &y, 1), NZ_INVALID, "line 2, column 11: matmul");
    nz_program_release(program);
}

/* A terminal obeys U+009B as it does ESC [, and so may a byte that is not UTF-8. */
static void names_stay_text(void **state)
{
    static const char name[] = "../\")\x1b\xc2\x9b\x9b\xff\xed\xa0\x80\xc3\xa9\xf0\x9f\x98\x80\\";
    static const char quoted[] =
        "\"../\\\")\\u001b\\u009b\\udc9b\\udcff\\udced\\udca0\\udc80\xc3\xa9\xf0\x9f\x98\x80\\\\\"";
    nz_program *program;
    (void)state;
    const char *ops =
        formatted("var %s 7 5 1\n feed X=feed > Out=%s\n fetch X=%s > Out=fetch", name, name, name);
    assert_ok(load_packed(pack_paddle(NZ_PROGRAM_PADDLE, ops), &program));
    assert_ok(nz_program_save(program, "a.nz"));
    nz_program_release(program);
    assert_string_equal(folder_listing(), "a.nz");
    assert_contains(read_file("a.nz").data, quoted);
    assert_ok(nz_program_load(ctx, "a.nz", NULL, &program));
    assert_string_equal(nz_program_input(program, 0)->name, name);
    assert_string_equal(nz_program_output(program, 0)->name, name);
    nz_program_release(program);
    assert_refused(NZ_PROGRAM_TEXT, formatted("x = input(%s); input(%s)", quoted, quoted),
                   "'../\")????????\xc3\xa9\xf0\x9f\x98\x80\\'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(text_has_limits),
        SCRATCH_TEST(paddle_programs_have_limits),
        SCRATCH_TEST(errors_point_at_the_op),
        SCRATCH_TEST(names_stay_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
