/* Gives a loop's results their memory, and compiles it. */
#include "ops/fusion/loop.h"

static bool runs_after(const nz_expression *e, int first, int second)
{
    int ahead = e->instructions[first].section - e->instructions[second].section;
    return ahead > 0 || (ahead == 0 && first > second);
}

/* Whether nothing reads x once `value` has been stored over it. */
static bool is_free_for(const nz_loop *loop, const nz_tensor *x, int value)
{
    const nz_expression *e = &loop->expression;
    int section = e->instructions[value].section;
    for (int i = 0; i < e->instruction_count; i++) {
        const nz_instruction *reader = &e->instructions[i];
        for (int j = 0; j < nz_max(nz_input_count(reader), 1); j++) {
            const nz_instruction *load =
                reader->action == NZ_DO_LOAD ? reader : &e->instructions[reader->in[j]];
            if (load->action == NZ_DO_LOAD && loop->origins[load->in[0]] == x &&
                (!loop->whole[load->in[0]] || (load->section - section) % 2 != 0 ||
                 runs_after(e, i, value)))
                return false;
        }
    }
    return true;
}

typedef struct homes {
    nz_loop *loop;
    const nz_buffer *of[NZ_MAX_INSTRUCTIONS];
    const nz_tensor *const *spent;
    int spent_count;
} homes;

static bool is_home(const homes *h, const nz_buffer *buffer)
{
    for (int i = 0; i < h->loop->expression.instruction_count; i++)
        if (h->of[i] == buffer)
            return true;
    return false;
}

/* The host's result is new, so nothing else can reach it. */
static const nz_buffer *find_home(const homes *h, const nz_loop_term *term)
{
    nz_loop *loop = h->loop;
    nz_instruction *x = &loop->expression.instructions[term->value];
    int64_t count = nz_stored_count(&term->tensor);
    for (int i = 0; i < h->spent_count; i++) {
        const nz_tensor *old = h->spent[i];
        if (old->dtype != x->dtype || nz_stored_count(old) != count || is_home(h, old->buffer) ||
            !is_free_for(loop, old, term->value) ||
            (old != loop->host && !nz_collector_can_reuse(loop->job.collector, old)))
            continue;
        x->over_host = old == loop->host;
        x->over_source = !x->over_host;
        x->out = x->over_host ? NULL : nz_data(old);
        return old->buffer;
    }
    const nz_buffer *fresh = nz_job_buffer(&loop->job, count, nz_dtype_size(x->dtype));
    x->out = nz_buffer_data(fresh);
    return fresh;
}

static const nz_compiled *compile(nz_loop *loop)
{
    nz_job *job = &loop->job;
    nz_expression *e = &loop->expression;
    int64_t partials =
        e->longest > nz_piece_rows(e->segments.width) ? nz_partial_count(e->segments) : 0;
    for (nz_instruction *x = e->instructions; x < e->instructions + e->instruction_count; x++)
        if (x->action == NZ_DO_REDUCE && partials > 0)
            x->partials = nz_job_scratch(job, partials, nz_dtype_size(x->dtype));
    if (job->status != NZ_OK)
        return NULL;
    nz_compiled *compiled =
        nz_job_hold(job, job->stream->device->kernels->compile(e, job->stream->threads));
    if (compiled && compiled->workspace_size > 0)
        compiled->workspace = nz_job_scratch(job, compiled->workspace_size, 1);
    return job->status == NZ_OK ? compiled : NULL;
}

const nz_compiled *nz_loop_compile(nz_loop *loop, const nz_tensor **wanted, int wanted_count,
                                   const nz_tensor *const *spent, int spent_count)
{
    const nz_expression *e = &loop->expression;
    homes h = {loop, .spent = spent, .spent_count = spent_count};
    for (int i = 0; i < wanted_count; i++) {
        int value = ((const nz_loop_term *)wanted[i])->value;
        const nz_instruction *x = &e->instructions[value];
        if (x->action == NZ_DO_LOAD && loop->whole[x->in[0]])
            h.of[value] = loop->origins[x->in[0]]->buffer;
    }
    bool computes = false;
    for (int i = 0; i < wanted_count; i++) {
        const nz_loop_term *term = (const nz_loop_term *)wanted[i];
        const nz_tensor *form = &term->tensor;
        computes |= !h.of[term->value];
        if (!h.of[term->value])
            h.of[term->value] = find_home(&h, term);
        wanted[i] = nz_job_tensor(&loop->job, form->dtype, form->rank, form->shape,
                                  h.of[term->value], form->pattern);
    }
    return computes ? compile(loop) : NULL;
}

const nz_compiled *nz_loop_compile_over_host(nz_loop *loop, const nz_tensor *x)
{
    loop->expression.instructions[((const nz_loop_term *)x)->value].over_host = true;
    return compile(loop);
}

/* The pattern of a sum may be new, and the side stream must not read it before it is filled. */
nz_status nz_loop_end(nz_loop *loop)
{
    nz_job *job = &loop->job;
    for (int i = 0; i < loop->term_count && !job->results[0]; i++)
        if (loop->expression.segments.count > 0 && loop->terms[i].tensor.pattern)
            job->results[0] = &loop->terms[i].tensor;
    nz_job_finish(job);
    return job->status;
}
