/* Adapters for the ops that make a tensor from numbers. */
#include "translator/draft.h"

#include "core/numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Without the attribute, the dtype is the declared one, or else Paddle's default. */
static nz_dtype result_dtype(nz_draft *d)
{
    nz_dtype dtype = nz_take_dtype(d, "dtype");
    if (dtype == NZ_ANY_DTYPE)
        dtype = nz_declared_result(d).dtype;
    return dtype != NZ_ANY_DTYPE ? dtype : NZ_FLOAT32;
}

static bool is_whole(nz_dtype dtype)
{
    return strchr("biu", nz_dtype_kind(dtype));
}

static nz_number rounded_to(nz_dtype dtype, nz_number number)
{
    if (number.computed != NZ_ABSENT)
        return number;
    if (is_whole(dtype))
        return nz_whole_number(dtype == NZ_BOOL ? number.real != 0 : number.integer);
    return dtype == NZ_FLOAT32 ? nz_real_number((float)number.real) : number;
}

static nz_status make_tensor(nz_context *ctx, nz_dtype dtype, const nz_numbers *shape,
                             const nz_number *numbers, int count, nz_tensor **out)
{
    int64_t sizes[NZ_MAX_RANK];
    nz_tensor *wide = NULL;
    bool valid = true;
    for (int axis = 0; axis < shape->count; axis++) {
        sizes[axis] = shape->items[axis].integer;
        valid &= sizes[axis] >= 0;
    }
    if (!valid || nz_product(shape->count, sizes) != count)
        return NZ_FAIL(NZ_INVALID, "%d values do not fill shape %s", count,
                       nz_format_shape(shape->count, sizes).text);
    union {
        int64_t integer;
        double real;
    } *elements = calloc(count + 1, sizeof *elements);
    if (!elements)
        return NZ_NO_MEMORY();
    for (int i = 0; i < count; i++) {
        if (is_whole(dtype))
            elements[i].integer = numbers[i].integer;
        else
            elements[i].real = numbers[i].real;
    }
    nz_status status = nz_dense_copy(ctx, is_whole(dtype) ? NZ_INT64 : NZ_FLOAT64, shape->count,
                                     sizes, elements, &wide);
    if (status == NZ_OK)
        status = nz_cast(ctx, wide, NZ_ANY_DTYPE, dtype, out);
    nz_release(wide);
    free(elements);
    return status;
}

/* A weight, under a name that no variable has. */
static int emit_constant(nz_draft *d, const nz_numbers *shape, const nz_number *numbers, int count)
{
    nz_dtype dtype = result_dtype(d);
    char name[32];
    int length = snprintf(name, sizeof name, "constant %d", d->source->position), index = NZ_ABSENT;
    nz_value value = {NZ_VALUE_PARAM, nz_graph_string(d->t->graph, name, length)};
    if (d->status == NZ_OK)
        d->status = value.name ? make_tensor(d->t->ctx, dtype, shape, numbers, count, &value.tensor)
                               : NZ_OUT_OF_MEMORY;
    if (d->status == NZ_OK)
        d->status = nz_graph_add_value(d->t->graph, value, &index);
    nz_release(value.tensor);
    d->elements.count = count <= NZ_MAX_RANK ? count : -1;
    for (int i = 0; i < d->elements.count; i++)
        d->elements.items[i] = rounded_to(dtype, numbers[i]);
    return index;
}

/* Paddle 2 has an attribute for each dtype, and fills one of them. */
int nz_adapt_assign_value(nz_draft *d)
{
    static const char *const names[] = {"values",      "bool_values",  "fp32_values",
                                        "fp64_values", "int32_values", "int64_values"};
    nz_numbers shape = nz_take_setting(d, "shape").numbers;
    nz_paddle_attr values = {0};
    nz_take_slot(d, "output");
    for (int i = 0; i < NZ_COUNT_OF(names) && values.count == 0; i++) {
        const nz_paddle_attr *attr = nz_paddle_attr_of(d->source, names[i]);
        values = attr ? *attr : values;
    }
    if (values.count < 0)
        return nz_draft_refuse(d, NZ_UNSUPPORTED, "the values are not real numbers");
    return emit_constant(d, &shape, values.numbers, values.count);
}

int nz_adapt_int_array(nz_draft *d)
{
    const nz_paddle_attr *values = nz_paddle_attr_of(d->source, "value");
    if (!values || values->count < 0)
        return nz_draft_refuse(d, NZ_INVALID, "attribute 'value' must be a list of integers");
    nz_numbers shape = {1, {nz_whole_number(values->count)}};
    return emit_constant(d, &shape, values->numbers, values->count);
}

/* A .pdmodel file has the value as a float32, and often more exactly as text. */
static nz_setting take_fill_value(nz_draft *d)
{
    const char *text = nz_take_slot(d, "ValueTensor") ? NULL : nz_take_setting(d, "str_value").text;
    const char *end = text ? text + strlen(text) : NULL;
    int64_t integer;
    double real;
    if (text && nz_parse_integer(text, end, &integer) == end)
        return nz_integer_setting("value", integer);
    if (text && nz_parse_double(text, end, &real) == end)
        return nz_real_setting("value", real);
    nz_setting value = nz_take_setting(d, "value");
    return value.name ? value : nz_real_setting("value", 0);
}

static int emit_full(nz_draft *d, nz_numbers shape)
{
    nz_dtype dtype = result_dtype(d);
    nz_setting value = take_fill_value(d);
    nz_number *number = value.numbers.items;
    bool single = value.numbers.count == 1 && number->computed == NZ_ABSENT;
    *number = rounded_to(dtype, *number);
    for (int axis = 0; axis < shape.count; axis++)
        single &= shape.items[axis].computed == NZ_ABSENT && shape.items[axis].integer == 1;
    if (single)
        return emit_constant(d, &shape, number, 1);
    nz_override(d, value);
    nz_override(d, (nz_setting){"shape", .numbers = shape});
    nz_override(d, (nz_setting){"dtype", nz_dtype_name(dtype)});
    return nz_finish(d);
}

int nz_adapt_full(nz_draft *d)
{
    return emit_full(d, nz_take_setting(d, "shape").numbers);
}

/* One size is that of an axis of another tensor. */
int nz_adapt_full_for_batch(nz_draft *d)
{
    nz_numbers shape = nz_take_setting(d, "shape").numbers;
    int64_t from = nz_take_constant(d, "input_dim_idx", 0).integer,
            to = nz_take_constant(d, "output_dim_idx", 0).integer;
    const nz_slot *slot = nz_take_slot(d, "input");
    nz_held other = {NZ_ABSENT};
    if (!slot || to < 0 || to >= shape.count)
        return nz_draft_refuse(d, NZ_INVALID, "it needs an input, and an axis of its shape");
    if (d->status == NZ_OK)
        d->status = nz_look_up(d->t, slot->variables[0], &other);
    shape.items[to] =
        (nz_number){.computed = NZ_APPLY(d, size, other.value, nz_integer_setting("axis", from))};
    return emit_full(d, shape);
}

int nz_adapt_dtype(nz_draft *d)
{
    nz_override(d, (nz_setting){"dtype", nz_dtype_name(result_dtype(d))});
    return nz_finish(d);
}

/* Ours is sparse. */
int nz_adapt_eye(nz_draft *d)
{
    return NZ_APPLY(d, to_dense, nz_adapt_dtype(d), {0});
}
