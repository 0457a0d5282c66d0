/* Seeded random programs of what can be fused, with their inputs and what they must give.
 *
 * Each statement is run unfused as it is drawn, and dropped if it is refused, which it must then be
 * fused too. A bound on its error
 * is worked out beside it, element by element, from its operands' bounds and the terms it sums. */
#ifndef NZ_TESTS_FUSIBLE_PROGRAMS_H
#define NZ_TESTS_FUSIBLE_PROGRAMS_H

#include "tests/random_programs.h"

enum { MAX_STATEMENTS = 120, MAX_VALUES = 4 * MAX_STATEMENTS + 1, FUSIBLE_TEXT_SIZE = 1 << 15 };

/* All are kept. */
typedef struct drawn_value {
    nz_tensor *tensor;
    nz_tensor *wide, *bound; /* dense float64, with zeros for NaN and infinity */
    int form;                /* its place in fusible_forms, or -1 for an input */
    bool read;
} drawn_value;

/* Value i is called vi, as an input and as an output. */
typedef struct fusible_program {
    char text[FUSIBLE_TEXT_SIZE];
    drawn_value values[MAX_VALUES];
    int count;
} fusible_program;

typedef struct program_kind {
    int64_t elements; /* about how many its first input has; 0 for few, or none */
    bool is_long;     /* more than one loop can hold, and all on one shape */
    bool special;     /* inputs hold NaN and infinities */
} program_kind;

void draw_fusible(program_kind kind, fusible_program *p);

/* The value that a port is named after. */
const drawn_value *value_of_port(const fusible_program *p, const nz_port *port);

/* How `got` is wrong, in text that lasts until the next call, or NULL if it is within the bound.
 * With `exact` there is none, and only the bits of a NaN may differ. */
const char *fault_in(const nz_tensor *got, const drawn_value *wanted, bool exact);

#endif
