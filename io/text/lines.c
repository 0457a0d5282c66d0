#include "io/text/lines.h"

#include "core/sizes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LINE_LIMIT = 16 << 20, MOST_DEFLATE_RATIO = 1032 };

/* The text that gzip data may give: this much, and this much for each number in it. */
enum { FREE_TEXT = 16 << 20, TEXT_PER_NUMBER = 256 };

enum { NO_FAILURE, SYSTEM_FAILURE, BAD_GZIP, LONG_LINE };

static nz_status check_encoding(nz_bytes start)
{
    const unsigned char *bytes = (const unsigned char *)start.data;
    if (start.size >= 2 && ((bytes[0] >= 0xfe && bytes[1] >= 0xfe) || !bytes[0] != !bytes[1]))
        return NZ_FAIL(NZ_INVALID, "line 1: the file looks like UTF-16; save it as UTF-8");
    if (memchr(bytes, 0, nz_min(start.size, 256)))
        return NZ_FAIL(NZ_INVALID, "line 1: the file is not ASCII or UTF-8 text");
    return NZ_OK;
}

nz_lines nz_lines_open(const char *path, bool cut_at_words)
{
    nz_lines lines = {.unread = {""}, .number = 1, .cut_at_words = cut_at_words, .tail = {""}};
    struct stat facts;
    bool found = stat(path, &facts) == 0;
    if (found && !S_ISREG(facts.st_mode))
        lines.status = NZ_FAIL(NZ_IO_ERROR, "not a regular file");
    else if (!found || !(lines.file = gzopen(path, "rbe")))
        lines.status = nz_fail_to("open");
    if (!lines.file)
        return lines;
    lines.file_size = facts.st_size;
    lines.most_bytes = nz_times(facts.st_size, gzdirect(lines.file) ? 1 : MOST_DEFLATE_RATIO);
    if (nz_lines_more(&lines)) {
        lines.status = check_encoding(lines.unread);
        nz_skip_byte_order_mark(&lines.unread);
    }
    return lines;
}

void nz_lines_close(nz_lines *lines)
{
    if (lines->file)
        gzclose(lines->file);
    free(lines->buffers[0].data);
    free(lines->buffers[1].data);
}

/* How many bytes are whole lines. A CR at the very end may be half of a CRLF. */
static int64_t whole_lines(const char *data, int64_t size, bool cut_at_words)
{
    const char *last = memrchr(data, '\n', size);
    if (!last)
        last = memrchr(data, '\r', size - 1);
    for (int64_t i = size - 1; !last && cut_at_words && i >= 0; i--)
        if (nz_is_blank(data[i]))
            last = data + i;
    return last ? last + 1 - data : 0;
}

static bool make_room(nz_lines *lines, struct nz_block_buffer *buffer, int64_t size)
{
    char *data = size > buffer->capacity ? realloc(buffer->data, size) : buffer->data;
    if (data)
        *buffer = (struct nz_block_buffer){data, nz_max(size, buffer->capacity)};
    else
        lines->failure = SYSTEM_FAILURE, lines->error_number = ENOMEM;
    return data != NULL;
}

/* Gives how many bytes came. */
static int read_text(nz_lines *lines, char *to, int wanted)
{
    int code, count = gzread(lines->file, to, wanted);
    gzerror(lines->file, &code);
    /* zlib misses a cut at the point where a read was filled, unless it is made to look again. */
    if (code == Z_OK && count < wanted) {
        gzclearerr(lines->file);
        count += gzread(lines->file, to + count, wanted - count);
        gzerror(lines->file, &code);
    }
    lines->error_number = code == Z_MEM_ERROR ? ENOMEM : errno;
    if (code != Z_OK)
        lines->failure = code == Z_ERRNO || code == Z_MEM_ERROR ? SYSTEM_FAILURE : BAD_GZIP;
    lines->ended = count < wanted;
    return count > 0 ? count : 0;
}

void nz_lines_read_ahead(nz_lines *lines)
{
    if (lines->has_ahead || lines->ended || lines->failure)
        return;
    struct nz_block_buffer *buffer = &lines->buffers[lines->filled ^= 1];
    int64_t size = 0, whole = 0;
    while (whole == 0 && !lines->ended && !lines->failure) {
        int64_t kept = size ? size : lines->tail.size;
        int64_t wanted = nz_max(nz_min(NZ_BLOCK_BYTES, nz_plus(lines->most_bytes, 1)), kept);
        if (kept >= LINE_LIMIT)
            lines->failure = LONG_LINE;
        wanted = nz_min(wanted, LINE_LIMIT - kept);
        if (lines->failure || !make_room(lines, buffer, kept + wanted + NZ_BLOCK_PADDING))
            return;
        if (size == 0)
            memcpy(buffer->data, lines->tail.data, kept);
        size = kept + read_text(lines, buffer->data + kept, (int)wanted);
        memset(buffer->data + size, '\n', NZ_BLOCK_PADDING);
        if (lines->ended)
            whole = size += size > 0 && buffer->data[size - 1] != '\n';
        else
            whole = whole_lines(buffer->data, size, lines->cut_at_words);
    }
    lines->ahead = (nz_bytes){buffer->data, whole};
    lines->tail = (nz_bytes){buffer->data + whole, size - whole};
    lines->has_ahead = whole > 0;
}

static nz_status explain_failure(const nz_lines *lines)
{
    errno = lines->error_number;
    if (lines->failure == SYSTEM_FAILURE)
        return nz_fail_to("read");
    if (lines->failure == BAD_GZIP)
        return NZ_FAIL(NZ_INVALID, "the gzip data is truncated or damaged");
    return nz_at_line(lines,
                      NZ_FAIL(NZ_INVALID, "the line is over the limit of %d bytes", LINE_LIMIT));
}

bool nz_lines_more(nz_lines *lines)
{
    if (lines->status != NZ_OK || lines->unread.size > 0)
        return lines->status == NZ_OK;
    nz_lines_read_ahead(lines);
    if (lines->failure)
        lines->status = explain_failure(lines);
    else if (lines->bytes > lines->file_size + FREE_TEXT + TEXT_PER_NUMBER * lines->numbers)
        lines->status = nz_at_line(
            lines,
            NZ_FAIL(
                NZ_INVALID,
                "the gzip data is over the limit of %d bytes of text, and %d more for each number",
                FREE_TEXT, TEXT_PER_NUMBER));
    if (lines->status != NZ_OK || !lines->has_ahead)
        return false;
    lines->unread = lines->ahead;
    lines->has_ahead = false;
    lines->bytes += lines->unread.size;
    lines->file_done = lines->ended ? lines->file_size : gzoffset(lines->file);
    return true;
}

bool nz_lines_peek(nz_lines *lines, nz_bytes *line)
{
    if (!nz_lines_more(lines))
        return false;
    nz_bytes text = lines->unread;
    *line = nz_take_line(&text);
    return true;
}

void nz_lines_skip(nz_lines *lines)
{
    nz_take_line(&lines->unread);
    lines->number += nz_is_line_end(lines->unread.data[-1]);
}

nz_status nz_at_line(const nz_lines *lines, nz_status status)
{
    if (status != NZ_OK)
        nz_error_prefix("line %" PRId64, lines->number);
    return status;
}

nz_bytes nz_take_line(nz_bytes *text)
{
    nz_bytes line = {text->data, 0};
    while (line.size < text->size && !nz_is_line_end(line.data[line.size]))
        line.size++;
    const char *end = line.data + line.size;
    bool crlf = line.size + 1 < text->size && end[0] == '\r' && end[1] == '\n';
    nz_bytes_take(text, nz_min(line.size + 1 + crlf, text->size));
    return line;
}

nz_bytes nz_take_piece(nz_bytes *text, int64_t size, bool cut_at_words)
{
    nz_bytes piece = *text;
    int64_t whole = size < text->size ? whole_lines(text->data, size, cut_at_words) : text->size;
    nz_bytes_take(text, whole ? whole : size - 1);
    if (whole == 0)
        nz_take_line(text);
    piece.size -= text->size;
    return piece;
}
