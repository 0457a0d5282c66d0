/* Between models and the library's tensors. */
#ifndef NZ_TESTS_WALK_TENSORS_H
#define NZ_TESTS_WALK_TENSORS_H

#include "tests/walk/model.h"

/* A new tensor. `first` is the first input, for a model that shares its pattern. */
nz_tensor *tensor_of(nz_context *context, const model *x, nz_tensor *first);

/* These return NULL, or the first difference in words that last until the next call.
 * `compared` counts the elements whose values were checked. */
const char *difference(const nz_tensor *got, const model *wanted, int64_t *compared);
const char *bit_difference(const nz_tensor *a, const nz_tensor *b);

const char *words(const char *format, ...) __attribute__((format(printf, 1, 2)));

typedef struct list_text {
    char text[200];
} list_text;

list_text list_of(int count, const int64_t *items);

#endif
