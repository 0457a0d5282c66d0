#include "graph/program.h"

#include "core/error.h"
#include "dense/dense.h"
#include "graph/schedule.h"

#include <stdlib.h>

static void destroy(void *object)
{
    nz_program *program = object;
    nz_cache_destroy(&program->schedules);
    nz_graph_destroy(&program->graph);
    nz_release(program->ctx);
}

nz_program *nz_program_new(nz_context *ctx, bool fuse)
{
    nz_program *program = nz_object_new(sizeof *program, destroy);
    if (!program)
        return NULL;
    program->ctx = nz_retain(ctx);
    program->fuse = fuse;
    nz_cache_init(&program->schedules);
    return program;
}

void nz_program_release(nz_program *program)
{
    nz_release(program);
}

int nz_program_input_count(const nz_program *program)
{
    return program->graph.inputs.count;
}

int nz_program_output_count(const nz_program *program)
{
    return program->graph.outputs.count;
}

const nz_port *nz_program_input(const nz_program *program, int index)
{
    return index >= 0 && index < program->graph.inputs.count
               ? &program->graph.inputs.items[index].port
               : NULL;
}

const nz_port *nz_program_output(const nz_program *program, int index)
{
    return index >= 0 && index < program->graph.outputs.count
               ? &program->graph.outputs.items[index].port
               : NULL;
}

static nz_status schedule_for(nz_program *program, const nz_type *inputs, nz_schedule **out)
{
    nz_plan_key key = {"schedule", inputs, program->graph.inputs.count * sizeof *inputs};
    *out = nz_cache_find(&program->schedules, key);
    if (*out)
        return NZ_OK;
    nz_status status = nz_schedule_new(program->ctx, &program->graph, inputs, program->fuse, out);
    if (status == NZ_OK)
        nz_cache_keep(&program->schedules, key, *out);
    return status;
}

/* A sparse input's declaration leaves open its index dtype and its dense axes. */
static bool declared_types(const nz_graph *graph, nz_type *types)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        const nz_port *port = &graph->inputs.items[i].port;
        if (port->layout != NZ_DENSE || port->dtype == NZ_ANY_DTYPE || port->rank < 0)
            return false;
        types[i] = (nz_type){.layout = NZ_DENSE, .dtype = port->dtype, .rank = port->rank};
    }
    return true;
}

nz_status nz_program_check(nz_program *program)
{
    nz_graph *graph = &program->graph;
    if (graph->outputs.count == 0)
        return NZ_FAIL(NZ_INVALID, "the program has no output; it is empty or truncated");
    nz_type *types = calloc(graph->inputs.count + 1, sizeof *types);
    nz_schedule *schedule = NULL;
    if (!types)
        return NZ_NO_MEMORY();
    nz_status status =
        declared_types(graph, types) ? schedule_for(program, types, &schedule) : NZ_OK;
    for (int i = 0; schedule && i < graph->outputs.count; i++) {
        nz_port *port = &graph->outputs.items[i].port;
        nz_type type = schedule->values[graph->outputs.items[i].value].type;
        *port = (nz_port){port->name, type.layout, type.dtype, type.rank, {0}};
        for (int axis = 0; axis < port->rank; axis++)
            port->shape[axis] = -1;
    }
    nz_release(schedule);
    free(types);
    return status;
}

static nz_status check_input(const nz_port *port, const nz_tensor *x)
{
    if (!x)
        return NZ_FAIL(NZ_INVALID, "it is NULL");
    if (port->dtype != NZ_ANY_DTYPE && port->dtype != x->dtype)
        return NZ_FAIL(NZ_INVALID, "it is %s, but the program declares %s; cast it first",
                       nz_dtype_name(x->dtype), nz_dtype_name(port->dtype));
    bool fits = port->rank < 0 || port->rank == x->rank;
    for (int axis = 0; fits && axis < port->rank; axis++)
        fits = port->shape[axis] < 0 || port->shape[axis] == x->shape[axis];
    if (!fits)
        return NZ_FAIL(NZ_INVALID, "it has shape %s, but the program declares %s", NZ_SHAPE_OF(x),
                       NZ_SHAPE_OF(port));
    return NZ_OK;
}

static nz_status bind_input(nz_context *ctx, const nz_port *port, const nz_tensor *x,
                            nz_tensor **out)
{
    nz_status status = check_input(port, x);
    if (status == NZ_OK)
        status =
            nz_to_layout(ctx, x, port->layout != NZ_ANY_LAYOUT ? port->layout : x->layout, out);
    if (status != NZ_OK)
        nz_error_prefix("input '%s'", port->name);
    return status;
}

nz_status nz_program_observe(nz_program *program, nz_tensor *const *inputs, int input_count,
                             nz_tensor **outputs, int output_count, nz_observer observer, void *arg)
{
    for (int i = 0; i < output_count; i++)
        outputs[i] = NULL;
    if (!program || (!inputs && input_count > 0))
        return NZ_FAIL(NZ_INVALID, "the program or the list of inputs is NULL");
    const nz_graph *graph = &program->graph;
    if (input_count != graph->inputs.count || output_count != graph->outputs.count)
        return NZ_FAIL(NZ_INVALID, "the program has %d input(s) and %d output(s), not %d and %d",
                       graph->inputs.count, graph->outputs.count, input_count, output_count);
    nz_tensor **bound = calloc(input_count + 1, sizeof(nz_tensor *));
    nz_type *types = calloc(input_count + 1, sizeof *types);
    nz_schedule *schedule = NULL;
    nz_status status = bound && types ? NZ_OK : NZ_NO_MEMORY();
    for (int i = 0; i < input_count && status == NZ_OK; i++) {
        status = bind_input(program->ctx, &graph->inputs.items[i].port, inputs[i], &bound[i]);
        types[i] = nz_type_of(bound[i]);
    }
    if (status == NZ_OK)
        status = schedule_for(program, types, &schedule);
    if (status == NZ_OK)
        status = nz_schedule_run(program->ctx, graph, schedule, bound, outputs, observer, arg);
    for (int i = 0; bound && i < input_count; i++)
        nz_release(bound[i]);
    nz_release(schedule);
    free(bound);
    free(types);
    return status;
}

nz_status nz_program_run(nz_program *program, nz_tensor *const *inputs, int input_count,
                         nz_tensor **outputs, int output_count)
{
    return nz_program_observe(program, inputs, input_count, outputs, output_count, NULL, NULL);
}
