/* Reads the .json program of Paddle 3. Its keys are short: "#" is the tag of an op, a type or an
 * attribute, and "D" the data; an op has inputs "I", outputs "O" and attributes "A"; "%" numbers
 * a value. A tag starts with its dialect: 0 for what is built in, and 1 for Paddle's ops. */
#include "translator/model.h"

#include "core/numbers.h"
#include "core/sizes.h"

#include <json.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Each level of control flow nests six deep. */
enum { MAX_DEPTH = 256 };

typedef struct reader {
    nz_model *model;
    nz_names numbered;        /* from "%" and a value's number, into the values */
    NZ_ARRAY(nz_slot) values; /* the variables that each stands for; a vector has several */
} reader;

/* These take any JSON, or NULL, and give nothing for what is of another kind. */

static json_object *member(json_object *object, const char *key)
{
    json_object *found = NULL;
    json_object_object_get_ex(object, key, &found);
    return found;
}

static int length_of(json_object *list)
{
    return json_object_is_type(list, json_type_array) ? (int)json_object_array_length(list) : 0;
}

static json_object *item(json_object *list, int index)
{
    return index < length_of(list) ? json_object_array_get_idx(list, index) : NULL;
}

static const char *text_of(json_object *text)
{
    return json_object_is_type(text, json_type_string) ? json_object_get_string(text) : "";
}

static bool has_tag(json_object *object, const char *tag)
{
    return strcmp(text_of(member(object, "#")), tag) == 0;
}

static json_object *list_in(reader *r, json_object *object, const char *key)
{
    json_object *list = member(object, key);
    if (!json_object_is_type(list, json_type_array))
        nz_model_refuse(r->model, "the list \"%s\" is missing", key);
    return list;
}

static nz_dtype dtype_of(json_object *type)
{
    static const char *const names[][2] = {
        {"0.t_bool", "bool"},   {"0.t_i8", "int8"},       {"0.t_ui8", "uint8"},
        {"0.t_i16", "int16"},   {"0.t_i32", "int32"},     {"0.t_i64", "int64"},
        {"0.t_f16", "float16"}, {"0.t_bf16", "bfloat16"}, {"0.t_f32", "float32"},
        {"0.t_f64", "float64"}, {"0.t_c64", "complex64"}, {"0.t_c128", "complex128"}};
    for (int i = 0; i < NZ_COUNT_OF(names); i++)
        if (has_tag(type, names[i][0]))
            return nz_dtype_from_name(names[i][1]);
    return NZ_ANY_DTYPE;
}

/* The data of each tensor type starts with the dtype and the sizes. */
static nz_port port_of(const char *name, json_object *type)
{
    json_object *data = member(type, "D"), *sizes = item(data, 1);
    nz_port port = {.name = name,
                    .dtype = dtype_of(item(data, 0)),
                    .rank = length_of(sizes) <= NZ_MAX_RANK ? length_of(sizes) : -1};
    bool valid = json_object_is_type(sizes, json_type_array);
    for (int axis = 0; axis < port.rank; axis++) {
        valid &= json_object_is_type(item(sizes, axis), json_type_int);
        port.shape[axis] = nz_max(json_object_get_int64(item(sizes, axis)), -1);
    }
    if (valid)
        port.layout = has_tag(type, "0.t_dtensor")             ? NZ_DENSE
                      : has_tag(type, "1.t_sparse_coo_tensor") ? NZ_COO
                      : has_tag(type, "1.t_sparse_csr_tensor") ? NZ_CSR
                                                               : NZ_ANY_LAYOUT;
    return port;
}

/* Takes a bare number or a tagged one. Infinities and NaN are text, under "VD". A scalar is its
 * dtype and then its value. */
static bool read_number(json_object *value, nz_number *out)
{
    const char *special = text_of(member(value, "VD")), *end = special + strlen(special);
    json_object *data = member(value, "D") ? member(value, "D") : value;
    double real;
    if (has_tag(value, "1.a_scalar") && length_of(data) == 2)
        data = item(data, 1);
    if (nz_parse_double(special, end, &real) == end)
        *out = nz_real_number(real);
    else if (json_object_is_type(data, json_type_double))
        *out = nz_real_number(json_object_get_double(data));
    else if (json_object_is_type(data, json_type_int) ||
             json_object_is_type(data, json_type_boolean))
        *out = nz_whole_number(json_object_get_int64(data));
    else
        return false;
    return true;
}

static nz_paddle_attr read_attr(nz_model *model, json_object *attr)
{
    json_object *value = member(attr, "AT"), *data = member(value, "D");
    nz_paddle_attr out = {.name = nz_model_string(model, text_of(member(attr, "N")))};
    if (json_object_is_type(data, json_type_string)) {
        bool open = has_tag(value, "1.a_dtype") && strncmp(text_of(data), "Undefined", 9) == 0;
        out.text = open ? "" : nz_model_string(model, text_of(data));
        return out;
    }
    bool list = (has_tag(value, "0.a_array") || has_tag(value, "1.a_intarray")) &&
                json_object_is_type(data, json_type_array);
    int count = list ? length_of(data) : 1;
    out.numbers = nz_model_zeros(model, count, sizeof *out.numbers);
    out.count = out.numbers ? count : 0;
    for (int i = 0; i < out.count; i++)
        if (!read_number(list ? item(data, i) : value, &out.numbers[i]))
            out.count = -1;
    return out;
}

/* As in "%12". */
static const char *label_of(reader *r, json_object *value)
{
    char label[32];
    if (!json_object_is_type(member(value, "%"), json_type_int))
        nz_model_refuse(r->model, "an input or output has no number");
    snprintf(label, sizeof label, "%%%" PRId64, json_object_get_int64(member(value, "%")));
    return nz_model_string(r->model, label);
}

/* Value 0 is an absent input. */
static nz_slot read_input(reader *r, json_object *value)
{
    const char *label = label_of(r, value);
    int index = nz_names_get(&r->numbered, label);
    if (index >= 0 && index < r->values.count)
        return r->values.items[index];
    if (strcmp(label, "%0") != 0)
        nz_model_refuse(r->model, "no earlier op makes value %s", label);
    return (nz_slot){0};
}

static void define(reader *r, const char *label, nz_slot slot)
{
    if (NZ_MODEL_APPEND(r->model, r->values, slot) == NZ_OK)
        r->model->status = nz_names_set(&r->numbered, label, r->values.count - 1);
}

/* Declares a variable for the value, under `name`, or under its label if that is NULL. */
static nz_slot read_output(reader *r, json_object *value, const char *name, bool weight)
{
    const char *label = label_of(r, value);
    nz_slot slot = {.variables = nz_model_zeros(r->model, 1, sizeof(char *))};
    if (!slot.variables || strcmp(label, "%0") == 0)
        return slot;
    slot.variables[slot.count++] = name ? nz_model_string(r->model, name) : label;
    nz_model_declare(r->model,
                     (nz_variable){port_of(slot.variables[0], member(value, "TT")), weight});
    define(r, label, slot);
    return slot;
}

/* An op that takes a list of tensors gets it as one vector, which this op makes. */
static void combine(reader *r, const nz_paddle_op *op, json_object *result)
{
    nz_slot vector = {.variables = nz_model_zeros(r->model, op->input_count, sizeof(char *))};
    for (int i = 0; vector.variables && i < op->input_count; i++) {
        if (op->inputs[i].count == 1)
            vector.variables[vector.count++] = op->inputs[i].variables[0];
        else
            nz_model_refuse(r->model, "a vector must be made of tensors");
    }
    define(r, label_of(r, result), vector);
}

static bool is_persistable(json_object *source)
{
    json_object *notes = member(source, "OA");
    nz_number flag = {0};
    for (int i = 0; i < length_of(notes); i++)
        if (strcmp(text_of(member(item(notes, i), "N")), "persistable") == 0)
            read_number(item(member(member(item(notes, i), "AT"), "D"), 0), &flag);
    return flag.integer != 0;
}

/* `data` has no column, and goes by its place. If it is persistable, it is a weight. */
static void add_port(reader *r, const nz_paddle_op *op, json_object *source)
{
    const nz_paddle_attr *name = nz_paddle_attr_of(op, "name"),
                         *column = nz_paddle_attr_of(op, "col");
    bool fetch = has_tag(source, "1.fetch"), weight = !fetch && is_persistable(source);
    nz_model_ports *ports = fetch ? &r->model->fetches : &r->model->feeds;
    if (!name || !name->text || (fetch && (op->input_count != 1 || op->inputs->count != 1))) {
        nz_model_refuse(r->model, "a feed or fetch must have a name and one tensor");
        return;
    }
    if (!fetch)
        read_output(r, item(member(source, "O"), 0), name->text, weight);
    if (!weight)
        NZ_MODEL_APPEND(
            r->model, *ports,
            (nz_model_port){name->text, fetch ? op->inputs->variables[0] : name->text,
                            column && column->count > 0 ? column->numbers->integer : ports->count});
}

static const char *type_of(reader *r, json_object *source)
{
    const char *tag = text_of(member(source, "#"));
    if (!*tag)
        nz_model_refuse(r->model, "an op has no name");
    return nz_model_string(r->model, strncmp(tag, "1.", 2) == 0 ? tag + 2 : tag);
}

static void read_op(reader *r, json_object *source, int position)
{
    json_object *inputs = list_in(r, source, "I"), *outputs = list_in(r, source, "O"),
                *attrs = list_in(r, source, "A");
    nz_paddle_op op = {.type = type_of(r, source),
                       .position = position,
                       .inputs = nz_model_zeros(r->model, length_of(inputs), sizeof(nz_slot)),
                       .outputs = nz_model_zeros(r->model, length_of(outputs), sizeof(nz_slot)),
                       .attrs = nz_model_zeros(r->model, length_of(attrs), sizeof(nz_paddle_attr))};
    if (!op.inputs || !op.outputs || !op.attrs)
        return;
    for (; op.input_count < length_of(inputs); op.input_count++)
        op.inputs[op.input_count] = read_input(r, item(inputs, op.input_count));
    for (; op.attr_count < length_of(attrs); op.attr_count++)
        op.attrs[op.attr_count] = read_attr(r->model, item(attrs, op.attr_count));
    if (has_tag(source, "0.combine")) {
        combine(r, &op, item(outputs, 0));
    } else if (has_tag(source, "1.data") || has_tag(source, "1.feed") ||
               has_tag(source, "1.fetch")) {
        add_port(r, &op, source);
    } else {
        for (; op.output_count < length_of(outputs); op.output_count++)
            op.outputs[op.output_count] =
                read_output(r, item(outputs, op.output_count), NULL, false);
        NZ_MODEL_APPEND(r->model, r->model->ops, op);
    }
}

/* A parameter has a short form, with one output and its name as the fourth attribute. */
static void read_parameter(reader *r, json_object *source)
{
    const char *name = text_of(item(member(source, "A"), 3));
    if (!*name)
        nz_model_refuse(r->model, "a parameter has no name");
    read_output(r, member(source, "O"), name, true);
}

/* The ops under control flow are only listed, so that a refusal can name them all. */
static void list_nested_ops(reader *r, json_object *owner)
{
    json_object *regions = member(owner, "regions");
    for (int region = 0; region < length_of(regions); region++) {
        json_object *ops = member(item(member(item(regions, region), "blocks"), 0), "ops");
        for (int i = 0; i < length_of(ops); i++) {
            nz_paddle_op op = {.type = type_of(r, item(ops, i)), .position = -1};
            if (*op.type != '2' && !has_tag(item(ops, i), "0.combine"))
                NZ_MODEL_APPEND(r->model, r->model->ops, op);
            list_nested_ops(r, item(ops, i));
        }
    }
}

static void read_program(reader *r, json_object *root)
{
    if (strcmp(text_of(member(member(root, "base_code"), "magic")), "pir") != 0)
        nz_model_refuse(r->model, "this JSON is not a Paddle program: its magic is not \"pir\"");
    json_object *region = item(list_in(r, member(root, "program"), "regions"), 0);
    json_object *ops = list_in(r, item(list_in(r, region, "blocks"), 0), "ops");
    for (int i = 0; i < length_of(ops) && r->model->status == NZ_OK; i++) {
        if (has_tag(item(ops, i), "p"))
            read_parameter(r, item(ops, i));
        else
            read_op(r, item(ops, i), i);
        list_nested_ops(r, item(ops, i));
        if (r->model->status != NZ_OK)
            nz_error_prefix("op %d", i);
    }
}

void nz_read_json(nz_bytes file, nz_model *model)
{
    reader r = {.model = model};
    json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    if (!tokener) {
        model->status = NZ_NO_MEMORY();
        return;
    }
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *root =
        json_tokener_parse_ex(tokener, file.data ? file.data : "", (int)nz_min(file.size, INT_MAX));
    enum json_tokener_error error = json_tokener_get_error(tokener);
    if (error == json_tokener_continue)
        nz_model_refuse(model, "the JSON is truncated");
    else if (error != json_tokener_success)
        nz_model_refuse(model, "this is not JSON: %s at byte %zu", json_tokener_error_desc(error),
                        json_tokener_get_parse_end(tokener));
    read_program(&r, root);
    json_object_put(root);
    json_tokener_free(tokener);
    nz_names_destroy(&r.numbered);
    free(r.values.items);
}
