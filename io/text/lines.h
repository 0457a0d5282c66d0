/* A text file as blocks of whole lines, in bounded memory. Gzip is undone on the way. A line ends
 * at LF, CRLF or CR. */
#ifndef NZ_IO_TEXT_LINES_H
#define NZ_IO_TEXT_LINES_H

#include "core/error.h"
#include "io/file.h"

#include <zlib.h>

/* A block stays in cache. Where blocks are cut depends on the file alone, so the first error does
 * too. A fuzzer's inputs are short, and must reach the cuts. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { NZ_BLOCK_BYTES = 256 };
#else
enum { NZ_BLOCK_BYTES = 1 << 20 };
#endif

/* A block is followed by this many bytes that may be loaded. */
enum { NZ_BLOCK_PADDING = 64 };

typedef struct nz_lines {
    nz_bytes unread;   /* what is left of the current block, up to and with its last line end */
    int64_t number;    /* of the line that `unread` starts in, from 1 */
    bool cut_at_words; /* a long line may span blocks, which then end in a blank */
    int64_t numbers;   /* that the parser has taken, which earn gzip data more text */
    int64_t file_size;
    int64_t most_bytes;       /* of text that a file of that size can hold */
    int64_t file_done, bytes; /* of the file and of its text, to the end of the current block */
    nz_status status;

    gzFile file;
    struct nz_block_buffer {
        char *data;
        int64_t capacity;
    } buffers[2];
    int filled;           /* the buffer that was filled last */
    nz_bytes ahead, tail; /* the next block, and the unfinished line after it */
    bool has_ahead, ended;
    int failure, error_number; /* of reading ahead */
} nz_lines;

/* Close it whatever its status. */
nz_lines nz_lines_open(const char *path, bool cut_at_words);
void nz_lines_close(nz_lines *lines);

/* Makes the next block ready. Another thread may do this while `unread` is in use. */
void nz_lines_read_ahead(nz_lines *lines);

/* Moves to the next block if nothing is unread. False at the end, or once the status is a failure.
 */
bool nz_lines_more(nz_lines *lines);

/* Shows the next line, which lasts until the block changes. False as above. */
bool nz_lines_peek(nz_lines *lines, nz_bytes *line);

/* Passes the line that was shown. */
void nz_lines_skip(nz_lines *lines);

/* Puts the current line's number before the message, if `status` is a failure. */
nz_status nz_at_line(const nz_lines *lines, nz_status status);

/* Takes the first line off text, with its end, and gives it without. */
nz_bytes nz_take_line(nz_bytes *text);

/* Takes about `size` bytes off a block, cut as blocks are. */
nz_bytes nz_take_piece(nz_bytes *text, int64_t size, bool cut_at_words);

static inline bool nz_is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

static inline bool nz_is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\f' || c == '\v';
}

#endif
