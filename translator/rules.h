/* How each legacy op type becomes one of our ops. Sparse and dense types share the table, and no
 * rule names a kernel: that follows from the layouts that the producers emit, in nz_resolve. */
#ifndef NZ_TRANSLATOR_RULES_H
#define NZ_TRANSLATOR_RULES_H

#include "translator/model.h"

/* One legacy op on its way into the graph. */
typedef struct nz_draft {
    const nz_model *model;
    const nz_paddle_op *source;
    nz_graph *graph;
    const nz_op *op; /* NULL passes the first input on */
    NZ_ARRAY(int) inputs;
    nz_attr attrs[NZ_MAX_ATTRS];
    int attr_count;
} nz_draft;

typedef struct nz_rule {
    const char *type;
    const nz_op *op;
    const char *slots[NZ_MAX_INPUTS]; /* for the op's inputs; by default, their own names */
    const char *result;               /* the output slot; by default, "out" */
    struct {
        const char *ours, *theirs;
    } renamed; /* other attributes go by our name, and those that we do not have are ignored */
    nz_status (*adjust)(nz_draft *draft); /* for what a name cannot express; may be NULL */
} nz_rule;

/* NULL if the type is not supported. Feed and fetch have no rule. */
const nz_rule *nz_find_rule(const char *type);

#endif
