#include "core/text.h"

#include "core/error.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef struct growing_text {
    char *data;
    size_t size, capacity;
} growing_text;

static ssize_t append(void *cookie, const char *bytes, size_t count)
{
    growing_text *text = cookie;
    if (count > text->capacity - text->size) {
        size_t capacity = 2 * text->size + count;
        char *grown = realloc(text->data, capacity);
        if (!grown)
            return 0;
        text->data = grown;
        text->capacity = capacity;
    }
    memcpy(text->data + text->size, bytes, count);
    text->size += count;
    return (ssize_t)count;
}

/* Not open_memstream: when glibc's cannot grow, it drops text and reports no error. */
nz_status nz_print_to_text(nz_printer print, const void *subject, char **out)
{
    growing_text text = {0};
    *out = NULL;
    FILE *stream = fopencookie(&text, "w", (cookie_io_functions_t){.write = append});
    if (!stream)
        return NZ_NO_MEMORY();
    print(stream, subject);
    fputc('\0', stream);
    bool failed = ferror(stream);
    if (fclose(stream) != 0 || failed) {
        free(text.data);
        return NZ_NO_MEMORY();
    }
    *out = text.data;
    return NZ_OK;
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
