/* Fails each allocation in turn, the C library's and other libraries' too. A job must then finish,
 * or say that memory ran out. Either way it must leak nothing and leave a context that works. */
#include "tests/frames.h"
#include "tests/random_programs.h"
#include "tests/scratch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
#define TRUE_NAME(name) "__interceptor_" #name
#else
#define TRUE_NAME(name) "__libc_" #name
#endif

/* These run before the sanitizers have started. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))
#define HOOK EARLY __attribute__((visibility("default")))

void *true_malloc(size_t size) __asm__(TRUE_NAME(malloc));
void *true_calloc(size_t count, size_t size) __asm__(TRUE_NAME(calloc));
void *true_realloc(void *block, size_t size) __asm__(TRUE_NAME(realloc));
void *true_memalign(size_t alignment, size_t size) __asm__(TRUE_NAME(memalign));
void true_free(void *block) __asm__(TRUE_NAME(free));

/* Only the test's own thread starves: OpenMP ends the process if one of its workers does. */
static _Thread_local struct {
    long countdown; /* the allocation that brings it to 0 fails */
    bool lasting, struck;
    long blocks;
} famine;

EARLY static bool must_fail(void)
{
    bool fails =
        (famine.struck && famine.lasting) || (famine.countdown > 0 && --famine.countdown == 0);
    famine.struck |= fails;
    if (fails)
        errno = ENOMEM;
    return fails;
}

EARLY static void *counted(void *block)
{
    famine.blocks += block != NULL;
    return block;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names. */
HOOK void *malloc(size_t size)
{
    return must_fail() ? NULL : counted(true_malloc(size));
}

HOOK void *calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : counted(true_calloc(count, size));
}

HOOK void *realloc(void *block, size_t size)
{
    return !block ? malloc(size) : must_fail() ? NULL : true_realloc(block, size);
}

HOOK int posix_memalign(void **out, size_t alignment, size_t size)
{
    *out = must_fail() ? NULL : counted(true_memalign(alignment, size));
    return *out ? 0 : ENOMEM;
}

HOOK void free(void *block)
{
    famine.blocks -= block != NULL;
    true_free(block);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Gives a result to compare, or NULL after a failure. It releases all else that it makes. */
typedef nz_status (*job)(nz_context *context, nz_tensor **out);

static nz_tensor *inputs[RANDOM_INPUTS];
static const char *path;

static nz_context *fresh_context(nz_gc gc)
{
    nz_context *context;
    assert_ok(nz_context_create(&(nz_context_options){.threads = 1, .gc = gc, .max_cached = -1},
                                &context));
    return context;
}

/* Whether the allocation was reached. */
static bool starve_once(job work, nz_gc gc, long countdown, bool lasting, const nz_tensor *wanted)
{
    long before = famine.blocks;
    nz_context *context = fresh_context(gc);
    nz_tensor *got = NULL;
    famine.countdown = countdown;
    famine.lasting = lasting;
    nz_status status = work(context, &got);
    bool struck = famine.struck;
    famine.countdown = famine.struck = 0;
    if (status != NZ_OK) {
        if (status != NZ_OUT_OF_MEMORY || got || !strstr(nz_last_error(), "memory"))
            fail_msg("allocation %ld gives status %d: %s", countdown, status, nz_last_error());
        assert_ok(work(context, &got));
    }
    assert_same_bits(got, wanted);
    nz_tensor_release(got);
    nz_context_trim(context, true);
    assert_int_equal(nz_context_get_info(context).live_bytes, 0);
    nz_context_release(context);
    if (famine.blocks != before)
        fail_msg("allocation %ld leaks %ld blocks", countdown, famine.blocks - before);
    return struck;
}

static void starve(job work, nz_gc gc)
{
    nz_tensor *wanted;
    nz_context *first = fresh_context(gc);
    assert_ok(work(first, &wanted));
    nz_context_trim(first, true);
    nz_context_release(first);
    keep(wanted);
    for (int lasting = 0; lasting < 2; lasting++) {
        long countdown = 1;
        while (starve_once(work, gc, countdown, lasting, wanted))
            countdown++;
        assert_true(countdown > 10);
    }
}

static nz_status run_and_release(nz_program *program, nz_tensor **out)
{
    nz_tensor *outputs[RANDOM_OUTPUTS] = {NULL};
    nz_status status = nz_program_run(program, inputs, nz_program_input_count(program), outputs,
                                      nz_program_output_count(program));
    *out = outputs[0];
    for (int i = 1; i < RANDOM_OUTPUTS; i++)
        nz_tensor_release(outputs[i]);
    nz_program_release(program);
    return status;
}

static nz_status load_and_run(nz_context *context, nz_tensor **out)
{
    nz_program *program;
    nz_status status = nz_program_load(context, path, NULL, &program);
    return status != NZ_OK ? status : run_and_release(program, out);
}

static void program_text_is_loaded_and_run(void **state)
{
    (void)state;
    for (nz_gc gc = NZ_GC_IMMEDIATE; gc <= NZ_GC_NO_EVENT; gc++) {
        inputs[0] = random_sparse(storages[2 * gc - 1], NZ_FLOAT32, 30, 0, SHAPE(9, 9));
        inputs[1] = random_dense(NZ_FLOAT32, SHAPE(9, 9));
        write_text(path = "a.nz", draw_program(25).text);
        starve(load_and_run, gc);
    }
}

/* The backbone's map is too large to make thousands of times, so this gives its text. */
static nz_status translate(nz_context *context, nz_tensor **out)
{
    nz_program *program;
    char *text = NULL;
    nz_status status = nz_program_load(context, path, NULL, &program);
    if (status == NZ_OK)
        status = nz_program_text(program, &text);
    if (status == NZ_OK)
        status = nz_dense_copy(context, NZ_UINT8, 1, (int64_t[]){(int64_t)strlen(text)}, text, out);
    free(text);
    nz_program_release(program);
    return status;
}

static void a_paddle_model_is_translated(void **state)
{
    (void)state;
    path = BACKBONE_PATH;
    starve(translate, NZ_GC_AUTO);
}

static nz_status save_and_run(nz_context *context, nz_tensor **out)
{
    nz_program *program;
    nz_status status = nz_program_load(context, "layers.nz", NULL, &program);
    if (status == NZ_OK)
        status = nz_program_save(program, path = "copy.nz");
    nz_program_release(program);
    return status != NZ_OK ? status : load_and_run(context, out);
}

static void layers_with_weights_are_saved_and_run(void **state)
{
    (void)state;
    nz_file_entry weights[] = {
        {"layers.safetensors", "k", random_dense(NZ_FLOAT32, SHAPE(3, 3, 3, 4, 4))},
        {"layers.safetensors", "b", RESULT(nz_full, NZ_FLOAT32, SHAPE(4), 2)}};
    assert_ok(nz_tensors_write(ctx, weights, COUNT_OF(weights)));
    write_text("layers.nz", "k = param('k'); b = param('b')\n"
                            "x = sparse_coo_tensor(v, transpose(sites), shape=[1, 20, 40, 4, 4])\n"
                            "x = relu(batch_norm(conv3d(x, k, subm=True) + b, b, b) + x)\n"
                            "to_dense(maxpool(conv3d(x, k, strides=2), kernel_sizes=1))");
    memcpy(inputs, draw_frame(50).inputs, sizeof inputs);
    starve(save_and_run, NZ_GC_AUTO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(program_text_is_loaded_and_run),
        SCRATCH_TEST(a_paddle_model_is_translated),
        SCRATCH_TEST(layers_with_weights_are_saved_and_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
