/* The nz command. */
#include "tests/scratch.h"

#include <jansson.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char backbone[] = NZ_SOURCE_DIR "/examples/lidar/backbone.pdmodel";
static const char backbone_weights[] = NZ_SOURCE_DIR "/examples/lidar/backbone.pdiparams";

static void save(const char *path, const nz_tensor *x)
{
    assert_ok(nz_tensor_write(ctx, path, x));
}

/* a.mtx is [[1, -2], [0, 3]], and x.npy is [1, 10]. */
static void write_inputs(void)
{
    write_text("a.mtx",
               "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 1\n1 2 -2\n2 2 3\n");
    save("x.npy", dense(NZ_FLOAT64, SHAPE(2), NUMBERS(1, 10)));
}

/* The command must print one line on stderr, and nothing else, and make no file. */
#define assert_refused(status, words, ...)                                                         \
    check_refused(status, words, (const char *[]){__VA_ARGS__, NULL})

static void check_refused(int status, const char *words, const char *const *arguments)
{
    const char *before = folder_listing();
    nz_outcome outcome = run_nz(arguments);
    assert_contains(outcome.err, words);
    assert_int_equal(outcome.status, status);
    assert_memory_equal(outcome.err, "nz: ", 4);
    assert_string_equal(strchrnul(outcome.err, '\n'), "\n");
    assert_string_equal(outcome.out, "");
    assert_string_equal(folder_listing(), before);
}

static void eval_prints_a_summary(void **state)
{
    (void)state;
    write_inputs();
    assert_string_equal(NZ_OUTPUT("eval", "a @ x", "x=x.npy", "a=a.mtx"),
                        "out: dense float64 [2]\n  values -19 30\n");
    assert_string_equal(NZ_OUTPUT("eval", "--dtype", "float32", "relu(a)", "a=a.mtx"),
                        "out: coo float32 [2, 2], 3 entries\n  values 1 0 3\n");
    assert_contains(NZ_OUTPUT("eval", "concat([x, x, x, x, -x])", "x=x.npy"),
                    "...\n  min -10, max 10, sum 33\n");
}

static void text_may_start_with_a_minus_sign(void **state)
{
    (void)state;
    write_inputs();
    assert_contains(NZ_OUTPUT("eval", "-h + 1", "h=x.npy"), "values 0 -9\n");
    assert_contains(NZ_OUTPUT("eval", "-out", "out=x.npy"), "values -1 -10\n");
    assert_contains(NZ_OUTPUT("eval", "--threads=1", "--", "-x", "x=x.npy"), "values -1 -10\n");
    NZ_OUTPUT("eval", "-o", "y.npy", "x", "x=x.npy");
    assert_values(read_tensor("y.npy"), 1, 10);
}

static void declarations_and_options_say_how_to_read(void **state)
{
    nz_file_entry pair[] = {{"w.safetensors", "u", dense(NZ_INT8, SHAPE(1), NUMBERS(4))},
                            {"w.safetensors", "v", dense(NZ_INT8, SHAPE(1), NUMBERS(5))}};
    (void)state;
    write_inputs();
    save("p.bin", random_floats(SHAPE(5, 4)));
    assert_ok(nz_tensors_write(ctx, pair, 2));
    assert_contains(NZ_OUTPUT("eval", "input('a', layout='csr', dtype='float32')", "a=a.mtx"),
                    "csr float32 [2, 2]");
    assert_contains(NZ_OUTPUT("eval", "input('p', shape=[-1, 4])", "p=p.bin"), "[5, 4]");
    assert_contains(NZ_OUTPUT("eval", "p", "p=p.bin", "--read", "p:columns=5"), "[4, 5]");
    assert_contains(NZ_OUTPUT("eval", "w", "w=w.safetensors", "--read", "w:name=v"), "values 5\n");
    assert_contains(NZ_OUTPUT("eval", "param('u')", "--params", "w.safetensors"), "values 4\n");
    assert_refused(1, "give --read NAME:columns=N", "eval", "p", "p=p.bin");
}

static void outputs_go_to_files_by_name_or_in_order(void **state)
{
    nz_tensor *second;
    (void)state;
    write_inputs();
    write_text("two.nz", "output(first=x + 1, second=x + 2)");
    assert_string_equal(NZ_OUTPUT("run", "two.nz", "x=x.npy", "-o", "p.npy", "-o", "q.mtx"), "");
    assert_values(read_tensor("p.npy"), 2, 11);
    assert_values(read_tensor("q.mtx"), 3, 12);
    NZ_OUTPUT("run", "two.nz", "x=x.npy", "-o", "./p=1.npy", "-o", "first=x.npy");
    assert_values(read_tensor("p=1.npy"), 3, 12);
    assert_values(read_tensor("x.npy"), 2, 11);
    NZ_OUTPUT("run", "two.nz", "x=x.npy", "-o", "./all=2.safetensors");
    assert_ok(
        nz_tensor_read(ctx, "all=2.safetensors", &(nz_read_options){.name = "second"}, &second));
    assert_values(keep(second), 4, 13);
    NZ_OUTPUT("run", "two.nz", "x=x.npy", "-o", "first=one.safetensors");
    assert_values(read_tensor("one.safetensors"), 3, 12);

    assert_refused(1, "names no output of the program, which has: first, second", "run", "two.nz",
                   "x=x.npy", "-o", "third=r.npy");
    assert_refused(1, "no output left for 's.npy'", "eval", "x", "x=x.npy", "-o", "r.npy", "-o",
                   "s.npy");
    assert_refused(1, "s.npz: an .npz file holds a sparse tensor", "run", "two.nz", "x=x.npy", "-o",
                   "r.npy", "-o", "s.npz");
    assert_refused(1, "it holds one tensor, not 2", "run", "two.nz", "x=x.npy", "-o", "r.npy", "-o",
                   "r.npy");
}

/* The value at a JSON pointer, as compact text. */
static const char *json_at(const char *text, const char *pointer)
{
    json_t *root = json_loads(text, 0, NULL), *value = root;
    for (char *rest = formatted("%s", pointer + 1), *key; (key = strsep(&rest, "/"));)
        value = json_is_array(value) ? json_array_get(value, strtoul(key, NULL, 10))
                                     : json_object_get(value, key);
    assert_non_null(value);
    text = free_later(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY));
    json_decref(root);
    return text;
}

static double number_at(const char *text, const char *pointer)
{
    return strtod(json_at(text, pointer), NULL);
}

static void json_has_every_field(void **state)
{
    (void)state;
    write_inputs();
    nz_outcome outcome = NZ("eval", "output(s=relu(a), y=a @ x)", "a=a.mtx", "x=x.npy", "--json",
                            "--repeat", "3", "--profile", "-o", "s.npz");
    const char *report = outcome.out;
    assert_int_equal(outcome.status, 0);
    assert_string_equal(strchrnul(report, '\n'), "\n");
    assert_contains(outcome.err, "matmul");
    assert_string_equal(
        json_at(report, "/outputs"),
        "[{\"name\":\"s\",\"layout\":\"coo\",\"dtype\":\"float64\",\"shape\":[2,2],\"nnz\":3},"
        "{\"name\":\"y\",\"layout\":\"dense\",\"dtype\":\"float64\",\"shape\":[2],\"nnz\":2}]");
    assert_true(number_at(report, "/first_ms") > 0 && number_at(report, "/median_ms") > 0);
    assert_true(number_at(report, "/peak_bytes") > 0);
    assert_string_equal(json_at(report, "/kernels_run"), "2");
    assert_string_equal(json_at(report, "/compared"), "[]");
    assert_string_equal(json_at(report, "/mismatches"), "0");
    assert_values(read_tensor("s.npz"), 1, 0, 3);
}

static void write_frame(void)
{
    save("f.npy", random_floats(SHAPE(2, 4)));
    save("s.npy", dense(NZ_INT32, SHAPE(2, 4), NUMBERS(0, 9, 9, 9, 0, 9, 9, 10)));
}

#define FRAME "features=f.npy", "sites=s.npy"

static void options_reach_the_run(void **state)
{
    (void)state;
    write_frame();
    const char *usual = NZ_OUTPUT("run", backbone, FRAME, "--json", "--device", "cpu");
    const char *plain = NZ_OUTPUT("run", backbone, FRAME, "--json", "--no-fuse", "--threads", "1");
    const char *kept = NZ_OUTPUT("run", backbone, FRAME, "--json", "--gc", "off");
    /* Twelve layers of three ops, and five ops around them, of which two fuse. */
    assert_string_equal(json_at(usual, "/kernels_run"), "16");
    assert_string_equal(json_at(plain, "/kernels_run"), "41");
    assert_true(number_at(kept, "/peak_bytes") > number_at(usual, "/peak_bytes"));
    assert_contains(NZ_OUTPUT("run", backbone, FRAME, "--repeat", "2", "--max-memory", "1GiB"),
                    "median of 2 runs");
    assert_refused(1, "a limit of 1048576", "run", backbone, FRAME, "--max-memory", "1M", "-o",
                   "map.npy");
    assert_refused(1, "tpu", "run", backbone, FRAME, "--device", "tpu");
}

static void translate_prints_or_saves_text(void **state)
{
    (void)state;
    const char *text = NZ_OUTPUT("translate", backbone);
    assert_contains(text, "sites = input(\"sites\", layout=\"dense\", dtype=\"int32\"");
    assert_string_equal(NZ_OUTPUT("translate", backbone, "-o", "net.nz"), "");
    assert_string_equal(folder_listing(), "net.nz net.safetensors");
    assert_string_equal(read_file("net.nz").data, text);
    assert_string_equal(NZ_OUTPUT("info", "net.nz"), text);
    assert_refused(1, "goes in a .nz file", "translate", backbone, "-o", "other.txt");
}

static void ops_and_info_describe(void **state)
{
    (void)state;
    write_inputs();
    const char *ops = NZ_OUTPUT("ops", "--json");
    assert_string_equal(json_at(ops, "/2/name"), "\"concat\"");
    assert_string_equal(json_at(ops, "/2/inputs"), "[\"x\"]");
    assert_string_equal(json_at(ops, "/2/attrs"), "[\"axis\"]");
    assert_string_equal(json_at(ops, "/2/has_grad"), "false");
    assert_string_equal(json_at(ops, "/2/kernels/1/device"), "\"cpu\"");
    assert_string_equal(json_at(ops, "/2/kernels/2/layouts"), "[\"csr\"]");
    assert_contains(json_at(ops, "/2/kernels/1/dtypes"), "\"float32\",\"float64\"");
    assert_contains(NZ_OUTPUT("ops"), "\nvoxelize(points, ");
    assert_string_equal(NZ_OUTPUT("info", "a.mtx"),
                        "a.mtx: coo float64 [2, 2], 3 entries\n  values 1 -2 3\n");
    assert_contains(NZ_OUTPUT("info", backbone), "12 \"sparse_conv3d\"\n");
    assert_contains(NZ_OUTPUT("--help"), "usage: nz run");
    assert_contains(NZ_OUTPUT("eval", "-h"), "usage: nz run");
    assert_contains(NZ_OUTPUT("--version"), nz_version());
}

static void wrong_usage_gives_status_2(void **state)
{
    (void)state;
    check_refused(2, "a command is needed", (const char *[]){NULL});
    assert_refused(2, "there is no command 'rnu'", "rnu");
    assert_refused(2, "run needs a program file", "run");
    assert_refused(2, "there is no option --fast", "eval", "x", "--fast");
    assert_refused(2, "there is no option -Dx", "eval", "x", "-Dx");
    assert_refused(2, "-o needs a value", "eval", "x", "-o");
    assert_refused(2, "ops does not take --repeat", "ops", "--repeat", "2");
    assert_refused(2, "info does not take 'b'", "info", "a", "b");
    assert_refused(2, "--threads must be a number from 1", "eval", "x", "--threads", "0");
    assert_refused(2, "--max-memory takes a size", "eval", "x", "--max-memory", "2X");
    assert_refused(2, "--gc takes", "eval", "x", "--gc", "never");
    assert_refused(2, "--dtype takes", "eval", "x", "--dtype", "float");
    assert_refused(2, "--read takes", "eval", "x", "--read", "x:rows=2");
    assert_refused(2, "NAME=FILE, not 'x.npy'", "eval", "x", "x.npy");
    assert_refused(2, "input 'x' is given twice", "eval", "x", "x=a.npy", "x=b.npy");
}

static void bad_programs_and_bindings_give_status_1(void **state)
{
    (void)state;
    write_inputs();
    write_text("bad.nz", "y = relu(x)\nz = y +\n");
    assert_refused(1, "bad.nz: line 2, column 8: expected an expression", "run", "bad.nz");
    assert_refused(1, "the program has no output", "eval", "");
    assert_refused(1, "gone.nz: cannot open: No such file", "run", "gone.nz");
    assert_refused(1, "a program is a .nz, .pdmodel or Paddle .json file", "run", "a.mtx");
    assert_refused(1, "input 'x' is missing; give it as x=FILE", "eval", "a @ x", "a=a.mtx");
    assert_refused(1, "names no input of the program, which has: x", "eval", "x", "y=x.npy");
    assert_refused(1, "use cast", "eval", "a @ x", "a=a.mtx", "x=x.npy", "--dtype", "float32", "-o",
                   "y.npy");
}

#define RUN_NET "run", "net.pdmodel", FRAME, "-o", "map.npy"

/* Spoils one of the run's files in three ways, and then puts it back. */
static void check_spoiled(const char *path, const char *other_path, const char *mismatch)
{
    file_contents good = read_file(path), other = read_file(other_path);
    write_file(path, good.data, 0);
    assert_refused(1, formatted("%s: the file is empty", path), RUN_NET);
    write_file(path, good.data, good.size * 9 / 10);
    assert_refused(1, "truncated", RUN_NET);
    write_file(path, other.data, other.size);
    assert_refused(1, mismatch, RUN_NET);
    write_file(path, good.data, good.size);
}

static void bad_model_weights_and_inputs_give_status_1(void **state)
{
    file_contents model = read_file(backbone), weights = read_file(backbone_weights);
    (void)state;
    write_frame();
    write_file("net.pdmodel", model.data, model.size);
    assert_refused(1, "net.pdiparams: cannot open: No such file", RUN_NET);
    write_file("net.pdiparams", weights.data, weights.size);
    save("wide.npy", random_floats(SHAPE(2, 5)));
    save("long.npy", random_floats(SHAPE(3, 4)));
    save("far.npy", dense(NZ_INT32, SHAPE(2, 4), NUMBERS(0, 9, 9, 9, 0, 41, 9, 9)));
    check_spoiled("net.pdmodel", "net.pdiparams", "net.pdmodel: not a Paddle .pdmodel");
    check_spoiled("net.pdiparams", "f.npy", "is not this model's .pdiparams");
    check_spoiled("f.npy", "wide.npy", "input 'features': it has shape [2, 5]");
    check_spoiled("f.npy", "long.npy", "indices [4, 2] and values [3, 4]");
    check_spoiled("s.npy", "f.npy", "input 'sites': it is float32, but the program declares int32");
    check_spoiled("s.npy", "far.npy", "entry 1 has index 41 on axis 1");
    NZ_OUTPUT(RUN_NET);
    assert_int_equal(nz_tensor_nnz(read_tensor("map.npy")), 16 * 200 * 176);
}

static void an_interrupt_leaves_no_partial_file(void **state)
{
    char *argv[] = {NZ_COMMAND, "eval", "arange(2000000)", "--gc", "event", "-o", "a.mtx", NULL};
    pid_t child;
    int status;
    (void)state;
    signal(SIGINT, SIG_DFL); /* a shell's background job would ignore it */
    assert_int_equal(posix_spawn(&child, NZ_COMMAND, NULL, NULL, argv, environ), 0);
    while (!*folder_listing()) {
        assert_int_equal(waitpid(child, &status, WNOHANG), 0);
        usleep(1000);
    }
    kill(child, SIGINT);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(status == 0 || WTERMSIG(status) == SIGINT);
    assert_string_equal(folder_listing(), "a.mtx");
    assert_int_equal(nz_tensor_nnz(read_tensor("a.mtx")), 2000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(eval_prints_a_summary),
        SCRATCH_TEST(text_may_start_with_a_minus_sign),
        SCRATCH_TEST(declarations_and_options_say_how_to_read),
        SCRATCH_TEST(outputs_go_to_files_by_name_or_in_order),
        SCRATCH_TEST(json_has_every_field),
        SCRATCH_TEST(options_reach_the_run),
        SCRATCH_TEST(translate_prints_or_saves_text),
        SCRATCH_TEST(ops_and_info_describe),
        SCRATCH_TEST(an_interrupt_leaves_no_partial_file),
        SCRATCH_TEST(wrong_usage_gives_status_2),
        SCRATCH_TEST(bad_programs_and_bindings_give_status_1),
        SCRATCH_TEST(bad_model_weights_and_inputs_give_status_1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
