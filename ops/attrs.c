/* Fits the attributes that a caller gives to those that an op declares. */
#include "ops/op.h"

#include "core/error.h"
#include "core/text.h"

#include <nzrt/describe.h>
#include <string.h>

static const char *const kind_names[] = {
    [NZ_ATTR_BOOL] = "True or False",      [NZ_ATTR_INT] = "an integer",
    [NZ_ATTR_REAL] = "a number",           [NZ_ATTR_TEXT] = "a string",
    [NZ_ATTR_INTS] = "a list of integers", [NZ_ATTR_REALS] = "a list of numbers"};

static bool is_list(nz_attr_kind kind)
{
    return kind == NZ_ATTR_INTS || kind == NZ_ATTR_REALS;
}

static bool is_real(nz_attr_kind kind)
{
    return kind == NZ_ATTR_REAL || kind == NZ_ATTR_REALS;
}

static bool serves_as(nz_attr_kind given, nz_attr_kind wanted)
{
    if (wanted == NZ_ATTR_BOOL || wanted == NZ_ATTR_TEXT || given == NZ_ATTR_BOOL ||
        given == NZ_ATTR_TEXT || (unsigned)given > NZ_ATTR_REALS)
        return given == wanted;
    return is_list(given) <= is_list(wanted) && is_real(given) <= is_real(wanted);
}

static nz_status convert(const nz_op *op, const nz_attr *given, nz_attr *bound)
{
    if (!serves_as(given->kind, bound->kind) || (given->kind == NZ_ATTR_TEXT && !given->text))
        return NZ_FAIL(NZ_INVALID, "%s: attribute '%s' must be %s", op->name, bound->name,
                       kind_names[bound->kind]);
    bound->count = is_list(given->kind) ? given->count : 1;
    if (bound->count < 0 || bound->count > NZ_MAX_RANK)
        return NZ_FAIL(NZ_INVALID, "%s: attribute '%s' has %d entries; the limit is %d", op->name,
                       bound->name, bound->count, NZ_MAX_RANK);
    for (int i = 0; i < bound->count; i++) {
        if (bound->kind == NZ_ATTR_TEXT)
            bound->text = given->text;
        else if (is_real(bound->kind))
            bound->reals[i] = is_real(given->kind) ? given->reals[i] : (double)given->ints[i];
        else
            bound->ints[i] = given->ints[i];
    }
    return NZ_OK;
}

static nz_status refuse_unknown(const nz_op *op, const char *name)
{
    char names[256] = "";
    nz_suggestion meant = {name};
    for (int i = 0; i < nz_op_attr_count(op); i++) {
        nz_list_add(names, sizeof names, op->attrs[i].value.name);
        nz_suggest(&meant, op->attrs[i].value.name);
    }
    return NZ_FAIL(NZ_INVALID, "%s has no attribute '%s'; it has %s%s", op->name, name,
                   names[0] ? names : "none", meant.text);
}

nz_status nz_bind_attrs(const nz_op *op, const nz_attr *given, int count,
                        nz_attr bound[NZ_MAX_ATTRS])
{
    bool seen[NZ_MAX_ATTRS] = {false};
    int declared = nz_op_attr_count(op);
    for (int i = 0; i < declared; i++)
        bound[i] = op->attrs[i].value;
    for (int i = 0; i < count; i++) {
        const char *name = given[i].name ? given[i].name : "";
        int index = nz_op_attr_index(op, name);
        if (index < 0 || index >= declared)
            return refuse_unknown(op, name);
        if (seen[index])
            return NZ_FAIL(NZ_INVALID, "%s: attribute '%s' is given twice", op->name, name);
        seen[index] = true;
        nz_status status = convert(op, &given[i], &bound[index]);
        if (status != NZ_OK)
            return status;
    }
    for (int i = 0; i < declared; i++)
        if (op->attrs[i].required && !seen[i])
            return NZ_FAIL(NZ_INVALID, "%s: attribute '%s' is missing", op->name, bound[i].name);
    return NZ_OK;
}

bool nz_attr_is_default(const nz_attr_spec *spec, const nz_attr *attr)
{
    if (spec->required)
        return false;
    if (attr->kind == NZ_ATTR_TEXT)
        return strcmp(attr->text, spec->value.text) == 0;
    if (!is_list(attr->kind))
        return attr->ints[0] == spec->value.ints[0];
    return attr->count == spec->value.count &&
           memcmp(attr->ints, spec->value.ints, attr->count * sizeof *attr->ints) == 0;
}

nz_attr nz_ints_attr(const char *name, int count, const int64_t *values)
{
    nz_attr attr = {.name = name, .kind = NZ_ATTR_INTS, .count = values || count < 0 ? count : 0};
    for (int i = 0; i < attr.count && i < NZ_MAX_RANK; i++)
        attr.ints[i] = values[i];
    return attr;
}

nz_attr nz_dtype_attr(const char *name, nz_dtype dtype)
{
    return (nz_attr){name, NZ_ATTR_TEXT, .text = dtype ? nz_dtype_name(dtype) : ""};
}
