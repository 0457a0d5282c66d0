/* Runs a group twice: its members one by one, each compared with its reference if it is selected,
 * and then fused. Every value that leaves the group is compared, and the fused one goes on. So is
 * each input with what it was. */
#include "graph/execution.h"
#include "ops/checks/checks.h"

enum { MAX_OPERANDS = NZ_MAX_MEMBERS * NZ_MAX_INPUTS };

/* References to a group's inputs, which also keep them from being overwritten. */
typedef struct inputs {
    int values[MAX_OPERANDS], count;
    const nz_tensor *tensors[MAX_OPERANDS];
} inputs;

static const nz_node *member(const nz_execution *e, const nz_group *group, int i)
{
    return &e->schedule->code.nodes.items[group->first + i];
}

bool nz_group_is_checked(const nz_execution *e, const nz_group *group)
{
    bool checked = e->settings->check_fusion;
    for (int i = 0; i < group->count; i++)
        checked |= member(e, group, i)->call.check == NZ_CHECK_COMPARE;
    return checked;
}

static void keep_input(const nz_execution *e, inputs *in, int value)
{
    if (value == NZ_ABSENT || !e->values[value])
        return;
    for (int i = 0; i < in->count; i++)
        if (in->values[i] == value)
            return;
    in->values[in->count] = value;
    in->tensors[in->count++] = nz_retain(e->values[value]);
}

static nz_status run_and_compare(nz_execution *e, const nz_group *group, const inputs *in,
                                 nz_tensor *const *unfused)
{
    nz_group_name name;
    nz_name_members(&e->schedule->code, group, nz_all_members(group), &name);
    nz_job job = {e->collector, &e->collector->stream, in->tensors, in->count,
                  .variable = member(e, group, group->count - 1)->call.variable};
    const nz_plain *const *before = nz_plain_inputs(&job);
    nz_status status = job.status == NZ_OK ? nz_run_group(e, group) : job.status;
    if (status == NZ_OK)
        status = nz_check_fused_inputs(&job, name.text, before);
    nz_job_finish(&job);
    for (int i = 0; i < group->count && status == NZ_OK; i++) {
        const nz_node *node = member(e, group, i);
        if (unfused[i])
            status = nz_check_fused(e->collector, name.text, node->call.variable,
                                    e->values[node->result], unfused[i], in->tensors, in->count);
        if (status != NZ_OK)
            nz_blame_node(e->graph, node);
    }
    return status;
}

nz_status nz_check_group(nz_execution *e, const nz_group *group)
{
    inputs in = {0};
    nz_tensor *unfused[NZ_MAX_MEMBERS];
    nz_status status = NZ_OK;
    for (int i = 0; i < group->count; i++) {
        const nz_node *node = member(e, group, i);
        for (int j = 0; j < node->operands; j++)
            keep_input(e, &in, nz_operands_of(&e->schedule->code, node)[j].value);
    }
    for (int i = 0; i < group->count && status == NZ_OK; i++)
        status = nz_run_node(e, group->first + i, false);
    for (int i = 0; i < group->count; i++) {
        unfused[i] = e->values[member(e, group, i)->result];
        e->values[member(e, group, i)->result] = NULL;
    }
    for (int i = 0; i < in.count; i++)
        if (!e->values[in.values[i]])
            e->values[in.values[i]] = nz_retain(in.tensors[i]);
    if (status == NZ_OK)
        status = run_and_compare(e, group, &in, unfused);
    for (int i = 0; i < group->count; i++)
        nz_collect(e->collector, unfused[i]);
    for (int i = 0; i < in.count; i++)
        nz_collect(e->collector, in.tensors[i]);
    return status;
}
