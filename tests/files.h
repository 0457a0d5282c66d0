/* What the tests of file formats share. They take a .bin file to have 4 columns. */
#ifndef NZ_TESTS_FILES_H
#define NZ_TESTS_FILES_H

#include "tests/scratch.h"

/* A literal that may hold zero bytes, and its size, as two arguments. */
#define BYTES(literal) literal, sizeof(literal) - 1

/* Up to 64 elements, of which about half are zero. A `sparse_rank` of 0 means every axis. */
nz_tensor *sample(nz_layout layout, nz_dtype dtype, int sparse_rank, int rank,
                  const int64_t *shape);
nz_tensor *as_coo(const nz_tensor *x);

/* Writes x and reads it back in its own dtype. */
nz_tensor *through(const char *path, const nz_tensor *x);

/* x must come back identical through each of the paths. */
#define SURVIVES(x, ...) assert_survives(x, (const char *[]){__VA_ARGS__, NULL})
void assert_survives(const nz_tensor *x, const char *const *paths);

/* Reading must fail with that status, and with the path and `words` in its message. */
void assert_unreadable(const char *path, nz_status status, const char *words);

#endif
