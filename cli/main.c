/* The nz command. */
#include "cli/cli.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static int carry_out(const command *chosen, arguments *args)
{
    mismatch_log log = {.directory = args->mismatch_directory};
    args->context.checks.on_mismatch = report_mismatch;
    args->context.checks.on_mismatch_arg = &log;
    check(nz_context_create(&args->context, &log.ctx));
    int status = chosen->run(log.ctx, args);
    nz_context_info info = nz_context_get_info(log.ctx);
    nz_context_release(log.ctx);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write the standard output: %s", strerror(errno));
    if (info.mismatches == 0)
        return status;
    notify("%lld of %lld comparisons failed", (long long)info.mismatches,
           (long long)info.comparisons);
    return EXIT_MISMATCH;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        fail_usage("a command is needed, such as run, eval, info or convert");
    if (strcmp(argv[1], "--version") == 0)
        return printf("nz %s\n", nz_version()) < 0;
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0)
        show_help(argc > 2 ? find_command(argv[2]) : NULL);
    const command *chosen = find_command(argv[1]);
    arguments args = parse_arguments(chosen, argc - 1, argv + 1);

    /* A file size limit should be a write error like any other, which leaves no partial file. */
    signal(SIGXFSZ, SIG_IGN);
    int status = carry_out(chosen, &args);
    free_arguments(&args);
    return status;
}
