/* The pool: its cache, its limit, its figures and a caller's allocator. */
#include "tests/frames.h"

#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
enum { POOL_CACHES = false };
#else
enum { POOL_CACHES = true };
#endif

static const int64_t MIB = 1 << 20;

static nz_context_info info(void)
{
    return nz_context_get_info(ctx);
}

static void make_and_release(int64_t bytes)
{
    nz_tensor *x;
    assert_ok(nz_full(ctx, NZ_INT8, 1, &bytes, 1, &x));
    nz_tensor_release(x);
}

static void the_cache_is_bounded_and_can_be_trimmed(void **state)
{
    (void)state;
    use_context((nz_context_options){.max_cached = 3 * MIB});
    for (int i = 0; i < 200; i++) {
        make_and_release(random_below(4 * MIB));
        assert_in_range(info().cached_bytes, 0, 3 * MIB);
    }
    make_and_release(MIB);
    assert_int_equal(info().cached_bytes >= MIB, POOL_CACHES);
    nz_context_trim(ctx, false);
    assert_int_equal(info().cached_bytes, 0);
    use_context((nz_context_options){.max_cached = -1});
    make_and_release(MIB);
    assert_int_equal(info().cached_bytes, 0);
}

static void *counted_allocate(void *arg, int64_t bytes)
{
    *(int64_t *)arg += bytes;
    return aligned_alloc(64, (bytes + 63) / 64 * 64);
}

static void counted_free(void *arg, void *block, int64_t bytes)
{
    *(int64_t *)arg -= bytes;
    free(block);
}

static void a_callers_allocator_gets_back_all_that_it_gave(void **state)
{
    int64_t lent = 0;
    (void)state;
    nz_context *shared = ctx;
    assert_ok(nz_context_create(
        &(nz_context_options){.allocator = {counted_allocate, counted_free, &lent}}, &ctx));
    for (int i = 0; i < 100; i++)
        make_and_release(random_below(INT64_C(1) << random_below(20)));
    assert_int_equal(lent, info().cached_bytes);
    assert_non_null(RESULT(nz_full, NZ_INT8, SHAPE(MIB), 1));
    nz_context_release(ctx);
    ctx = shared;
    assert_true(lent >= MIB);
    release_kept();
    assert_int_equal(lent, 0);
    assert_fails(nz_context_create(&(nz_context_options){.allocator.free = counted_free},
                                   &(nz_context *){0}),
                 NZ_INVALID, "both");
}

static void plans_are_dropped_before_the_limit_is_refused(void **state)
{
    (void)state;
    for (nz_gc gc = NZ_GC_AUTO; gc <= NZ_GC_NO_EVENT; gc++) {
        use_context((nz_context_options){.gc = gc, .max_memory = 8 * MIB});
        nz_tensor *a = random_sparse(storages[STORAGES - 1], NZ_FLOAT32, 20000, 0, SHAPE(900, 900)),
                  *turned;
        nz_context_trim(ctx, true);
        int64_t bare = info().live_bytes;
        assert_ok(nz_transpose(ctx, a, NULL, &turned));
        nz_tensor_release(turned);
        assert_true(info().live_bytes > bare + 80000);
        make_and_release(8 * MIB - bare - 64);
        assert_int_equal(info().live_bytes, bare);
        assert_refused(NZ_OUT_OF_MEMORY, "a limit of 8388608", nz_full, NZ_INT8,
                       SHAPE(8 * MIB - bare + 1), 0);
        assert_same_bits(RESULT(nz_transpose, RESULT(nz_transpose, a, NULL), NULL),
                         RESULT(nz_coalesce, a));
    }
}

static void no_plan_outlives_its_pattern(void **state)
{
    (void)state;
    for (nz_gc gc = NZ_GC_AUTO; gc <= NZ_GC_NO_EVENT; gc++) {
        use_context((nz_context_options){.gc = gc});
        nz_tensor *a = random_sparse(storages[1], NZ_FLOAT32, 500, 0, SHAPE(90, 90));
        assert_non_null(RESULT(nz_softmax, RESULT(nz_add, a, RESULT(nz_transpose, a, NULL)), 0));
        release_kept();
        assert_int_equal(info().live_bytes, 0);
    }
}

static void run_frame(nz_program *net, frame f, nz_observer observer, void *arg)
{
    nz_tensor *map;
    assert_ok(nz_program_observe(net, f.inputs, 2, &map, 1, observer, arg));
    nz_tensor_release(map);
}

static void note_live(const nz_step *step, void *most)
{
    (void)step;
    if (info().live_bytes > *(int64_t *)most)
        *(int64_t *)most = info().live_bytes;
}

/* Between the steps of an immediate run, only values and plans are alive. */
static void a_repeated_frame_takes_no_new_memory(void **state)
{
    int64_t needed = 0;
    (void)state;
    for (nz_gc gc = NZ_GC_IMMEDIATE; gc <= NZ_GC_NO_EVENT; gc += gc == NZ_GC_IMMEDIATE ? 2 : 1) {
        use_context((nz_context_options){.gc = gc});
        srand48(3);
        nz_program *net = load_backbone();
        frame f = draw_frame(1500);
        run_frame(net, f, gc == NZ_GC_IMMEDIATE ? note_live : NULL, &needed);
        run_frame(net, f, NULL, NULL);
        int64_t allocations = info().allocations;
        for (int i = 0; i < 5; i++)
            run_frame(net, f, NULL, NULL);
        assert_int_equal(info().allocations == allocations, POOL_CACHES);
        assert_in_range(info().peak_bytes, needed, needed + needed / 4);
        nz_program_release(net);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_cache_is_bounded_and_can_be_trimmed),
        TEST(a_callers_allocator_gets_back_all_that_it_gave),
        TEST(plans_are_dropped_before_the_limit_is_refused),
        TEST(no_plan_outlives_its_pattern),
        TEST(a_repeated_frame_takes_no_new_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
