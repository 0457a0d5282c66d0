/* A target for each parser, which libFuzzer (main.c) and test_mutations share. They work within a
 * SCRATCH_TEST, and a broken promise aborts. */
#ifndef NZ_TESTS_FUZZ_TARGETS_H
#define NZ_TESTS_FUZZ_TARGETS_H

#include "tests/scratch.h"

typedef struct fuzz_target fuzz_target;
typedef void (*seed_taker)(const fuzz_target *target, file_contents seed);

struct fuzz_target {
    const char *name, *path;

    /* Gives any bytes to the parser, and uses what it accepts. Returns whether it did. */
    bool (*run)(const fuzz_target *target, file_contents input);

    /* Makes good inputs. */
    void (*seed)(const fuzz_target *target, seed_taker take);
};

extern const fuzz_target fuzz_targets[];
extern const int fuzz_target_count;

/* One thread, and so little memory that no input can ask for long work. */
void use_fuzzing_context(void);

/* Where an input is several files, this goes between them: a program and its weights, or the
 * members of an archive, each under its name and a newline. */
#define NEXT_FILE "\n#NEXT#\n"

/* Takes the first of those files off `rest`. */
file_contents next_file(file_contents *rest);

void require(bool kept, const char *promise);

/* A refusal must give a cause, with no control code in it. Returns whether the status is NZ_OK. */
bool accepted(nz_status status);

/* programs.c */
bool run_program(const fuzz_target *target, file_contents input);
bool run_weights(const fuzz_target *target, file_contents input);

/* seeds.c */
void seed_text_programs(const fuzz_target *target, seed_taker take);
void seed_paddle_programs(const fuzz_target *target, seed_taker take);
void seed_weights(const fuzz_target *target, seed_taker take);
void seed_written(const fuzz_target *target, seed_taker take);
void seed_configs(const fuzz_target *target, seed_taker take);
void seed_archives(const fuzz_target *target, seed_taker take);

#endif
