/* In each round one thread writes the pieces of the last round while the others print new ones. For
 * gzip each piece is deflated alone and ends on a whole byte, so together they are one stream. */
#include "io/text/table_write.h"

#include "core/numbers.h"
#include "core/parallel.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { PIECES = 16, PIECE_ITEMS = 4096 };

typedef struct piece {
    char *memory;
    nz_bytes out; /* waits to be written; its data is NULL if memory ran out */
    int64_t text_size;
    uint32_t checksum;
} piece;

typedef struct writer {
    FILE *file;
    int error_number;
    bool compressed;
    uint32_t trailer[2]; /* gzip's checksum and size of the text */

    const nz_section *section;
    int64_t first_piece; /* of this round, in the section */
    piece pieces[2][PIECES];
    int printing, waiting_count; /* which half is being printed; the pieces in the other */
} writer;

nz_status nz_printable(nz_context *ctx, const nz_tensor *x, nz_tensor **out)
{
    nz_dtype dtype = nz_dtype_kind(x->dtype) == 'f' ? NZ_FLOAT64 : nz_working_dtype(x->dtype);
    nz_tensor *coo = NULL;
    nz_status status = x->layout == NZ_CSR ? nz_to_sparse_coo(ctx, x, 0, &coo) : NZ_OK;
    if (status == NZ_OK)
        status = nz_cast(ctx, coo ? coo : x, NZ_ANY_DTYPE, dtype, out);
    nz_release(coo);
    return status;
}

nz_section nz_section_of(const nz_tensor *x, int base, char separator)
{
    nz_coords none = {.count = nz_tensor_nnz(x)};
    return (nz_section){.coords = x->layout == NZ_COO ? nz_pattern_coords(x->pattern) : none,
                        .base = base,
                        .values = x,
                        .separator = separator};
}

static char *print_real(char *to, double value, bool pointed)
{
    if (!(fabs(value) < 0x1p63) || value != (double)(int64_t)value)
        return nz_print_double(to, value);
    if (value == 0 && signbit(value))
        *to++ = '-';
    to = nz_print_integer(to, (int64_t)value);
    return pointed ? mempcpy(to, ".0", 2) : to;
}

static char *print_value(char *to, const nz_section *s, int64_t i)
{
    const void *data = s->values->buffer->data;
    if (s->values->dtype == NZ_INT64)
        return nz_print_integer(to, ((const int64_t *)data)[i]);
    if (s->values->dtype == NZ_UINT64)
        return nz_print_unsigned(to, ((const uint64_t *)data)[i]);
    if (s->values->dtype == NZ_FLOAT64)
        return print_real(to, ((const double *)data)[i], s->pointed);
    to = print_real(to, ((const double *)data)[2 * i], s->pointed);
    *to++ = s->separator;
    return print_real(to, ((const double *)data)[2 * i + 1], s->pointed);
}

static char *print_items(char *to, const nz_section *s, nz_range items)
{
    int64_t per_line = nz_max(s->per_line, 1), on_line = items.begin % per_line;
    for (int64_t i = items.begin; i < items.end; i++) {
        for (int axis = 0; axis < s->coords.rank; axis++) {
            to = nz_print_unsigned(to, nz_index_at(s->coords.axes[axis], i) + s->base);
            *to++ = s->separator;
        }
        if (s->values) {
            to = print_value(to, s, i);
            *to++ = s->separator;
        }
        if (++on_line == per_line)
            to[-1] = '\n', on_line = 0;
    }
    return to;
}

static nz_bytes deflated(nz_bytes text, char *to, int64_t room)
{
    z_stream stream = {.next_in = (Bytef *)text.data,
                       .avail_in = text.size,
                       .next_out = (Bytef *)to,
                       .avail_out = room};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        return (nz_bytes){0};
    deflate(&stream, Z_SYNC_FLUSH);
    deflateEnd(&stream);
    return (nz_bytes){to, room - stream.avail_out};
}

static void print_piece(const writer *w, int64_t number, piece *p)
{
    const nz_section *s = w->section;
    nz_range items = {number * PIECE_ITEMS, nz_min((number + 1) * PIECE_ITEMS, s->coords.count)};
    int64_t room = NZ_HEADING_SIZE + nz_min(PIECE_ITEMS, s->coords.count) * (s->coords.rank + 2) *
                                         (NZ_NUMBER_ROOM + 1);
    int64_t deflated_room = w->compressed ? (int64_t)compressBound(room) + NZ_HEADING_SIZE : 0;
    p->out = (nz_bytes){0};
    if (!p->memory && !(p->memory = malloc(room + deflated_room)))
        return;
    char *start = stpcpy(p->memory, number == 0 ? s->heading : "");
    p->text_size = print_items(start, s, items) - p->memory;
    p->out = (nz_bytes){p->memory, p->text_size};
    if (w->compressed) {
        p->checksum = crc32(0, (const Bytef *)p->memory, p->text_size);
        p->out = deflated(p->out, p->memory + room, deflated_room);
    }
}

static void put(writer *w, const void *data, int64_t size)
{
    if (!w->error_number && fwrite(data, 1, size, w->file) != (size_t)size)
        w->error_number = errno;
}

static void write_waiting(writer *w)
{
    for (int i = 0; i < w->waiting_count && !w->error_number; i++) {
        const piece *p = &w->pieces[!w->printing][i];
        if (!p->out.data)
            w->error_number = ENOMEM;
        put(w, p->out.data, p->out.size);
        if (w->compressed)
            w->trailer[0] = crc32_combine(w->trailer[0], p->checksum, p->text_size);
        w->trailer[1] += p->text_size;
    }
}

/* Job 0 writes, and each other prints a piece. */
static void run_jobs(const void *args, nz_range jobs)
{
    writer *w = (writer *)args;
    if (jobs.begin == 0)
        write_waiting(w);
    for (int64_t job = nz_max(jobs.begin, 1); job < jobs.end; job++)
        print_piece(w, w->first_piece + job - 1, &w->pieces[w->printing][job - 1]);
}

static void write_section(nz_context *ctx, writer *w, const nz_file_entry *entry)
{
    int64_t pieces = nz_max(nz_divide_up(w->section->coords.count, PIECE_ITEMS), 1);
    w->first_piece = 0;
    do {
        int count = (int)nz_min(pieces - w->first_piece, PIECES);
        nz_parallel_for(&ctx->stream, count + 1, pieces > 1 ? 1 : 2, run_jobs, w);
        w->printing = !w->printing;
        w->waiting_count = count;
        if (entry->progress)
            entry->progress(entry->progress_arg, w->first_piece, pieces);
        w->first_piece += count;
    } while (w->waiting_count > 0 && !w->error_number);
    for (int half = 0; half < 2; half++)
        for (int i = 0; i < PIECES; i++)
            free(w->pieces[half][i].memory);
    memset(w->pieces, 0, sizeof w->pieces);
}

nz_status nz_write_sections(nz_context *ctx, const char *path, const nz_file_entry *entry,
                            const nz_section *sections, int count)
{
    /* RFC 1952's header, with no name or time, and RFC 1951's empty last block. */
    static const unsigned char gzip_header[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3};
    static const unsigned char last_block[] = {3, 0};
    writer w = {fopen(path, "we"), .compressed = nz_has_extension(entry->path, ".gz")};
    if (!w.file)
        return nz_fail_to("write");
    setvbuf(w.file, NULL, _IONBF, 0);
    if (w.compressed)
        put(&w, gzip_header, sizeof gzip_header);
    for (w.section = sections; w.section < sections + count && !w.error_number; w.section++)
        write_section(ctx, &w, entry);
    if (w.compressed) {
        put(&w, last_block, sizeof last_block);
        put(&w, w.trailer, sizeof w.trailer);
    }
    nz_status status = nz_close_written(w.file);
    errno = w.error_number;
    return w.error_number ? nz_fail_to("write") : status;
}
