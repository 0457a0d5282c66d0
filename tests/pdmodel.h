/* Packs small Paddle programs, as .pdmodel and .pdiparams. Use it within a SCRATCH_TEST.
 *
 * A program is text with one op or variable on each line:
 *   TYPE SLOT=VARIABLE,... > SLOT=VARIABLE,... | ATTRIBUTE=KIND:VALUE,...
 *   var NAME KIND DTYPE SIZE,...
 *   weight VALUE,...
 * Attribute kinds are int, long, float, double, bool, text, ints, longs, scalar and var. Variable
 * kinds and dtypes are Paddle's codes. `weight` makes the variable declared last persistable, and
 * appends its float32 record to the weights. */
#ifndef NZ_TESTS_PDMODEL_H
#define NZ_TESTS_PDMODEL_H

#include "tests/scratch.h"

typedef struct paddle_files {
    file_contents model, weights;
} paddle_files;

/* A line `block` starts another block. */
paddle_files pack_paddle(const char *text);

#endif
