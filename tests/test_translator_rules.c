/* Every op type of both of Paddle's formats, on each layout that Paddle has a kernel for, gives
 * the bits of the program text that says the same. A type without a case fails. */
#include "tests/rule_cases.h"

#include <string.h>

enum { DAMAGED_BYTES = 250, DAMAGE_ROUNDS = 12, MAX_CASES = 400 };

static const char shared_text[] = "less = less_than(m, n); z = cast(m, value_dtype='complex64')\n";
static const char *const text_weights[] = {"at", "half", "pair", "picks", "small", "var"};

/* What all cases share. */
typedef struct suite {
    nz_tensor *inputs[RULE_FEEDS + 1];
    const char *ops, *text;
} suite;

/* About half of the elements are zero, or of the sites for the one tensor with channels. */
static nz_tensor *random_input(const rule_feed *feed)
{
    double elements[300];
    int64_t count = 1, channels = feed->layout == NZ_COO && feed->rank == 5 ? 4 : 1;
    nz_tensor *sparse;
    for (int axis = 0; axis < feed->rank; axis++)
        count *= feed->shape[axis];
    for (int64_t i = 0, kept = 0; i < count; i++) {
        kept = i % channels ? kept : random_below(feed->layout == NZ_DENSE ? 8 : 2);
        elements[i] = kept ? 2 * random_real() : 0;
    }
    nz_tensor *x = dense(NZ_FLOAT32, feed->rank, feed->shape, count, elements);
    if (channels == 1)
        return x;
    assert_ok(nz_to_sparse_coo(ctx, x, 4, &sparse));
    return keep(sparse);
}

/* Saves the weights for the program text, by way of a program that fetches them all. */
static suite start_suite(void)
{
    suite s = {.ops = with_operands("", true), .text = ""};
    const char *fetches = "";
    nz_program *program;
    for (int i = 0; i < RULE_FEEDS; i++) {
        const rule_feed *feed = &rule_feeds[i];
        s.inputs[i] = random_input(feed);
        s.text = formatted("%s%s = input('%s', layout='%s')\n", s.text, feed->name, feed->name,
                           nz_layout_name(feed->layout));
    }
    s.text = formatted("%s%s", s.text, shared_text);
    for (int i = 0; i < COUNT_OF(text_weights); i++) {
        fetches = formatted("%sfetch X=%s > Out=fetch\n", fetches, text_weights[i]);
        s.text = formatted("%s%s = param('%s')\n", s.text, text_weights[i], text_weights[i]);
    }
    assert_ok(
        load_packed(pack_paddle(NZ_PROGRAM_PADDLE, formatted("%s%s", s.ops, fetches)), &program));
    assert_ok(nz_program_save(program, "weights.nz"));
    nz_program_release(program);
    return s;
}

static nz_tensor *run_and_release(const suite *s, nz_status loading, nz_program **program,
                                  const char *what)
{
    nz_tensor *y = NULL;
    if (loading != NZ_OK || nz_program_run(*program, s->inputs, RULE_FEEDS, &y, 1) != NZ_OK)
        fail_msg("%s: %s", what, nz_last_error());
    nz_program_release(*program);
    return keep(y);
}

/* Also after a trip through program text. With damage to the op, which is at the file's end, the
 * program must run or be refused. */
static void check_op(const suite *s, nz_program_format format, const char *op,
                     const char *equivalent)
{
    const char *text = formatted("%s%s", s->text, equivalent);
    nz_load_options options = {.params_path = "weights.safetensors"};
    paddle_files files = pack_paddle(format, formatted("%s%s\n fetch X=y > Out=fetch", s->ops, op));
    nz_program *p;
    nz_tensor *wanted = run_and_release(
        s, nz_program_load_memory(ctx, NZ_PROGRAM_TEXT, text, strlen(text), &options, &p), &p,
        equivalent);
    nz_status status = load_packed(files, &p);
    if (status == NZ_OK)
        assert_ok(nz_program_save(p, "saved.nz"));
    nz_tensor *got = run_and_release(s, status, &p, op);
    if (strcmp(tensor_as_text(got), tensor_as_text(wanted)) != 0)
        fail_msg("%s\ngives %s\nnot   %s", op, tensor_as_text(got), tensor_as_text(wanted));
    assert_identical(got, wanted);
    assert_int_equal(nz_tensor_index_dtype(got), nz_tensor_index_dtype(wanted));
    assert_identical(run_and_release(s, nz_program_load(ctx, "saved.nz", NULL, &p), &p, op),
                     wanted);
    file_contents end = {files.model.data + files.model.size - DAMAGED_BYTES, DAMAGED_BYTES};
    assert_in_range(run_damaged(files, end, DAMAGE_ROUNDS, s->inputs, RULE_FEEDS), 0,
                    DAMAGE_ROUNDS - 1);
}

static void gives_what_its_program_text_gives(void **state)
{
    const rule_case *c = *state;
    use_context((nz_context_options){.max_memory = 1 << 24});
    suite s = start_suite();
    for (int csr = 0; csr <= (strchr(c->arguments, '$') != NULL); csr++)
        for (nz_program_format format = NZ_PROGRAM_PADDLE; format <= NZ_PROGRAM_PADDLE_JSON;
             format++) {
            const char *layout = csr ? "csr" : "coo", *op = rule_op(c, format, layout);
            if (op)
                check_op(&s, format, op, in_layout(c->equivalent, layout));
        }
}

/* Types are listed without the layouts of a kernel, and without the mark of an in-place op. */
static const char *listed_as(const char *type)
{
    const char *layouts = strstr(type, "_$");
    size_t length = strlen(type);
    if (layouts)
        return formatted("%.*s_sp", (int)(layouts - type), type);
    return formatted("%.*s", (int)(length - (type[length - 1] == '_')), type);
}

static void every_type_has_a_case(void **state)
{
    char *types;
    (void)state;
    for (int json = 0; json < 2; json++) {
        const char *tested = "\n";
        for (const rule_case *c = rule_cases; c < rule_cases + rule_case_count; c++)
            if (json ? c->json : c->pdmodel)
                tested = formatted("%s%s\n", tested, listed_as(json ? c->json : c->pdmodel));
        assert_ok(nz_paddle_op_types(json ? NZ_PROGRAM_PADDLE_JSON : NZ_PROGRAM_PADDLE, &types));
        for (char *rest = free_later(types), *type; (type = strtok_r(NULL, "\n", &rest));)
            if (!strstr(tested, formatted("\n%s\n", type)))
                fail_msg("type %s of %s has no case", type, json ? ".json" : ".pdmodel");
    }
    assert_fails(nz_paddle_op_types(NZ_PROGRAM_TEXT, &types), NZ_INVALID, "not one of Paddle's");
}

int main(void)
{
    /* cmocka passes over the places that are left empty. */
    struct CMUnitTest tests[MAX_CASES] = {SCRATCH_TEST(every_type_has_a_case)};
    assert_true(rule_case_count < MAX_CASES);
    for (int i = 0; i < rule_case_count; i++) {
        const rule_case *c = &rule_cases[i];
        tests[1 + i] = (struct CMUnitTest)SCRATCH_TEST(gives_what_its_program_text_gives);
        tests[1 + i].name = c->pdmodel ? c->pdmodel : c->json;
        tests[1 + i].initial_state = (void *)c;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
