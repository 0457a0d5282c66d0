/* The nz command. */
#include "cli/cli.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static void print_and_free(char *text)
{
    fputs(text, stdout);
    free(text);
}

static void run(nz_context *ctx, const arguments *args)
{
    nz_program *program;
    check(nz_program_load(ctx, args->operands.items[0], &args->load, &program));
    run_program(ctx, program, args);
    nz_program_release(program);
}

static void eval(nz_context *ctx, const arguments *args)
{
    const char *text = args->operands.items[0];
    nz_program *program;
    check(nz_program_load_memory(ctx, NZ_PROGRAM_TEXT, text, strlen(text), &args->load, &program));
    run_program(ctx, program, args);
    nz_program_release(program);
}

static void translate(nz_context *ctx, const arguments *args)
{
    nz_program *program;
    char *text;
    check(nz_program_load(ctx, args->operands.items[0], &args->load, &program));
    for (int i = 0; i < args->outputs.count; i++) {
        hold_interrupts();
        nz_status status = nz_program_save(program, args->outputs.items[i]);
        resume_interrupts();
        check(status);
    }
    if (args->outputs.count == 0) {
        check(nz_program_text(program, &text));
        print_and_free(text);
    }
    nz_program_release(program);
}

static void info(nz_context *ctx, const arguments *args)
{
    const char *path = args->operands.items[0];
    char *text;
    nz_tensor *x;
    if (has_extension(path, ".pdmodel") || has_extension(path, ".json")) {
        check(nz_paddle_describe(path, &text));
        print_and_free(text);
    } else if (has_extension(path, ".nz")) {
        translate(ctx, args);
    } else {
        nz_read_options options = {0};
        for (int i = 0; i < args->reads.count; i++) {
            char *colon = strchr(args->reads.items[i], ':');
            take_read_settings(colon ? colon + 1 : args->reads.items[i], &options);
        }
        check(nz_tensor_read(ctx, path, &options, &x));
        print_tensor(ctx, path, x);
        nz_tensor_release(x);
    }
}

static void ops(nz_context *ctx, const arguments *args)
{
    char *text;
    (void)ctx;
    check(nz_ops_describe(args->json       ? NZ_LIST_JSON
                          : args->markdown ? NZ_LIST_MARKDOWN
                                           : NZ_LIST_TEXT,
                          &text));
    print_and_free(text);
}

static const struct command {
    const char *name;
    void (*run)(nz_context *ctx, const arguments *args);
    const char *options; /* by their letters in options.c */
    const char *operand; /* what the first one is; NULL if there are none */
    bool takes_inputs;
} commands[] = {
    {"run", run, "oPTRDNGSFIELXJ", "a program file", true},
    {"eval", eval, "oPTRDNGSFIELXJ", "program text", true},
    {"translate", translate, "oP", "a program file", false},
    {"info", info, "PR", "a file", false},
    {"ops", ops, "JM", NULL, false},
};

static const struct command *find_command(const char *name)
{
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        show_help();
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    fail_usage("there is no command '%s'", name);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        fail_usage("a command is needed: run, eval, translate, info or ops");
    if (strcmp(argv[1], "--version") == 0)
        return printf("nz %s\n", nz_version()) < 0;
    const struct command *command = find_command(argv[1]);
    arguments args = parse_arguments(argc - 1, argv + 1, command->options);
    int expected = command->operand != NULL;
    if (args.operands.count < expected)
        fail_usage("%s needs %s", command->name, command->operand);
    if (args.operands.count > expected && !command->takes_inputs)
        fail_usage("%s does not take '%s'", command->name, args.operands.items[expected]);

    /* A file size limit should be a write error like any other, which leaves no partial file. */
    signal(SIGXFSZ, SIG_IGN);
    nz_context *ctx;
    check(nz_context_create(&args.context, &ctx));
    command->run(ctx, &args);
    nz_context_release(ctx);
    free_arguments(&args);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write the standard output: %s", strerror(errno));
    return EXIT_SUCCESS;
}
