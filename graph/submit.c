/* Runs in the background. A context has a few host queues, its runners, and a submitted run is one
 * launch on the least busy. Only the caller's thread releases the program, so a runner never has to
 * stop itself. */
#include "graph/program.h"

#include "core/parallel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct nz_run {
    nz_program *program;
    nz_run_options options;
    int runner;
    nz_event done;
    atomic_bool cancelled;
    nz_status status;
    char message[NZ_MESSAGE_SIZE];
    nz_tensor **inputs, **outputs;
    nz_destination *destinations;
};

static void release_tensors(nz_tensor **tensors, int count)
{
    for (int i = 0; tensors && i < count; i++) {
        nz_release(tensors[i]);
        tensors[i] = NULL;
    }
}

static void carry_out(const nz_stream *stream, const void *args)
{
    nz_run *run = *(nz_run *const *)args;
    nz_context *ctx = run->program->ctx;
    (void)stream;
    run->status =
        nz_run_checked(run->program, run->inputs, run->outputs, run->options, &run->cancelled);
    if (run->status != NZ_OK)
        snprintf(run->message, sizeof run->message, "%s", nz_last_error());
    release_tensors(run->inputs, run->program->graph.inputs.count);
    pthread_mutex_lock(&ctx->lock);
    ctx->runs_waiting[run->runner]--;
    pthread_mutex_unlock(&ctx->lock);
}

/* In a forked child the stream stays inline, so the run is done when it has been submitted. */
static nz_status choose_runner(nz_context *ctx, nz_run *run, nz_stream *stream)
{
    pthread_mutex_lock(&ctx->lock);
    for (int i = 1; i < ctx->concurrent_runs; i++)
        if (ctx->runs_waiting[i] < ctx->runs_waiting[run->runner])
            run->runner = i;
    nz_queue **queue = &ctx->runners[run->runner];
    if (!nz_in_forked_child())
        stream->queue = *queue = *queue ? *queue : nz_cpu_queue_new();
    bool ready = stream->queue || nz_in_forked_child();
    ctx->runs_waiting[run->runner] += ready;
    pthread_mutex_unlock(&ctx->lock);
    return ready ? NZ_OK : NZ_OUT_OF_MEMORY;
}

static nz_status fill(nz_run *run, nz_tensor *const *inputs, const nz_run_options *options)
{
    const nz_graph *graph = &run->program->graph;
    run->inputs = calloc(graph->inputs.count + 1, sizeof(nz_tensor *));
    run->outputs = calloc(graph->outputs.count, sizeof(nz_tensor *));
    run->destinations = calloc(graph->outputs.count, sizeof *run->destinations);
    if (!run->inputs || !run->outputs || !run->destinations)
        return NZ_NO_MEMORY();
    for (int i = 0; i < graph->inputs.count; i++)
        run->inputs[i] = nz_retain(inputs[i]);
    run->options = options ? *options : (nz_run_options){0};
    if (run->options.destinations)
        run->options.destinations = memcpy(run->destinations, run->options.destinations,
                                           graph->outputs.count * sizeof *run->destinations);
    return NZ_OK;
}

nz_status nz_program_submit(nz_program *program, nz_tensor *const *inputs, int input_count,
                            const nz_run_options *options, nz_run **out)
{
    *out = NULL;
    nz_status status =
        nz_check_run(program, inputs, input_count, program ? program->graph.outputs.count : 0);
    if (status != NZ_OK)
        return status;
    nz_run *run = calloc(1, sizeof *run);
    if (!run)
        return NZ_NO_MEMORY();
    nz_stream runner = {0};
    run->program = nz_retain(program);
    status = fill(run, inputs, options);
    if (status == NZ_OK)
        status = choose_runner(program->ctx, run, &runner);
    if (status != NZ_OK) {
        nz_run_release(run);
        return status;
    }
    run->done = nz_stream_launch(&runner, carry_out, &run, sizeof(nz_run *));
    *out = run;
    return NZ_OK;
}

bool nz_run_is_done(const nz_run *run)
{
    return nz_event_completed(run->done, false);
}

nz_status nz_run_wait(nz_run *run, nz_tensor **outputs, int output_count)
{
    for (int i = 0; i < output_count; i++)
        outputs[i] = NULL;
    if (!run)
        return NZ_FAIL(NZ_INVALID, "the run is NULL");
    nz_event_completed(run->done, true);
    if (run->status != NZ_OK)
        return NZ_FAIL(run->status, "%s", run->message);
    nz_status status =
        nz_check_run(run->program, run->inputs, run->program->graph.inputs.count, output_count);
    for (int i = 0; i < output_count && status == NZ_OK; i++)
        outputs[i] = nz_retain(run->outputs[i]);
    return status;
}

void nz_run_cancel(nz_run *run)
{
    if (run)
        run->cancelled = true;
}

void nz_run_release(nz_run *run)
{
    if (!run)
        return;
    nz_run_cancel(run);
    nz_event_completed(run->done, true);
    release_tensors(run->inputs, run->program->graph.inputs.count);
    release_tensors(run->outputs, run->program->graph.outputs.count);
    nz_release(run->program);
    free(run->inputs);
    free(run->outputs);
    free(run->destinations);
    free(run);
}
