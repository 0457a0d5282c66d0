#include "io/lines.h"

#include "core/error.h"

#include <stdlib.h>
#include <string.h>

enum { LINE_LIMIT = 1 << 20 };

nz_lines nz_lines_open(const char *path)
{
    nz_lines lines = {.file = gzopen(path, "rbe")};
    if (!lines.file)
        lines.status = nz_fail_to("open");
    else if (!(lines.buffer = malloc(LINE_LIMIT)))
        lines.status = NZ_NO_MEMORY();
    lines.unread.data = lines.buffer;
    return lines;
}

void nz_lines_close(nz_lines *lines)
{
    if (lines->file)
        gzclose(lines->file);
    free(lines->buffer);
}

/* False if nothing more came. */
static bool refill(nz_lines *lines)
{
    int code, kept = (int)lines->unread.size;
    if (kept == LINE_LIMIT) {
        lines->status = NZ_FAIL(NZ_INVALID, "a line is over the limit of %d bytes", LINE_LIMIT);
        return false;
    }
    memmove(lines->buffer, lines->unread.data, kept);
    int added = gzread(lines->file, lines->buffer + kept, LINE_LIMIT - kept);
    gzerror(lines->file, &code);
    if (code == Z_ERRNO)
        lines->status = nz_fail_to("read");
    else if (code == Z_MEM_ERROR)
        lines->status = NZ_NO_MEMORY();
    else if (code != Z_OK)
        lines->status = NZ_FAIL(NZ_INVALID, "the gzip data is truncated or damaged");
    lines->unread = (nz_bytes){lines->buffer, kept + (added > 0 ? added : 0)};
    return added > 0 && code == Z_OK;
}

bool nz_lines_next(nz_lines *lines, nz_bytes *line)
{
    const char *end = NULL;
    if (lines->status != NZ_OK)
        return false;
    do
        end = memchr(lines->unread.data, '\n', lines->unread.size);
    while (!end && refill(lines));
    if (lines->status != NZ_OK || lines->unread.size == 0)
        return false;
    line->size = end ? end + 1 - lines->unread.data : lines->unread.size;
    line->data = nz_bytes_take(&lines->unread, line->size);
    if (lines->number++ == 0)
        nz_skip_byte_order_mark(line);
    return true;
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

nz_bytes nz_next_word(nz_bytes *line)
{
    const char *begin = line->data, *limit = begin + line->size;
    while (begin < limit && is_space(*begin))
        begin++;
    const char *end = begin;
    while (end < limit && !is_space(*end))
        end++;
    *line = (nz_bytes){end, limit - end};
    return (nz_bytes){begin, end - begin};
}

bool nz_word_is(nz_bytes word, const char *text)
{
    if ((size_t)word.size != strlen(text))
        return false;
    /* Not strncasecmp, whose idea of 'I' depends on the locale. */
    for (int64_t i = 0; i < word.size; i++)
        if ((word.data[i] >= 'A' && word.data[i] <= 'Z' ? word.data[i] | ' ' : word.data[i]) !=
            text[i])
            return false;
    return true;
}
