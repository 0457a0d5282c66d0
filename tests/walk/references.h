/* What is asked of the library's own references. Each check returns NULL, or what is wrong. */
#ifndef NZ_TESTS_WALK_REFERENCES_H
#define NZ_TESTS_WALK_REFERENCES_H

#include "tests/walk/trial.h"

/* Makes and releases the contexts in which every op is compared, or falls back. */
void open_checked_contexts(void);
void close_checked_contexts(void);

/* Under fallback the results are those of the trial's models, on the patterns that the kernel would
 * share, and a refusal stands. Under compare no alarm is raised. By the trial's edge, this also
 * holds in a program, or when memory runs out. */
const char *check_references(const trial *t);

/* Under compare, an error of 0.1% in the greatest value of a float32 result is caught. */
const char *check_error_is_caught(const trial *t);

#endif
