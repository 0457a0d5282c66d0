/* For tests that use files or the nz command. */
#ifndef NZ_TESTS_SCRATCH_H
#define NZ_TESTS_SCRATCH_H

#include "tests/support.h"

/* As TEST, with a new empty folder as the working directory. */
#define SCRATCH_TEST(function)                                                                     \
    cmocka_unit_test_setup_teardown(function, enter_scratch, leave_scratch)
int enter_scratch(void **state);
int leave_scratch(void **state);

/* Returns memory from malloc, which is freed when the test ends. */
void *free_later(void *memory);

/* Frees that memory now, in a test that makes a great deal. */
void free_now(void);

/* Text that lasts until the test ends. */
char *formatted(const char *format, ...) __attribute__((format(printf, 1, 2)));

typedef struct file_contents {
    char *data; /* lasts until the test ends, and has a zero after it */
    size_t size;
} file_contents;

file_contents read_file(const char *path);
void write_file(const char *path, const void *data, size_t size);
void write_text(const char *path, const char *text);

/* The names in the working directory, sorted, with a space between them. */
const char *folder_listing(void);

/* A kept tensor from a file that must be good. */
nz_tensor *read_tensor(const char *path);

/* Compares with text such as "csr float32 [2, 2]: 0 4.5 0 0", which has every element. */
#define assert_reads_as(x, text) assert_string_equal(tensor_as_text(x), text)
const char *tensor_as_text(const nz_tensor *x);

/* Layout, dtype, shape, entry count and the bits of every element must be equal. */
void assert_identical(const nz_tensor *x, const nz_tensor *y);

/* The largest difference between stored values, over the largest magnitude in `wanted`. */
double error_against(const nz_tensor *got, const nz_tensor *wanted);

/* A kept tensor of seeded values in [-1, 1). */
nz_tensor *random_floats(int rank, const int64_t *shape);

/* Runs a program of one output, and keeps that. The inputs end with NULL. */
#define RUN(program, ...) run_for_one(program, (nz_tensor *[]){__VA_ARGS__, NULL})
nz_tensor *run_for_one(nz_program *program, nz_tensor *const *inputs);

typedef struct nz_outcome {
    int status;
    const char *out, *err;
} nz_outcome;

/* Runs the command, which must not die of a signal. The arguments end with NULL. */
#define NZ(...) run_nz((const char *[]){__VA_ARGS__, NULL})
nz_outcome run_nz(const char *const *arguments);

/* The command must give status 0 and nothing on stderr. Gives its stdout. */
#define NZ_OUTPUT(...) output_of(NZ(__VA_ARGS__))
const char *output_of(nz_outcome outcome);

#define assert_contains(text, words) check_contains(text, words, __FILE__, __LINE__)
void check_contains(const char *text, const char *words, const char *file, int line);

#endif
