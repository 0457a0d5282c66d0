/* How the command reports and fails. */
#include "cli/cli.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* Some terminals obey U+0080 to U+009F too, and as single bytes where the text is not UTF-8. */
void print_name(FILE *out, const char *name)
{
    json_t *utf8 = json_string(name);
    for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
        bool wide_control = utf8 && c[0] == 0xc2 && c[1] < 0xa0;
        fputc(*c < ' ' || *c == 0x7f || (*c > 0x7f && !utf8) || wide_control ? '?' : *c, out);
        c += wide_control;
    }
    json_decref(utf8);
}

static void print_message(const char *format, va_list args, const char *ending)
{
    char message[8192];
    vsnprintf(message, sizeof message, format, args);
    hide_progress();
    fflush(stdout);
    fputs("nz: ", stderr);
    print_name(stderr, message);
    fputs(ending, stderr);
}

void notify(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_message(format, args, "\n");
    va_end(args);
    unhide_progress();
}

/* These two leave memory to the system, so they do not stop to look for leaks. */
_Noreturn void fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_message(format, args, "\n");
    _Exit(EXIT_FAILURE);
}

_Noreturn void fail_usage(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_message(format, args, " (see nz --help)\n");
    _Exit(EXIT_USAGE);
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

char *copy_of(const char *text)
{
    return memcpy(allocate(strlen(text), 1), text, strlen(text));
}
