/* Runs a group: by its shortcut, or else in as few loops as its sizes allow.
 *
 * Each loop starts at the smallest member that is ready, and takes every other one that fits. So
 * the arithmetic on a bias is done first, and the large loop then finds all that it needs. */
#include "graph/execution.h"
#include "graph/fusion/match.h"
#include "ops/fusion/loop.h"

typedef struct group_run {
    nz_execution *e;
    const nz_group *group;
    nz_members done;
    nz_members taken;                         /* by this step */
    const nz_tensor *results[NZ_MAX_MEMBERS]; /* of those */
    bool looping;                             /* the loop has begun and not ended */
    nz_loop loop;
} group_run;

#define EACH_MEMBER(i, members)                                                                    \
    for (nz_members rest = (members), i; rest && ((i) = __builtin_ctzll(rest), true);              \
         rest &= rest - 1)

static nz_members bit(nz_members member)
{
    return (nz_members)1 << member;
}

static const nz_node *member(const group_run *r, nz_members i)
{
    return &r->e->schedule->code.nodes.items[r->group->first + i];
}

static int input_of(const group_run *r, const nz_node *node, int slot)
{
    return nz_operands_of(&r->e->schedule->code, node)[slot].value;
}

/* Whether a value that these members read is of no use after this step. */
static bool is_spent(const group_run *r, int value, nz_members readers)
{
    return value != NZ_ABSENT && !(readers & ~(r->done | r->taken)) &&
           r->e->schedule->values[value].last_use < r->group->first + r->group->count;
}

static nz_members waiting_members(const group_run *r)
{
    return nz_all_members(r->group) & ~(r->done | r->taken);
}

static bool is_ready(const group_run *r, nz_members i)
{
    return !(r->group->ties[i].needs & ~(r->done | r->taken));
}

static const nz_tensor *tensor_for(const group_run *r, nz_members i, int value)
{
    EACH_MEMBER (maker, r->group->ties[i].needs & r->taken)
        if (member(r, maker)->result == value)
            return r->results[maker];
    return value == NZ_ABSENT ? NULL : r->e->values[value];
}

/* `chained`, if given, stands for the input that a chain enters by. */
static const nz_tensor *offer(group_run *r, nz_members i, const nz_tensor *chained)
{
    const nz_node *node = member(r, i);
    nz_fusion kind = nz_fusion_of(node);
    const nz_tensor *in[NZ_MAX_INPUTS];
    nz_attr room[NZ_MAX_ATTRS];
    nz_status status;
    if (kind == NZ_FUSES_NOT || kind == NZ_FUSES_HOST)
        return NULL;
    for (int slot = 0; slot < node->slots; slot++)
        in[slot] = tensor_for(r, i, input_of(r, node, slot));
    if (chained)
        in[nz_chain_slot(r->e->schedule, node)] = chained;
    for (int j = node->slots; j < node->operands; j++)
        if (!r->e->values[input_of(r, node, j)])
            return NULL;
    const nz_attr *attrs = nz_attrs_of(r->e, node, room, &status);
    return attrs ? nz_loop_take(&r->loop, &node->call, in, node->slots, attrs) : NULL;
}

/* The results as large as the loop that it would store only for other members to read. */
static int count_temporaries(const group_run *r, nz_members taken)
{
    int count = 0;
    EACH_MEMBER (i, taken & r->taken)
        count += (r->group->ties[i].readers & ~taken) &&
                 nz_stored_count(r->results[i]) == r->loop.expression.count;
    return count;
}

/* Siblings whose readers do not fit would all be stored at once, so only a few are begun. */
static void take_what_fits(group_run *r, nz_members among)
{
    enum { MAX_TEMPORARIES = 4 };
    EACH_MEMBER (i, waiting_members(r) & among)
        if (is_ready(r, i) && count_temporaries(r, r->taken | bit(i)) < MAX_TEMPORARIES &&
            (r->results[i] = offer(r, i, NULL)))
            r->taken |= bit(i);
}

/* Makes real the results that outlive this step. `joined` are the members that are in the loop. */
static const nz_compiled *compile(group_run *r, nz_members joined)
{
    const nz_tensor *wanted[NZ_MAX_MEMBERS], *spent[NZ_MAX_SOURCES];
    int values[NZ_MAX_MEMBERS], wanted_count = 0, spent_count = 0;
    EACH_MEMBER (host, r->taken & ~joined)
        if (is_spent(r, member(r, host)->result, r->group->ties[host].readers))
            spent[spent_count++] = r->loop.host;
    EACH_MEMBER (i, joined) {
        const nz_node *node = member(r, i);
        if (!is_spent(r, node->result, r->group->ties[i].readers)) {
            values[wanted_count] = node->result;
            wanted[wanted_count++] = r->results[i];
        }
        for (int slot = 0; slot < node->slots && spent_count < NZ_MAX_SOURCES; slot++) {
            int value = input_of(r, node, slot);
            const nz_tensor *x = tensor_for(r, i, value);
            nz_members sharers = r->group->ties[i].sharers[slot];
            /* A host still reads its inputs while its epilogue writes. */
            if (is_spent(r, value, sharers) && !(sharers & r->taken & ~joined) &&
                !nz_is_pending(x) && r->e->settings->in_place)
                spent[spent_count++] = x;
        }
    }
    const nz_compiled *compiled =
        nz_loop_compile(&r->loop, wanted, wanted_count, spent, spent_count);
    for (int i = 0; i < wanted_count; i++)
        r->e->values[values[i]] = nz_retain(wanted[i]);
    return compiled;
}

static nz_loop *begin_loop(group_run *r)
{
    nz_loop_begin(&r->loop, r->e->collector);
    r->looping = true;
    return &r->loop;
}

static nz_status end_loop(group_run *r, const nz_node *blamed)
{
    nz_status status = r->looping ? nz_loop_end(&r->loop) : NZ_OK;
    r->looping = false;
    if (status != NZ_OK) {
        nz_error_prefix("%s", blamed->call.op->name);
        nz_blame_node(r->e->graph, blamed);
    }
    return status;
}

/* The members that lead to a reduction. Its loop takes them with no need to store their results. */
static nz_members before_reductions(const group_run *r)
{
    nz_members before = 0;
    for (int i = r->group->count - 1; i >= 0; i--)
        if (before & bit(i) || member(r, i)->call.op->fusion == NZ_FUSES_REDUCTION)
            before |= r->group->ties[i].needs;
    return before;
}

/* A result that is still to be narrowed takes none. */
static const nz_compiled *take_epilogue(void *arg, nz_job *job, const nz_tensor *result)
{
    group_run *r = arg;
    nz_members host = __builtin_ctzll(r->taken);
    const nz_call *call = &member(r, host)->call;
    (void)job;
    if (!result || result->dtype != call->results[0].dtype || call->op->fusion != NZ_FUSES_HOST ||
        nz_stored_count(result) == 0)
        return NULL;
    r->results[host] = nz_loop_host(begin_loop(r), result);
    take_what_fits(r, ~before_reductions(r));
    return compile(r, r->taken & ~bit(host));
}

static const nz_compiled *take_chain(void *arg, nz_job *job, const nz_tensor *result)
{
    group_run *r = arg;
    const nz_shortcut *shortcut = r->group->shortcut;
    if (result || shortcut->chain_length == 0)
        return NULL;
    nz_tensor any_list = nz_form_of(1, (int64_t[]){INT32_MAX}, NULL);
    any_list.dtype = member(r, shortcut->chain[0])->call.dtype;
    const nz_tensor *x =
        any_list.dtype == job->dtype ? nz_loop_host(begin_loop(r), &any_list) : NULL;
    for (int i = 0; x && i < shortcut->chain_length; i++)
        x = offer(r, shortcut->chain[i], x);
    const nz_compiled *compiled = x ? nz_loop_compile_over_host(&r->loop, x) : NULL;
    return compiled ? compiled : nz_job_decline(job);
}

static nz_status launch_with(group_run *r, const nz_node *node, nz_epilogue_maker *make,
                             unsigned spent)
{
    nz_call call = node->call;
    call.check = NZ_CHECK_NONE;
    call.epilogue = (nz_epilogue_source){make, r};
    nz_status status = nz_launch_node(r->e, node, &call, spent);
    nz_status ended = end_loop(r, node);
    return ended != NZ_OK ? ended : status;
}

static nz_status run_alone(group_run *r, nz_members i)
{
    const nz_node *node = member(r, i);
    unsigned spent = 0;
    r->taken = bit(i);
    for (int slot = 0; slot < node->slots; slot++)
        spent |= (unsigned)is_spent(r, input_of(r, node, slot), r->group->ties[i].sharers[slot])
                 << slot;
    return launch_with(r, node, take_epilogue, spent);
}

/* A host waits for all else that is ready, so that its epilogue can use it. */
static nz_members smallest_ready(const group_run *r)
{
    nz_members best = __builtin_ctzll(waiting_members(r)); /* which is always ready */
    int64_t least = INT64_MAX;
    EACH_MEMBER (i, waiting_members(r)) {
        const nz_node *node = member(r, i);
        int64_t size = node->call.op->fusion == NZ_FUSES_HOST ? INT64_MAX : 0;
        if (!is_ready(r, i))
            continue;
        for (int slot = 0; slot < node->slots; slot++)
            if (input_of(r, node, slot) != NZ_ABSENT)
                size = nz_max(size, nz_stored_count(r->e->values[input_of(r, node, slot)]));
        if (size < least) {
            best = i;
            least = size;
        }
    }
    return best;
}

static nz_status run_next(group_run *r)
{
    nz_members first = smallest_ready(r);
    begin_loop(r);
    if ((r->results[first] = offer(r, first, NULL))) {
        r->taken = bit(first);
        take_what_fits(r, nz_all_members(r->group));
    }
    bool several = r->taken & ~bit(first);
    const nz_compiled *compiled = several ? compile(r, r->taken) : NULL;
    if (compiled)
        NZ_LAUNCH(&r->loop.job, run_loop, compiled);
    nz_status status = end_loop(r, member(r, first));
    return several || status != NZ_OK ? status : run_alone(r, first);
}

/* After any refusal the members run, and say for themselves what is wrong. */
static nz_status try_shortcut(group_run *r)
{
    nz_status status = launch_with(r, &r->group->shortcut->node, take_chain, 0);
    r->taken = status == NZ_OK ? nz_all_members(r->group) : 0;
    return status == NZ_OUT_OF_MEMORY ? status : NZ_OK;
}

static void end_step(group_run *r)
{
    nz_group_name name;
    if (r->e->settings->options.observer)
        nz_name_members(&r->e->schedule->code, r->group, r->taken, &name);
    nz_end_step(r->e, name.text, member(r, NZ_MAX_MEMBERS - 1 - __builtin_clzll(r->taken)));
    EACH_MEMBER (i, r->taken) {
        const nz_node *node = member(r, i);
        for (int slot = 0; slot < node->slots; slot++)
            if (is_spent(r, input_of(r, node, slot), r->group->ties[i].sharers[slot]))
                nz_collect_value(r->e, input_of(r, node, slot));
    }
    r->done |= r->taken;
    r->taken = 0;
}

nz_status nz_run_group(nz_execution *e, const nz_group *group)
{
    group_run r;
    nz_status status = NZ_OK;
    r.e = e;
    r.group = group;
    r.done = r.taken = 0;
    r.looping = false;
    while (status == NZ_OK && waiting_members(&r)) {
        status = nz_begin_step(e);
        if (status == NZ_OK && group->shortcut && !r.done)
            status = try_shortcut(&r);
        if (status == NZ_OK && !r.taken)
            status = run_next(&r);
        if (status == NZ_OK)
            end_step(&r);
    }
    return status;
}
