/* Matches the words of the command line to a program's inputs and outputs. */
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

typedef const nz_port *(*port_list)(const nz_program *program, int index);

/* The port whose name, then `mark`, starts the word; or -1. `rest` gets what follows. */
static int port_named_by(const nz_program *program, port_list ports, char *word, char mark,
                         char **rest)
{
    const nz_port *port;
    for (int i = 0; (port = ports(program, i)); i++) {
        size_t length = strlen(port->name);
        if (strncmp(word, port->name, length) == 0 && word[length] == mark) {
            *rest = word + length + 1;
            return i;
        }
    }
    return -1;
}

_Noreturn static void refuse_port(const nz_program *program, port_list ports, const char *word,
                                  const char *mark)
{
    char names[2048] = "", typed[1024];
    snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, mark), word);
    nz_suggestion meant = {typed};
    const nz_port *port;
    for (int i = 0; (port = ports(program, i)); i++) {
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? ", " : "",
                 port->name);
        nz_suggest(&meant, port->name);
    }
    fail("'%s' names no %s of the program, which has: %s%s", typed,
         ports == nz_program_input ? "input" : "output", names[0] ? names : "none", meant.text);
}

static int input_named_by(const nz_program *program, char *word, const char *mark, char **rest)
{
    int input = port_named_by(program, nz_program_input, word, *mark, rest);
    if (input < 0)
        refuse_port(program, nz_program_input, word, mark);
    return input;
}

/* What the command line says of one input. */
typedef struct source {
    char *path;
    nz_read_options options;
    bool bound;
} source;

static void take_paths(const nz_program *program, const words *operands, source *sources)
{
    for (int i = 1; i < operands->count; i++) {
        char *word = operands->items[i], *path;
        if (!strchr(word, '='))
            fail_usage("an input is given as NAME=FILE, not '%s'", word);
        int input = input_named_by(program, word, "=", &path);
        const nz_port *port = nz_program_input(program, input);
        if (sources[input].path)
            fail_usage("input '%s' is given twice", port->name);
        sources[input].path = path;
        sources[input].options.dtype = port->dtype;
    }
}

/* With only one input, --read need not name it. */
static void take_reads(const nz_program *program, const words *reads, source *sources)
{
    for (int i = 0; i < reads->count; i++) {
        char *word = reads->items[i], *settings = word;
        int input = port_named_by(program, nz_program_input, word, ':', &settings);
        if (input < 0 && word[strcspn(word, ":=")] == ':')
            refuse_port(program, nz_program_input, word, ":");
        if (input < 0 && nz_program_input_count(program) != 1)
            fail_usage("say which input it is for, as in --read NAME:%s", word);
        take_read_settings(settings, &sources[input < 0 ? 0 : input].options);
    }
}

/* An edge list stands for a dense input only if an option says that it is one. */
static bool must_be_table(const nz_port *port, const source *s)
{
    static const char *const tables[] = {".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz"};
    for (int i = 0; i < COUNT_OF(tables); i++)
        if (has_extension(s->path, tables[i]))
            return port->layout == NZ_DENSE && !s->options.base && !s->options.symmetric;
    return false;
}

static void take_declared_columns(const nz_port *port, source *s)
{
    int64_t columns = port->rank == 2 ? port->shape[!s->options.transpose] : 0;
    if (columns > 0 && s->options.columns == 0 &&
        (has_extension(s->path, ".bin") || must_be_table(port, s)))
        s->options.columns = columns;
}

static nz_tensor *read_input(nz_context *ctx, const nz_port *port, source *s)
{
    take_declared_columns(port, s);
    nz_tensor *x = read_tensor(ctx, s->path, s->options);
    if (nz_tensor_layout(x) != NZ_DENSE && must_be_table(port, s))
        fail("%s: input '%s' is dense, but the file could be an edge list; give --read "
             "%s:columns=N for a dense table, or base=0 for an edge list",
             s->path, port->name, port->name);
    return x;
}

static source *find_sources(const nz_program *program, const arguments *args, bool required)
{
    int count = nz_program_input_count(program);
    source *sources = allocate(count, sizeof *sources);
    char *rest;
    take_paths(program, &args->operands, sources);
    take_reads(program, &args->reads, sources);
    for (int i = 0; i < args->binds.count; i++)
        sources[input_named_by(program, args->binds.items[i], "", &rest)].bound = true;
    for (int i = 0; i < count; i++) {
        const char *name = nz_program_input(program, i)->name;
        if (!sources[i].path && (required || sources[i].bound))
            fail("input '%s' is missing; give it as %s=FILE", name, name);
        if (args->dtype != NZ_ANY_DTYPE)
            sources[i].options.dtype = args->dtype;
    }
    return sources;
}

nz_tensor **read_inputs(nz_context *ctx, nz_program **program, const arguments *args, bool required)
{
    int count = nz_program_input_count(*program), kept = 0;
    source *sources = find_sources(*program, args, required);
    nz_tensor **inputs = allocate(count, sizeof(nz_tensor *));
    for (source *s = sources; s < sources + count; s++) {
        nz_tensor *x = s->path ? read_input(ctx, nz_program_input(*program, kept), s) : NULL;
        nz_program *unbound = *program;
        if (!s->bound) {
            inputs[kept++] = x;
            continue;
        }
        check(nz_program_bind(unbound, nz_program_input(unbound, kept)->name, x, program));
        nz_program_release(unbound);
        nz_tensor_release(x);
    }
    free(sources);
    return inputs;
}

void release_all(nz_tensor **tensors, int count)
{
    for (int i = 0; i < count; i++)
        nz_tensor_release(tensors[i]);
}

/* A path may hold an '=' too, but only after a '/'. */
static bool looks_named(const char *word)
{
    return word[strcspn(word, "=/")] == '=';
}

/* Unnamed files take, in order, the outputs that no file names; a lone .safetensors takes them all.
 */
destination *plan_outputs(const nz_program *program, const words *files)
{
    int count = nz_program_output_count(program), next = 0;
    destination *plan = allocate(count + files->count, sizeof *plan);
    bool *named = allocate(count, sizeof *named);
    for (int i = 0; i < files->count; i++) {
        char *path = files->items[i];
        int output = port_named_by(program, nz_program_output, path, '=', &path);
        if (output < 0 && looks_named(path))
            refuse_port(program, nz_program_output, path, "=");
        if (output >= 0)
            named[output] = true;
        plan[i] = (destination){path, output};
    }
    for (int i = 0; i < files->count; i++) {
        while (next < count && named[next])
            next++;
        if (plan[i].output < 0 && next == count)
            fail("the program has no output left for '%s'", plan[i].path);
        if (plan[i].output < 0)
            plan[i].output = next++;
    }
    bool takes_all = files->count == 1 && plan->path == files->items[0] &&
                     has_extension(plan->path, ".safetensors");
    for (int i = 0; takes_all && i < count; i++)
        plan[i] = (destination){files->items[0], i};
    free(named);
    return plan;
}

void write_outputs(nz_context *ctx, const nz_program *program, const destination *plan,
                   nz_tensor *const *outputs)
{
    int count = 0;
    while (plan[count].path)
        count++;
    nz_file_entry *entries = allocate(count, sizeof *entries);
    for (int i = 0; i < count; i++)
        entries[i] = (nz_file_entry){plan[i].path, nz_program_output(program, plan[i].output)->name,
                                     outputs[plan[i].output]};
    write_tensors(ctx, entries, count);
    free(entries);
}
