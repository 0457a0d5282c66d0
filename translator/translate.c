#include "translator/translate.h"

#include "core/error.h"
#include "core/text.h"
#include "translator/rules.h"

#include <stdlib.h>
#include <string.h>

typedef struct translation {
    nz_model model;
    nz_graph *graph;
    nz_names values; /* what each variable holds now, as an op may assign one again */
} translation;

static bool is_feed(const nz_paddle_op *op)
{
    return strcmp(op->type, "feed") == 0;
}

static bool is_fetch(const nz_paddle_op *op)
{
    return strcmp(op->type, "fetch") == 0 || strcmp(op->type, "fetch_v2") == 0;
}

static nz_status count_op(nz_names *seen, nz_op_counts *counts, const nz_paddle_op *op)
{
    int index = nz_names_get(seen, op->type);
    if (index >= 0 && index < counts->count) {
        counts->items[index].count++;
        return NZ_OK;
    }
    bool supported = is_feed(op) || is_fetch(op) || nz_find_rule(op->type);
    nz_status status = NZ_APPEND(*counts, (nz_op_count){op->type, 1, supported});
    return status != NZ_OK ? status : nz_names_set(seen, op->type, counts->count - 1);
}

nz_status nz_count_ops(const nz_model *model, nz_op_counts *out)
{
    nz_names seen = {0};
    nz_status status = NZ_OK;
    *out = (nz_op_counts){0};
    for (size_t b = 0; b < model->program->n_blocks; b++)
        for (size_t i = 0; i < model->program->blocks[b]->n_ops && status == NZ_OK; i++)
            status = count_op(&seen, out, model->program->blocks[b]->ops[i]);
    nz_names_destroy(&seen);
    return status;
}

static nz_status check_support(const nz_model *model)
{
    char types[3072] = "";
    int unsupported = 0;
    nz_op_counts counts;
    nz_status status = nz_count_ops(model, &counts);
    for (int i = 0; i < counts.count; i++)
        if (!counts.items[i].supported) {
            nz_list_add(types, sizeof types, counts.items[i].type);
            unsupported++;
        }
    free(counts.items);
    if (status == NZ_OK && unsupported > 0)
        return NZ_FAIL(NZ_UNSUPPORTED, "%d op type%s not supported: %s", unsupported,
                       unsupported == 1 ? " is" : "s are", types);
    return status;
}

static nz_status look_up(const translation *t, const char *variable, int *value)
{
    *value = nz_names_get(&t->values, variable);
    if (*value >= 0)
        return NZ_OK;
    return NZ_FAIL(NZ_UNSUPPORTED,
                   "variable '%s' is not an input, a weight or the main result of an earlier op",
                   variable);
}

static nz_status only_variable(Nzpd__Slot *const *slots, size_t count, const char *slot,
                               const char **out)
{
    const Nzpd__Slot *found = nz_find_slot(slots, count, slot);
    if (!found || found->n_variables != 1)
        return NZ_FAIL(NZ_INVALID, "slot '%s' must name one variable", slot);
    *out = found->variables[0];
    return NZ_OK;
}

static const char *slot_of(const nz_rule *rule, int input)
{
    return rule->slots[input] ? rule->slots[input] : rule->op->inputs[input].name;
}

/* A slot such as ShapeTensor overrides an attribute, so to ignore one would change the result. */
static nz_status check_other_slots(const nz_paddle_op *op, const nz_rule *rule)
{
    for (size_t i = 0; i < op->n_inputs; i++) {
        bool known = op->inputs[i]->n_variables == 0;
        for (int input = 0; input < nz_op_input_count(rule->op); input++)
            known |= strcmp(op->inputs[i]->name, slot_of(rule, input)) == 0;
        if (!known)
            return NZ_FAIL(NZ_UNSUPPORTED,
                           "input '%s' is not supported; export the model with fixed sizes",
                           op->inputs[i]->name);
    }
    return NZ_OK;
}

/* Slots are taken in the op's own order, whatever their order in the file. */
static nz_status gather_inputs(const translation *t, const nz_rule *rule, nz_draft *d)
{
    nz_status status = check_other_slots(d->source, rule);
    for (int input = 0; input < nz_op_input_count(rule->op) && status == NZ_OK; input++) {
        const nz_input_spec *spec = &rule->op->inputs[input];
        const Nzpd__Slot *slot =
            nz_find_slot(d->source->inputs, d->source->n_inputs, slot_of(rule, input));
        if (slot ? slot->n_variables > 1 && !spec->list : !spec->optional)
            return NZ_FAIL(NZ_INVALID, "slot '%s' must name one variable", slot_of(rule, input));
        if (!slot)
            status = NZ_APPEND(d->inputs, NZ_ABSENT);
        for (size_t i = 0; slot && i < slot->n_variables && status == NZ_OK; i++) {
            int value;
            status = look_up(t, slot->variables[i], &value);
            if (status == NZ_OK)
                status = NZ_APPEND(d->inputs, value);
        }
    }
    return status;
}

static nz_status gather_attrs(const nz_rule *rule, nz_draft *d)
{
    nz_status status = NZ_OK;
    for (int i = 0; i < nz_op_attr_count(rule->op) && status == NZ_OK; i++) {
        const char *name = rule->op->attrs[i].value.name;
        nz_attr *attr = &d->attrs[d->attr_count];
        status = nz_paddle_attr(d->source, name, attr);
        if (status == NZ_OK && !attr->name && rule->renamed.ours &&
            strcmp(rule->renamed.ours, name) == 0)
            status = nz_paddle_attr(d->source, rule->renamed.theirs, attr);
        if (attr->name) {
            attr->name = name;
            d->attr_count++;
        }
    }
    return status;
}

static nz_status emit(translation *t, const nz_draft *d, const char *variable)
{
    if (!d->op)
        return nz_names_set(&t->values, variable,
                            d->inputs.count > 0 ? d->inputs.items[0] : NZ_ABSENT);
    int value;
    nz_op_use use = {d->op, d->inputs.items, d->inputs.count, d->attrs,
                     .attr_count = d->attr_count};
    const char *name = nz_graph_string(t->graph, variable, strlen(variable));
    nz_status status = name ? nz_graph_add_op(t->graph, &use, &value) : NZ_OUT_OF_MEMORY;
    if (status != NZ_OK)
        return status;
    t->graph->values.items[value].name = name;
    return nz_names_set(&t->values, variable, value);
}

static nz_status translate_op(translation *t, const nz_paddle_op *op, const nz_rule *rule)
{
    nz_draft d = {.model = &t->model, .source = op, .graph = t->graph, .op = rule->op};
    const char *variable;
    nz_status status =
        only_variable(op->outputs, op->n_outputs, rule->result ? rule->result : "out", &variable);
    if (status == NZ_OK)
        status = gather_inputs(t, rule, &d);
    if (status == NZ_OK)
        status = gather_attrs(rule, &d);
    if (status == NZ_OK && rule->adjust)
        status = rule->adjust(&d);
    if (status == NZ_OK)
        status = emit(t, &d, variable);
    free(d.inputs.items);
    return status;
}

static nz_status translate_ops(translation *t)
{
    for (size_t i = 0; i < t->model.main->n_ops; i++) {
        const nz_paddle_op *op = t->model.main->ops[i];
        const nz_rule *rule = nz_find_rule(op->type);
        nz_status status = rule ? translate_op(t, op, rule) : NZ_OK;
        if (status != NZ_OK) {
            nz_error_prefix("op %zu (%s)", i, op->type);
            return status;
        }
    }
    return NZ_OK;
}

static nz_status add_port(translation *t, const nz_paddle_op *op)
{
    const char *variable;
    nz_port port;
    int value;
    nz_status status = is_feed(op) ? only_variable(op->outputs, op->n_outputs, "Out", &variable)
                                   : only_variable(op->inputs, op->n_inputs, "X", &variable);
    if (status != NZ_OK)
        return status;
    const char *name = nz_graph_string(t->graph, variable, strlen(variable));
    if (!name)
        return NZ_OUT_OF_MEMORY;
    if (is_fetch(op)) {
        status = look_up(t, name, &value);
        return status != NZ_OK ? status : nz_graph_add_output(t->graph, name, value);
    }
    status = nz_model_declaration(&t->model, name, &port);
    if (status == NZ_OK)
        status = nz_graph_add_input(t->graph, port, &value);
    return status != NZ_OK ? status : nz_names_set(&t->values, name, value);
}

static int compare_columns(const void *left, const void *right)
{
    nz_attr a, b;
    nz_paddle_attr(*(const nz_paddle_op *const *)left, "col", &a);
    nz_paddle_attr(*(const nz_paddle_op *const *)right, "col", &b);
    return (a.ints[0] > b.ints[0]) - (a.ints[0] < b.ints[0]);
}

/* Ports go by their `col`, since Paddle saves the feeds in reverse. */
static nz_status add_ports(translation *t, bool (*wanted)(const nz_paddle_op *op))
{
    NZ_ARRAY(const nz_paddle_op *) ops = {0};
    nz_status status = NZ_OK;
    for (size_t i = 0; i < t->model.main->n_ops && status == NZ_OK; i++)
        if (wanted(t->model.main->ops[i]))
            status = NZ_APPEND(ops, t->model.main->ops[i]);
    if (ops.count > 0)
        qsort(ops.items, ops.count, sizeof(const nz_paddle_op *), compare_columns);
    for (int i = 0; i < ops.count && status == NZ_OK; i++)
        status = add_port(t, ops.items[i]);
    free(ops.items);
    return status;
}

nz_status nz_translate(nz_context *ctx, nz_bytes file, nz_weights *weights, nz_graph *graph)
{
    translation t = {.graph = graph};
    nz_status status = nz_model_open(file, &t.model);
    if (status == NZ_OK)
        status = check_support(&t.model);
    if (status == NZ_OK)
        status = nz_read_params(ctx, &t.model, weights, graph, &t.values);
    if (status == NZ_OK)
        status = add_ports(&t, is_feed);
    if (status == NZ_OK)
        status = translate_ops(&t);
    if (status == NZ_OK)
        status = add_ports(&t, is_fetch);
    nz_names_destroy(&t.values);
    nz_model_close(&t.model);
    return status;
}
