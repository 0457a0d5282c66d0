/* Folds ops into the kernel that feeds them, when nothing else reads what passes between. A fused
 * node takes the place of the last of its members, where all their operands exist. */
#include "graph/schedule.h"

#include "ops/fused.h"
#include "ops/layers/batch_norm.h"

#include <string.h>

/* A node and the ops that have been folded into it so far. */
typedef struct chain {
    nz_schedule *schedule;
    nz_node fused;
    nz_node *last;
    int inputs[NZ_MAX_INPUTS];
} chain;

static chain start_chain(nz_schedule *s, nz_node *first, const nz_op *fused_op)
{
    chain c = {s, *first, first, {0}};
    for (int i = 0; i < NZ_MAX_INPUTS; i++)
        c.inputs[i] = i < first->slots ? nz_operands_of(&s->code, first)[i].value : NZ_ABSENT;
    for (int i = nz_op_attr_count(first->call.op); i < nz_op_attr_count(fused_op); i++)
        c.fused.attrs[i] = fused_op->attrs[i].value;
    c.fused.call.op = fused_op;
    return c;
}

static int input_of(const chain *c, const nz_node *node, int slot)
{
    return nz_operands_of(&c->schedule->code, node)[slot].value;
}

static const nz_type *type_of(const chain *c, int value)
{
    return &c->schedule->values[value].type;
}

static nz_attr *attr_of(nz_node *node, const char *name)
{
    return &node->attrs[nz_op_attr_index(node->call.op, name)];
}

/* The only reader of the chain's result, if it is this op, has no computed attribute, and is needed
 * for its first result alone. */
static nz_node *next_if(const chain *c, const nz_op *op)
{
    const nz_value_facts *result = &c->schedule->values[c->last->result];
    if (result->readers != 1 || result->last_use >= c->schedule->code.nodes.count)
        return NULL;
    nz_node *next = &c->schedule->code.nodes.items[result->last_use];
    if (next->call.op != op || next->operands != next->slots)
        return NULL;
    for (int i = 1; i <= op->extra_results; i++)
        if (c->schedule->values[next->result + i].readers > 0)
            return NULL;
    return next;
}

/* The operand of a sum that is not the chain's result. */
static int addend_of(const chain *c, const nz_node *add)
{
    return input_of(c, add, input_of(c, add, 0) == c->last->result);
}

static void absorb(chain *c, nz_node *next)
{
    c->last->call.op = NULL;
    c->last = next;
}

static nz_status finish_chain(chain *c)
{
    nz_code *code = &c->schedule->code;
    nz_node *fused = &c->fused;
    int first_computed = fused->first_operand + fused->slots,
        computed = fused->operands - fused->slots;
    nz_status status = NZ_OK;
    if (fused->result == c->last->result)
        return NZ_OK;
    fused->result = c->last->result;
    fused->first_operand = code->operands.count;
    fused->slots = nz_op_input_count(fused->call.op);
    fused->operands = fused->slots + computed;
    for (int i = 0; i < fused->operands && status == NZ_OK; i++) {
        nz_operand operand = i < fused->slots
                                 ? (nz_operand){.value = c->inputs[i]}
                                 : code->operands.items[first_computed + i - fused->slots];
        status = NZ_APPEND(code->operands, operand);
    }
    *c->last = *fused;
    /* Later values share the number of this result's pattern, so it must not get a new one. */
    nz_type type = *type_of(c, fused->result);
    if (status == NZ_OK)
        status = nz_schedule_resolve(c->schedule, c->last);
    c->schedule->values[fused->result].type = type;
    return status;
}

static void absorb_bias(chain *c)
{
    nz_node *add = next_if(c, &nz_op_add);
    const nz_type *bias = add ? type_of(c, addend_of(c, add)) : NULL;
    if (!bias || bias->layout != NZ_DENSE || bias->rank != 1)
        return;
    c->inputs[NZ_FUSED_BIAS] = addend_of(c, add);
    absorb(c, add);
}

static void absorb_norm(chain *c)
{
    nz_node *norm = next_if(c, &nz_op_batch_norm);
    if (!norm || nz_norm_measures_batch(norm->attrs))
        return;
    for (int i = 1; i < norm->slots; i++)
        c->inputs[NZ_FUSED_NORM + i - 1] = input_of(c, norm, i);
    *attr_of(&c->fused, "epsilon") = *attr_of(norm, "epsilon");
    absorb(c, norm);
}

static void absorb_residual(chain *c)
{
    nz_node *add = next_if(c, &nz_op_add);
    const nz_type *other = add ? type_of(c, addend_of(c, add)) : NULL;
    if (!other || other->layout != NZ_COO || other->pattern != type_of(c, c->last->result)->pattern)
        return;
    c->inputs[NZ_FUSED_RESIDUAL] = addend_of(c, add);
    absorb(c, add);
}

static nz_status fuse_conv(nz_schedule *s, nz_node *conv)
{
    chain c = start_chain(s, conv, &nz_op_conv3d_fused);
    absorb_bias(&c);
    absorb_norm(&c);
    absorb_residual(&c);
    nz_node *relu = next_if(&c, &nz_op_relu);
    if (relu) {
        attr_of(&c.fused, "relu")->ints[0] = true;
        absorb(&c, relu);
    }
    return finish_chain(&c);
}

/* The sparse axis before which `perm` puts the dense ones, if that is all it does; otherwise -1. */
static int split_of(const nz_attr *perm, const nz_type *x)
{
    int dense_rank = x->rank - x->sparse_rank, split = 0;
    if (perm->count != x->rank)
        return -1;
    while (split < x->sparse_rank && perm->ints[split] == split)
        split++;
    for (int axis = split; axis < x->rank; axis++)
        if (perm->ints[axis] !=
            (axis < split + dense_rank ? axis - split + x->sparse_rank : axis - dense_rank))
            return -1;
    return split;
}

static nz_status fuse_to_dense(nz_schedule *s, nz_node *to_dense)
{
    chain c = start_chain(s, to_dense, &nz_op_to_dense_transposed);
    nz_node *transpose = next_if(&c, &nz_op_transpose);
    const nz_type *x = type_of(&c, c.inputs[0]);
    int split = transpose && x->layout == NZ_COO ? split_of(attr_of(transpose, "perm"), x) : -1;
    if (split >= 0) {
        attr_of(&c.fused, "split")->ints[0] = split;
        absorb(&c, transpose);
    }
    return finish_chain(&c);
}

nz_status nz_fuse(nz_schedule *s)
{
    nz_status status = NZ_OK;
    for (int i = 0; i < s->code.nodes.count && status == NZ_OK; i++) {
        nz_node *node = &s->code.nodes.items[i];
        if (node->call.op == &nz_op_conv3d)
            status = fuse_conv(s, node);
        else if (node->call.op == &nz_op_to_dense)
            status = fuse_to_dense(s, node);
    }
    return status;
}
