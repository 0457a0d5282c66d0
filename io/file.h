/* Reading whole files, and replacing files safely. Messages leave the path to the caller. */
#ifndef NZ_IO_FILE_H
#define NZ_IO_FILE_H

#include <nzrt/status.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The file formats are read and written for a little-endian host"
#endif

typedef struct nz_bytes {
    const char *data;
    int64_t size;
} nz_bytes;

/* An empty file is refused, unless `may_be_empty`. */
nz_status nz_file_map(const char *path, bool may_be_empty, nz_bytes *out);
void nz_file_unmap(nz_bytes bytes);

/* Takes `count` bytes off the front. NULL if there are fewer. */
const char *nz_bytes_take(nz_bytes *bytes, int64_t count);

/* Windows editors put one before UTF-8 text. */
void nz_skip_byte_order_mark(nz_bytes *text);

/* Ignores letter case. */
bool nz_has_extension(const char *path, const char *extension);

/* `path` with its extension replaced. The caller frees it. NULL with the message set. */
char *nz_with_extension(const char *path, const char *extension);

/* Gives errno as the cause of not being able to `verb`: NZ_OUT_OF_MEMORY or NZ_IO_ERROR. */
nz_status nz_fail_to(const char *verb);

/* Closes a stream that was written to, and reports any write that failed. */
nz_status nz_close_written(FILE *file);

/* Fills an empty file that exists. */
nz_status nz_write_pieces(const char *path, const nz_bytes *pieces, int count);

/* An empty file beside the target, which takes its place on commit. A zeroed one can be ended. */
typedef struct nz_staged_file {
    char *target, *temporary; /* the target is spelled alike for any path to it */
} nz_staged_file;

nz_status nz_stage_begin(const char *path, nz_staged_file *out);
nz_status nz_stage_commit(nz_staged_file *file);

/* Removes the temporary file, unless it was committed. */
void nz_stage_end(nz_staged_file *file);

#endif
