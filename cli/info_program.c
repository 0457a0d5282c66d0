/* What nz info says of a program. It is gathered as JSON, from which the text is printed too. */
#include "cli/cli.h"

#include <string.h>

static const char *const lists[] = {[NZ_PART_INPUT] = "inputs",
                                    [NZ_PART_OUTPUT] = "outputs",
                                    [NZ_PART_WEIGHT] = "weights",
                                    [NZ_PART_VARIABLE] = "variables"};

typedef struct outline {
    json_t *root;
    const nz_program *loaded; /* or NULL */
} outline;

static json_t *port_as_json(const nz_port *port)
{
    return json_pack("{so ss? ss? so}", "name", name_as_json(port->name), "layout",
                     port->layout ? nz_layout_name(port->layout) : NULL, "dtype",
                     port->dtype ? nz_dtype_name(port->dtype) : NULL, "shape",
                     port->rank >= 0 ? shape_as_json(port->rank, port->shape) : json_null());
}

/* Program text declares nothing of an output, and Paddle 2 calls every sparse one COO. */
static nz_port with_inferred(nz_port declared, const nz_port *inferred)
{
    if (!inferred || inferred->dtype == NZ_ANY_DTYPE)
        return declared;
    declared.layout = inferred->layout;
    return declared.dtype == NZ_ANY_DTYPE ? *inferred : declared;
}

static void count_op(json_t *root, const char *raw_name, bool supported)
{
    json_t *ops = json_object_get(root, "ops"), *name = name_as_json(raw_name);
    if (!name)
        fail("out of memory");
    json_int_t count = json_integer_value(json_object_get(ops, json_string_value(name)));
    put(ops, json_string_value(name), json_integer(count + 1));
    if (!supported && count == 0)
        append(json_object_get(root, "unsupported"), json_incref(name));
    json_decref(name);
}

static void add_part(nz_part part, const nz_port *port, void *arg)
{
    const outline *o = arg;
    if (part == NZ_PART_OP || part == NZ_PART_UNSUPPORTED_OP) {
        count_op(o->root, port->name, part == NZ_PART_OP);
        return;
    }
    json_t *list = json_object_get(o->root, lists[part]);
    nz_port known = *port;
    if (part == NZ_PART_OUTPUT && o->loaded)
        known = with_inferred(known, nz_program_output(o->loaded, (int)json_array_size(list)));
    append(list, port_as_json(&known));
}

static void print_port(json_t *port)
{
    static const char *const keys[] = {"layout", "dtype", "shape"};
    const char *joint = ": ";
    fputs("  ", stdout);
    print_name(stdout, json_string_value(json_object_get(port, "name")));
    for (int i = 0; i < COUNT_OF(keys); i++) {
        json_t *fact = json_object_get(port, keys[i]);
        if (json_is_null(fact))
            continue;
        fputs(joint, stdout);
        if (json_is_string(fact))
            fputs(json_string_value(fact), stdout);
        else
            json_dumpf(fact, stdout, 0);
        joint = " ";
    }
    putchar('\n');
}

/* The unsupported types are in the order of the ops. */
static void print_ops(json_t *root)
{
    json_t *unsupported = json_object_get(root, "unsupported"), *count;
    json_t *ops = json_object_get(root, "ops");
    const char *name;
    size_t passed = 0;
    if (json_object_size(ops) > 0)
        puts("ops:");
    json_object_foreach (ops, name, count) {
        const char *next = json_string_value(json_array_get(unsupported, passed));
        bool supported = !next || strcmp(next, name) != 0;
        passed += !supported;
        printf("  %5lld ", json_integer_value(count));
        print_name(stdout, name);
        puts(supported ? "" : " (not supported)");
    }
}

/* The long lists come first, so that what matters most stays on the screen. */
static void print_outline(json_t *root)
{
    static const nz_part order[] = {NZ_PART_VARIABLE, NZ_PART_WEIGHT, NZ_PART_INPUT,
                                    NZ_PART_OUTPUT};
    for (int i = 0; i < COUNT_OF(order); i++) {
        json_t *list = json_object_get(root, lists[order[i]]);
        if (json_array_size(list) > 0)
            printf("%s:\n", lists[order[i]]);
        for (size_t j = 0; j < json_array_size(list); j++)
            print_port(json_array_get(list, j));
    }
    print_ops(root);
    const char *problem = json_string_value(json_object_get(root, "problem"));
    if (problem)
        printf("cannot run: %s\n", problem);
    json_decref(root);
}

void describe_program(nz_context *ctx, const char *path, const arguments *args)
{
    nz_program *program;
    nz_status status = nz_program_load(ctx, path, &args->load, &program);
    outline o = {json_pack("{so s[] s[] s[] s[] s{} s[] so}", "name", name_as_json(path), "inputs",
                           "outputs", "weights", "variables", "ops", "unsupported", "problem",
                           status == NZ_OK ? json_null() : name_as_json(nz_last_error())),
                 program};
    check(nz_program_outline(path, add_part, &o));
    if (args->json)
        print_json(o.root);
    else
        print_outline(o.root);
    nz_program_release(program);
}
