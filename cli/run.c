/* nz run and nz eval: binds files to a program's ports, and runs it. */
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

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

_Noreturn static void refuse_port(const nz_program *program, port_list ports, const char *word)
{
    char names[2048] = "";
    const nz_port *port;
    for (int i = 0; (port = ports(program, i)); i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? ", " : "",
                 port->name);
    fail("'%s' names no %s of the program, which has: %s", word,
         ports == nz_program_input ? "input" : "output", names[0] ? names : "none");
}

void take_read_settings(char *settings, nz_read_options *options)
{
    for (char *setting; (setting = strsep(&settings, ","));) {
        if (strncmp(setting, "columns=", 8) == 0)
            options->columns = parse_count("columns", setting + 8, INT32_MAX);
        else if (strncmp(setting, "name=", 5) == 0)
            options->name = setting + 5;
        else
            fail_usage("--read takes columns=N and name=TENSOR, not '%s'", setting);
    }
}

static nz_read_options *read_options_for(const nz_program *program, const arguments *args)
{
    nz_read_options *options = allocate(nz_program_input_count(program), sizeof *options);
    const nz_port *port;
    for (int i = 0; (port = nz_program_input(program, i)); i++) {
        options[i].dtype = args->dtype != NZ_ANY_DTYPE ? args->dtype : port->dtype;
        options[i].columns = port->rank == 2 ? port->shape[1] : 0;
    }
    for (int i = 0; i < args->reads.count; i++) {
        char *settings;
        int input = port_named_by(program, nz_program_input, args->reads.items[i], ':', &settings);
        if (input < 0)
            refuse_port(program, nz_program_input, args->reads.items[i]);
        take_read_settings(settings, &options[input]);
    }
    return options;
}

static void read_inputs(nz_context *ctx, const nz_program *program, const arguments *args,
                        nz_tensor **inputs)
{
    int count = nz_program_input_count(program);
    nz_read_options *options = read_options_for(program, args);
    char **paths = allocate(count, sizeof(char *)), *path;
    for (int i = 1; i < args->operands.count; i++) {
        char *word = args->operands.items[i];
        int input = port_named_by(program, nz_program_input, word, '=', &path);
        if (!strchr(word, '='))
            fail_usage("an input is given as NAME=FILE, not '%s'", word);
        if (input < 0)
            refuse_port(program, nz_program_input, word);
        if (paths[input])
            fail_usage("input '%s' is given twice", nz_program_input(program, input)->name);
        paths[input] = path;
    }
    for (int i = 0; i < count; i++) {
        const char *name = nz_program_input(program, i)->name;
        if (!paths[i])
            fail("input '%s' is missing; give it as %s=FILE", name, name);
    }
    for (int i = 0; i < count; i++)
        check(nz_tensor_read(ctx, paths[i], &options[i], &inputs[i]));
    free(paths);
    free(options);
}

/* A file that an output goes to. */
typedef struct destination {
    const char *path;
    int output;
} destination;

/* A path may hold an '=' too, but only after a '/'. */
static bool looks_named(const char *word)
{
    return word[strcspn(word, "=/")] == '=';
}

/* Unnamed files take, in order, the outputs that no file names; a lone .safetensors takes them all.
 * The list ends with a NULL path. */
static destination *plan_outputs(const nz_program *program, const words *files)
{
    int count = nz_program_output_count(program), next = 0;
    destination *plan = allocate(count + files->count, sizeof *plan);
    bool *named = allocate(count, sizeof *named);
    for (int i = 0; i < files->count; i++) {
        char *path = files->items[i];
        int output = port_named_by(program, nz_program_output, path, '=', &path);
        if (output < 0 && looks_named(path))
            refuse_port(program, nz_program_output, path);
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

static void write_outputs(nz_context *ctx, const nz_program *program, const destination *plan,
                          nz_tensor *const *outputs)
{
    int count = 0;
    while (plan[count].path)
        count++;
    nz_file_entry *entries = allocate(count, sizeof *entries);
    for (int i = 0; i < count; i++)
        entries[i] = (nz_file_entry){plan[i].path, nz_program_output(program, plan[i].output)->name,
                                     outputs[plan[i].output]};
    hold_interrupts();
    nz_status status = nz_tensors_write(ctx, entries, count);
    resume_interrupts();
    check(status);
    free(entries);
}

static void release_all(nz_tensor **tensors, int count)
{
    for (int i = 0; i < count; i++)
        nz_tensor_release(tensors[i]);
}

static int compare_times(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void run_repeatedly(nz_program *program, nz_tensor **inputs, nz_tensor **outputs,
                           timings *times, nz_observer observer)
{
    int output_count = nz_program_output_count(program), runs = times->runs;
    double *each = allocate(runs, sizeof *each);
    for (int run = 0; run < runs; run++) {
        struct timespec start, end;
        release_all(outputs, output_count);
        clock_gettime(CLOCK_MONOTONIC, &start);
        check(nz_program_observe(program, inputs, nz_program_input_count(program), outputs,
                                 output_count, observer, times));
        clock_gettime(CLOCK_MONOTONIC, &end);
        each[run] = 1e3 * (double)(end.tv_sec - start.tv_sec) +
                    1e-6 * (double)(end.tv_nsec - start.tv_nsec);
    }
    times->first_ms = each[0];
    qsort(each, runs, sizeof *each, compare_times);
    times->median_ms = (each[(runs - 1) / 2] + each[runs / 2]) / 2;
    free(each);
}

void run_program(nz_context *ctx, nz_program *program, const arguments *args)
{
    int input_count = nz_program_input_count(program),
        output_count = nz_program_output_count(program);
    nz_tensor **inputs = allocate(input_count + output_count, sizeof(nz_tensor *));
    nz_tensor **outputs = inputs + input_count;
    destination *plan = plan_outputs(program, &args->outputs);
    timings times = {.runs = args->repeat};
    read_inputs(ctx, program, args, inputs);
    run_repeatedly(program, inputs, outputs, &times, args->profile ? time_step : NULL);
    write_outputs(ctx, program, plan, outputs);
    if (args->json)
        print_json(ctx, program, outputs, &times);
    for (int i = 0; !args->json && args->outputs.count == 0 && i < output_count; i++)
        print_tensor(ctx, nz_program_output(program, i)->name, outputs[i]);
    if (!args->json && args->repeat > 1)
        printf("first run %.3f ms, median of %d runs %.3f ms\n", times.first_ms, times.runs,
               times.median_ms);
    if (args->profile)
        print_profile(args->json ? stderr : stdout, &times);
    release_all(inputs, input_count + output_count);
    free(inputs);
    free(plan);
}
