/* Runs a schedule. Each value goes to the collector after its last use. */
#include "graph/schedule.h"

#include "core/error.h"
#include "core/sizes.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Only the first inputs of a long list are offered for reuse. */
enum { SPENT_BITS = 16 };

typedef struct run {
    const nz_schedule *schedule;
    const nz_run_settings *settings;
    nz_collector *collector;
    nz_tensor **values;       /* a reference to each one that is alive */
    const nz_tensor **inputs; /* room for those of any node */
} run;

static double milliseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static nz_status compute_attr(run *r, const nz_node *node, const nz_operand *operand, nz_attr *attr)
{
    const nz_tensor *x = r->values[operand->value];
    bool real = attr->kind == NZ_ATTR_REAL || attr->kind == NZ_ATTR_REALS;
    if (nz_tensor_nnz(x) != 1)
        return NZ_FAIL(NZ_INVALID, "%s: a number of attribute '%s' is a tensor of shape %s",
                       node->call.op->name, attr->name, NZ_SHAPE_OF(x));
    return nz_read_values(r->collector, x, real ? NZ_FLOAT64 : NZ_INT64,
                          &attr->ints[operand->element]);
}

static bool dies_at(const run *r, int value, int node)
{
    return value != NZ_ABSENT && r->schedule->values[value].last_use == node;
}

static nz_status execute_node(run *r, const nz_node *node, int index)
{
    const nz_operand *operands = nz_operands_of(&r->schedule->code, node);
    nz_attr attrs[NZ_MAX_ATTRS];
    nz_status status = NZ_OK;
    unsigned spent = 0;
    memcpy(attrs, node->attrs, sizeof attrs);
    for (int i = 0; i < node->slots; i++)
        r->inputs[i] = operands[i].value == NZ_ABSENT ? NULL : r->values[operands[i].value];
    for (int i = 0; i < nz_min(node->slots, SPENT_BITS) && r->settings->in_place; i++)
        spent |= (unsigned)dies_at(r, operands[i].value, index) << i;
    for (int i = node->slots; i < node->operands && status == NZ_OK; i++)
        status = compute_attr(r, node, &operands[i], &attrs[operands[i].attr]);
    if (status != NZ_OK)
        return status;
    return nz_execute(r->collector, &node->call, r->inputs, node->slots, spent, attrs,
                      r->values + node->result);
}

static void collect_if_last(run *r, int value, int node)
{
    if (!dies_at(r, value, node))
        return;
    nz_collect(r->collector, r->values[value]);
    r->values[value] = NULL;
}

static nz_status run_node(run *r, int index)
{
    const nz_node *node = &r->schedule->code.nodes.items[index];
    const nz_run_options *options = &r->settings->options;
    double start = options->observer ? milliseconds_now() : 0;
    nz_status status = execute_node(r, node, index);
    if (status == NZ_OK && options->observer && nz_stream_drained(&r->collector->stream, true))
        options->observer(
            &(nz_step){node->call.op->name, r->values[node->result], milliseconds_now() - start},
            options->observer_arg);
    for (int i = 0; i < node->operands; i++)
        collect_if_last(r, nz_operands_of(&r->schedule->code, node)[i].value, index);
    for (int i = 0; i <= node->call.op->extra_results; i++)
        collect_if_last(r, node->result + i, index);
    nz_collector_step(r->collector);
    return status;
}

static nz_status run_nodes(run *r, const nz_graph *graph)
{
    const nz_code *code = &r->schedule->code;
    nz_status status = NZ_OK;
    nz_event finished[2] = {{0}}; /* of the last two steps */
    int steps = 0;
    for (int i = 0; i < code->nodes.count && status == NZ_OK; i++) {
        if (!code->nodes.items[i].call.op)
            continue;
        /* What has been launched cannot be stopped, so a run that can be cancelled stays one step
         * ahead. */
        nz_event_completed(finished[steps % 2], r->settings->cancelled != NULL);
        if ((status = nz_check_cancelled(r->settings)) != NZ_OK)
            break;
        if ((status = run_node(r, i)) != NZ_OK)
            nz_blame_node(graph, &code->nodes.items[i]);
        finished[steps++ % 2] = nz_stream_record(&r->collector->stream);
    }
    r->collector->ctx->steps += steps;
    return status;
}

nz_status nz_schedule_run(nz_context *ctx, const nz_graph *graph, const nz_schedule *schedule,
                          const nz_run_settings *settings, nz_tensor **inputs, nz_tensor **outputs)
{
    int count = schedule->value_count;
    nz_tensor **values = calloc(count + schedule->most_slots, sizeof(nz_tensor *));
    run r = {schedule, settings, .values = values};
    nz_status status = values ? nz_collector_open(ctx, &r.collector) : NZ_NO_MEMORY();
    if (status != NZ_OK) {
        free(values);
        return status;
    }
    r.inputs = (const nz_tensor **)values + count;
    for (int i = 0; i < count; i++)
        values[i] = nz_retain(schedule->values[i].constant);
    for (int i = 0; i < graph->inputs.count; i++) {
        values[graph->inputs.items[i].value] = inputs[i];
        inputs[i] = NULL;
    }
    status = run_nodes(&r, graph);
    for (int i = 0; i < graph->outputs.count && status == NZ_OK; i++)
        outputs[i] = nz_retain(values[graph->outputs.items[i].value]);
    for (int i = 0; i < count; i++)
        nz_collect(r.collector, values[i]);
    nz_collector_close(r.collector);
    free(values);
    return status;
}
