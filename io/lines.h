/* Text files, line by line and word by word, in bounded memory. Gzip is undone on the way. */
#ifndef NZ_IO_LINES_H
#define NZ_IO_LINES_H

#include "io/file.h"

#include <zlib.h>

typedef struct nz_lines {
    gzFile file;
    char *buffer;
    nz_bytes unread;
    int64_t number; /* of the line last given, from 1 */
    nz_status status;
} nz_lines;

/* Close it whatever its status. */
nz_lines nz_lines_open(const char *path);
void nz_lines_close(nz_lines *lines);

/* The line lasts until the next call. False at the end, or once the status is a failure. */
bool nz_lines_next(nz_lines *lines, nz_bytes *line);

/* Takes the next word off a line. It is empty if there is none. */
nz_bytes nz_next_word(nz_bytes *line);

/* Ignores letter case. */
bool nz_word_is(nz_bytes word, const char *text);

/* The arguments that quote a word in a message, for "%.*s". */
#define NZ_QUOTE(word) (int)((word).size < 40 ? (word).size : 40), (word).data

#endif
