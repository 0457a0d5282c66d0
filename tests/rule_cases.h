/* A use of each of Paddle's op types, in the form that pack_paddle takes. */
#ifndef NZ_TESTS_RULE_CASES_H
#define NZ_TESTS_RULE_CASES_H

#include "tests/pdmodel.h"

/* A $ stands for coo and then for csr. The op must leave its result in y. */
typedef struct rule_case {
    const char *pdmodel, *json; /* the types; one may be NULL */
    const char *arguments;      /* further lines may follow them */
    const char *equivalent;     /* in program text */
    const char *json_arguments; /* if they differ */
} rule_case;

extern const rule_case rule_cases[];
extern const int rule_case_count;

/* The float32 inputs that the cases read. */
typedef struct rule_feed {
    const char *name;
    nz_layout layout;
    int rank;
    int64_t shape[5];
} rule_feed;

enum { RULE_FEEDS = 13 };
extern const rule_feed rule_feeds[RULE_FEEDS];

const char *in_layout(const char *text, const char *layout);

/* The case's op, or NULL if the format lacks it. */
const char *rule_op(const rule_case *c, nz_program_format format, const char *layout);

/* Puts before `ops` the feeds, weights and constants that they name, or `all` of them. */
const char *with_operands(const char *ops, bool all);

#endif
