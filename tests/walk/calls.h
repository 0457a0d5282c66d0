/* The steps of a trial's call. Those that check return NULL, or what is wrong. */
#ifndef NZ_TESTS_WALK_CALLS_H
#define NZ_TESTS_WALK_CALLS_H

#include "tests/walk/trial.h"

/* Ample, unless an op's memory grows with the length of a sparse axis. */
enum { MAX_MEMORY = 128 << 20 };

/* A program has up to four outputs for each result. */
typedef struct tensors {
    nz_tensor *items[4 * MAX_RESULTS];
} tensors;

void release_all(tensors *list);
tensors inputs_of(nz_context *context, const trial *t);
nz_status call_op(nz_context *context, const trial *t, const tensors *in, int wanted, tensors *out);

/* The results are those of the trial's models. `compared` counts their elements. */
const char *against_reference(const trial *t, const tensors *out, int64_t *compared);
const char *leak_in(nz_context *context);

#endif
