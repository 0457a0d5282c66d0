/* A trial in words. */
#ifndef NZ_TESTS_WALK_TEXT_H
#define NZ_TESTS_WALK_TEXT_H

#include "tests/walk/trial.h"

/* Prints the call, its edge and the types of its inputs. */
void print_trial(const trial *t);

/* A program that makes the call. Its inputs are those that are present, and its first outputs are
 * the results. Each result goes on to ops that rely on the type which was inferred for it, so a
 * wrong one shows. Free the text with free(). */
char *program_of(const trial *t);

#endif
