/* How the command fails. */
#include "cli/cli.h"

#include <stdarg.h>
#include <stdlib.h>

void print_name(FILE *out, const char *name)
{
    for (const char *c = name; *c; c++)
        fputc((unsigned char)*c < ' ' || *c == '\x7f' ? '?' : *c, out);
}

/* It leaves memory to the system, so it does not stop to look for leaks. */
_Noreturn static void stop(int status, const char *format, va_list args)
{
    char message[8192];
    vsnprintf(message, sizeof message, format, args);
    fflush(stdout);
    fputs("nz: ", stderr);
    print_name(stderr, message);
    fputs(status == EXIT_USAGE ? " (see nz --help)\n" : "\n", stderr);
    _Exit(status);
}

_Noreturn void fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    stop(EXIT_FAILURE, format, args);
}

_Noreturn void fail_usage(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    stop(EXIT_USAGE, format, args);
}

void check(nz_status status)
{
    if (status != NZ_OK)
        fail("%s", nz_last_error());
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        fail("out of memory");
    return memory;
}
