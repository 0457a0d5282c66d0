/* The fuzz targets, on their seeds, on the first few cut at every byte, and on seeded changes. */
#include "tests/fuzz/targets.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_TARGETS = 32, MAX_SEEDS = 400, CUT_BYTES = 600, ROUNDS = 200, GROWTH = 64 };

static file_contents seeds[MAX_SEEDS];
static int seed_count;

static void take_seed(const fuzz_target *target, file_contents seed)
{
    (void)target;
    assert_in_range(seed_count, 0, MAX_SEEDS - 1);
    char *copy = malloc(seed.size);
    assert_non_null(copy);
    seeds[seed_count++] = (file_contents){memcpy(copy, seed.data, seed.size), seed.size};
}

/* Changes a bit or a byte, or replaces a few bytes with an extreme number or with other bytes of
 * the seed. `input` has room for GROWTH more. */
static void mutate(file_contents *input, file_contents seed)
{
    static const char *const numbers[] = {"0",          "-1",
                                          "2147483648", "9223372036854775807",
                                          "1e999",      "\xff\xff\xff\xff\xff\xff\xff\x7f"};
    size_t at = random_below((int64_t)input->size), from = random_below((int64_t)seed.size);
    int kind = (int)random_below(5);
    if (kind < 3) {
        int bytes[] = {input->data[at] ^ 1 << random_below(8), (int)random_below(256),
                       '0' + (int)random_below(10)};
        input->data[at] = (char)bytes[kind];
        return;
    }
    const char *piece = kind == 3 ? numbers[random_below(COUNT_OF(numbers))] : seed.data + from;
    size_t added = kind == 3 ? strlen(piece) : (size_t)random_below(GROWTH) % (seed.size - from);
    size_t removed = (random_below(2) ? added : (size_t)random_below(4)) % (input->size - at);
    memmove(input->data + at + added, input->data + at + removed, input->size - at - removed);
    memcpy(input->data + at, piece, added);
    input->size += added - removed;
}

static void survives_cuts_and_changes(void **state)
{
    const fuzz_target *target = *state;
    int refused = 0;
    use_fuzzing_context();
    seed_count = 0;
    target->seed(target, take_seed);
    assert_true(seed_count > 0);
    for (int i = 0; i < seed_count; i++)
        if (!target->run(target, (file_contents){free_later(seeds[i].data), seeds[i].size}))
            fail_msg("seed %d: %s", i, nz_last_error());
    for (size_t i = 0, cuts = 0; i < (size_t)seed_count && cuts < CUT_BYTES;
         cuts += seeds[i++].size)
        for (size_t size = 0; size < seeds[i].size; size++)
            target->run(target, (file_contents){seeds[i].data, size});
    for (int round = 0; round < ROUNDS; round++) {
        file_contents seed = seeds[random_below(seed_count)];
        file_contents input = {free_later(malloc(seed.size + GROWTH)), seed.size};
        memcpy(input.data, seed.data, seed.size);
        mutate(&input, seed);
        refused += !target->run(target, input);
    }
    assert_in_range(refused, 1, ROUNDS - 1);
}

int main(void)
{
    /* cmocka passes over the places that are left empty. */
    struct CMUnitTest tests[MAX_TARGETS] = {0};
    assert_true(fuzz_target_count <= MAX_TARGETS);
    for (int i = 0; i < fuzz_target_count; i++) {
        tests[i] = (struct CMUnitTest)SCRATCH_TEST(survives_cuts_and_changes);
        tests[i].name = fuzz_targets[i].name;
        tests[i].initial_state = (void *)&fuzz_targets[i];
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
