/* The sum, maximum or minimum of each column of each segment. */
#include "kernels/dense/cpu/fold.h"

NZ_REDUCE_KERNELS(NZ_DECLARE_KERNEL)

/* The partial results that are folded at once. */
enum { JOIN_ROWS = 64 };

/* Fills out[0], out[width]... for the stretch's segments, whose rows start at `in`. */
NZ_INLINE void fold_stretch(nz_number *out, const nz_number *in, int64_t width, nz_stretch s,
                            int how)
{
    int64_t start = nz_start_of(s.bounds, s.segments.begin);
    if (width == 1) {
        for (int64_t i = s.segments.begin; i < s.segments.end; i++) {
            int64_t end = nz_start_of(s.bounds, i + 1);
            *out++ = nz_fold_row(in + start, end - start, how);
            start = end;
        }
        return;
    }
    for (int64_t i = s.segments.begin; i < s.segments.end; i++, out += width) {
        int64_t end = nz_start_of(s.bounds, i + 1);
        nz_fold_columns(out, in + start * width, end - start, width, s.columns, how);
        start = end;
    }
}

static __attribute__((noinline)) void fold(const nz_reduce_segments_args *a, nz_number *out,
                                           const nz_number *in, const nz_stretch *s)
{
    if (a->how == NZ_REDUCE_SUM)
        fold_stretch(out, in, a->segments.width, *s, NZ_REDUCE_SUM);
    else if (a->how == NZ_REDUCE_MAX)
        fold_stretch(out, in, a->segments.width, *s, NZ_REDUCE_MAX);
    else
        fold_stretch(out, in, a->segments.width, *s, NZ_REDUCE_MIN);
}

static void fold_block(const nz_reduce_segments_args *a, nz_number *out, const nz_number *in,
                       int64_t rows, int64_t columns)
{
    fold(a, out, in, &(nz_stretch){{NULL, rows}, {0, 1}, 0, columns});
}

static void divide(const nz_reduce_segments_args *a, nz_number *out, int64_t rows, int64_t columns)
{
    nz_number divisor = (nz_number)a->divisor;
    if (divisor == 0)
        return;
    if (columns == a->segments.width) {
        columns *= rows;
        rows = 1;
    }
    for (int64_t row = 0; row < rows; row++, out += a->segments.width)
        for (int64_t c = 0; c < columns; c++)
            out[c] /= divisor;
}

static void reduce_whole(const void *args, const nz_stretch *s)
{
    const nz_reduce_segments_args *a = args;
    nz_number *out = (nz_number *)a->out + s->segments.begin * a->segments.width + s->column;
    fold(a, out, (const nz_number *)a->in + s->column, s);
    divide(a, out, s->segments.end - s->segments.begin, s->columns);
}

static void reduce_piece(const void *args, const nz_piece *p)
{
    const nz_reduce_segments_args *a = args;
    fold_block(a, (nz_number *)a->partials + p->partial,
               (const nz_number *)a->in + p->row * a->segments.width + p->column, p->rows,
               p->columns);
}

/* Each round leaves its results in the first rows. */
static void join_pieces(const void *args, const nz_piece *p)
{
    const nz_reduce_segments_args *a = args;
    int64_t width = a->segments.width, count = p->count;
    nz_number *partials = (nz_number *)a->partials + p->partial;
    for (; count > JOIN_ROWS; count = nz_divide_up(count, JOIN_ROWS))
        for (int64_t row = 0; row < count; row += JOIN_ROWS)
            fold_block(a, partials + row / JOIN_ROWS * width, partials + row * width,
                       nz_min(count - row, JOIN_ROWS), p->columns);
    nz_number *out = (nz_number *)a->out + p->segment * width + p->column;
    fold_block(a, out, partials, count, p->columns);
    divide(a, out, 1, p->columns);
}

void NZ_FOR_TYPE(reduce_segments)(const nz_stream *stream, const void *args)
{
    static const nz_segment_steps steps = {reduce_whole, reduce_piece, join_pieces, NULL,
                                           sizeof(nz_number) / 2};
    const nz_reduce_segments_args *a = args;
    nz_visit_segments(stream, &a->segments, &steps, a);
}
