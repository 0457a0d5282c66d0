/* A rule finds ops that one call can stand for. It starts at the last of them, and takes the others
 * as it follows operands back. */
#ifndef NZ_GRAPH_FUSION_MATCH_H
#define NZ_GRAPH_FUSION_MATCH_H

#include "core/sizes.h"
#include "graph/schedule.h"

typedef struct nz_match {
    nz_schedule *schedule;
    const int
        *makers; /* the node that makes each value, if a rule may still take it; else below 0 */
    int members[NZ_MAX_MEMBERS], count;
    int chain[NZ_MAX_CHAIN], chain_length; /* from the last back */

    /* The rule sets these. Inputs must be inputs of members that no member makes. They start
     * absent, and nz_match_call gives the attributes their defaults. */
    const nz_op *op;
    int inputs[NZ_MAX_INPUTS];
    nz_attr attrs[NZ_MAX_ATTRS];
} nz_match;

/* `last` has been taken already. After false, nothing that it did counts. */
typedef bool nz_rule(nz_match *m, const nz_node *last);

nz_rule nz_match_dense_transpose, nz_match_attention, nz_match_pruned_product;

static inline int nz_input_of(const nz_match *m, const nz_node *node, int slot)
{
    return nz_operands_of(&m->schedule->code, node)[slot].value;
}

static inline const nz_type *nz_type_in(const nz_match *m, int value)
{
    return &m->schedule->values[value].type;
}

/* NULL if the attribute is computed in a run. */
const nz_attr *nz_fixed_attr(const nz_match *m, const nz_node *node, const char *name);

/* Takes the node that makes `value`, if it is this op and nothing else reads that value. */
const nz_node *nz_take_maker(nz_match *m, int value, const nz_op *op);

/* Takes the value-only ops that end in `value`, keep its type and read nothing else but numbers.
 * They go before those that were taken earlier in the epilogue that nz_job_epilogue gives the
 * shortcut's driver. Returns the value that they start from. */
int nz_take_chain(nz_match *m, int value);

/* Which input of such an op the chain enters by. */
int nz_chain_slot(const nz_schedule *schedule, const nz_node *node);

void nz_match_call(nz_match *m, const nz_op *op);

/* Whether the first `count` inputs have this dtype, so that no member casts one. */
bool nz_inputs_have(const nz_match *m, nz_dtype dtype, int count);

/* Whether a node may be a member of a group. */
bool nz_may_fuse(const nz_node *node);

/* Its kind in a loop, given its layouts. */
nz_fusion nz_fusion_of(const nz_node *node);

/* Tries each rule. `m` needs its schedule and makers. */
bool nz_find_match(nz_match *m, int last);

#endif
