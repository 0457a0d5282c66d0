#include "core/text.h"

#include "core/error.h"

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

int nz_printable_length(const char *text)
{
    static const int least_codes[] = {[2] = 0xa0, 0x800, 0x10000};
    const unsigned char *c = (const unsigned char *)text;
    if (*c < 0xc0 || *c > 0xf4)
        return *c >= ' ' && *c < 0x7f;
    int length = *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : 4, code = *c & 0x7f >> length;
    for (int i = 1; i < length; i++) {
        if ((c[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (c[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return code < least_codes[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void nz_print_quoted(FILE *out, const char *text)
{
    fputc('"', out);
    for (int length; *text; text += length ? length : 1) {
        int byte = (unsigned char)*text;
        length = nz_printable_length(text);
        if (length > 0)
            fprintf(out, "%s%.*s", byte == '"' || byte == '\\' ? "\\" : "", length, text);
        else if (byte == 0xc2 && (text[1] & 0xe0) == 0x80)
            fprintf(out, "\\u%04x", (unsigned char)*++text);
        else
            fprintf(out, "\\u%04x", byte < 0x80 ? byte : NZ_STRAY_BYTE + byte);
    }
    fputc('"', out);
}

static int lower_case(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool nz_is_word(const char *text, size_t length, const char *word)
{
    bool same = length == strlen(word);
    for (size_t i = 0; same && i < length; i++)
        same = lower_case(text[i]) == lower_case(word[i]);
    return same;
}

void nz_list_add(char *list, size_t size, const char *item)
{
    size_t length = strlen(list);
    snprintf(list + length, size - length, "%s%s", length ? ", " : "", item);
}
