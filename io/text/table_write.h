/* The writer that every text format shares. */
#ifndef NZ_IO_TEXT_TABLE_WRITE_H
#define NZ_IO_TEXT_TABLE_WRITE_H

#include "io/formats.h"

enum { NZ_HEADING_SIZE = 256 };

/* Some text, and then items that each have indices, a value or both. */
typedef struct nz_section {
    char heading[NZ_HEADING_SIZE];
    nz_coords coords;        /* its count is that of the items */
    const nz_tensor *values; /* from nz_printable, or NULL */
    int64_t per_line;        /* items; default 1 */
    int base;
    char separator;
    bool pointed; /* a whole real ends in ".0", so that it is not taken for an index */
} nz_section;

/* x as dense or COO, with values of float64, int64, uint64 or complex128: so a real gets the digits
 * that read back as the same number in float64 too. */
nz_status nz_printable(nz_context *ctx, const nz_tensor *x, nz_tensor **out);

/* The entries or elements of a printable tensor, one on each line. */
nz_section nz_section_of(const nz_tensor *x, int base, char separator);

/* Compresses if the entry's path ends in .gz. The bytes do not depend on the thread count. */
nz_status nz_write_sections(nz_context *ctx, const char *path, const nz_file_entry *entry,
                            const nz_section *sections, int count);

#endif
