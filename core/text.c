#include "core/text.h"

#include "core/error.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

nz_status nz_print_to_text(nz_printer print, const void *subject, char **out)
{
    size_t size;
    *out = NULL;
    FILE *stream = open_memstream(out, &size);
    if (!stream)
        return NZ_NO_MEMORY();
    print(stream, subject);
    bool failed = ferror(stream);
    if (fclose(stream) == 0 && !failed && *out)
        return NZ_OK;
    free(*out);
    *out = NULL;
    return NZ_NO_MEMORY();
}

void nz_print_quoted(FILE *out, const char *text)
{
    fputc('"', out);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            fprintf(out, "\\u%04x", *c);
        else
            fprintf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
    fputc('"', out);
}

void nz_list_add(char *list, size_t size, const char *item)
{
    size_t length = strlen(list);
    snprintf(list + length, size - length, "%s%s", length ? ", " : "", item);
}
