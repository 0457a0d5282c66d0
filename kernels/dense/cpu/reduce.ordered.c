/* The sum, maximum or minimum of each column of each segment. */
#include "kernels/dense/cpu/convert.h"
#include "kernels/dense/cpu/fold.h"

NZ_REDUCE_KERNELS(NZ_DECLARE_KERNEL)

enum {
    JOIN_ROWS = 64, /* the partial results that are folded at once */
    TILE = 4096     /* the elements that are converted at once */
};

/* Fills out[0], out[width]... for the stretch's segments, whose rows start at `in`. */
NZ_INLINE void fold_stretch(nz_number *out, const nz_number *in, int64_t width, nz_stretch s,
                            int how)
{
    int64_t start = nz_start_of(s.bounds, s.segments.begin);
    if (width == 1) {
        nz_fold_rows(out, in + start, s.bounds, s.segments, how);
        return;
    }
    for (int64_t i = s.segments.begin; i < s.segments.end; i++, out += width) {
        int64_t end = nz_start_of(s.bounds, i + 1);
        nz_fold_columns(out, in + start * width, end - start, width, s.columns, how);
        start = end;
    }
}

static void fold_sum(nz_number *out, const nz_number *in, int64_t width, const nz_stretch *s)
{
    fold_stretch(out, in, width, *s, NZ_REDUCE_SUM);
}

static void fold_max(nz_number *out, const nz_number *in, int64_t width, const nz_stretch *s)
{
    fold_stretch(out, in, width, *s, NZ_REDUCE_MAX);
}

static void fold_min(nz_number *out, const nz_number *in, int64_t width, const nz_stretch *s)
{
    fold_stretch(out, in, width, *s, NZ_REDUCE_MIN);
}

typedef void folder(nz_number *out, const nz_number *in, int64_t width, const nz_stretch *s);
static folder *const folders[] = {
    [NZ_REDUCE_SUM] = fold_sum, [NZ_REDUCE_MAX] = fold_max, [NZ_REDUCE_MIN] = fold_min};

/* `count` segments of `rows` each. */
static nz_stretch even_stretch(int64_t count, int64_t rows, int64_t columns)
{
    return (nz_stretch){{NULL, rows}, {0, count}, 0, columns};
}

/* Packs rows of the input, from element `first` on, into a tile. */
static void convert_rows(const nz_reduce_segments_args *a, nz_number *tile, int64_t first,
                         int64_t rows, int64_t columns)
{
    int64_t width = a->segments.width, size = nz_dtype_size(a->convert);
    bool packed = columns == width;
    for (int64_t row = 0; row < (packed ? 1 : rows); row++)
        NZ_FOR_ISA(convert)
    (tile + row * columns, NZ_NUMBER_DTYPE, (const char *)a->in + (first + row * width) * size,
     a->convert, packed ? rows * columns : columns);
}

/* A tile holds several short segments, or some rows of a longer one and its result so far. */
static void fold_converted(const nz_reduce_segments_args *a, nz_number *out, int64_t first,
                           const nz_stretch *s)
{
    _Alignas(nz_pack) nz_number tile[TILE + NZ_PANEL_COLUMNS];
    int64_t width = a->segments.width, columns = s->columns, length = s->bounds.length;
    int64_t room = TILE / columns, together = columns == width ? nz_max(room / length, 1) : 1;
    for (int64_t i = s->segments.begin; i < s->segments.end; i += together) {
        int64_t count = nz_min(together, s->segments.end - i);
        for (int64_t row = 0; row < length; row += room) {
            int64_t rows = nz_min(room, length - row);
            convert_rows(a, tile, first + (i * length + row) * width, count * rows, columns);
            if (row > 0)
                memcpy(tile + rows++ * columns, out, columns * sizeof *out);
            nz_stretch in_tile = even_stretch(count, rows, columns);
            folders[a->how](out, tile, columns, &in_tile);
        }
        out += count * width;
    }
}

/* The stretch's rows are counted from element `first` of the input. */
static void fold_input(const nz_reduce_segments_args *a, nz_number *out, int64_t first,
                       const nz_stretch *s)
{
    if (a->convert)
        fold_converted(a, out, first, s);
    else
        folders[a->how](out, (const nz_number *)a->in + first, a->segments.width, s);
}

static void fold_partials(const nz_reduce_segments_args *a, nz_number *out, const nz_number *in,
                          int64_t rows, int64_t columns)
{
    nz_stretch block = even_stretch(1, rows, columns);
    folders[a->how](out, in, a->segments.width, &block);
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
    fold_input(a, out, s->column, s);
    divide(a, out, s->segments.end - s->segments.begin, s->columns);
}

static void reduce_piece(const void *args, const nz_piece *p)
{
    const nz_reduce_segments_args *a = args;
    nz_stretch block = even_stretch(1, p->rows, p->columns);
    fold_input(a, (nz_number *)a->partials + p->partial, p->row * a->segments.width + p->column,
               &block);
}

/* Each round leaves its results in the first rows. */
static void join_pieces(const void *args, const nz_piece *p)
{
    const nz_reduce_segments_args *a = args;
    int64_t width = a->segments.width, count = p->count;
    nz_number *partials = (nz_number *)a->partials + p->partial;
    for (; count > JOIN_ROWS; count = nz_divide_up(count, JOIN_ROWS))
        for (int64_t row = 0; row < count; row += JOIN_ROWS)
            fold_partials(a, partials + row / JOIN_ROWS * width, partials + row * width,
                          nz_min(count - row, JOIN_ROWS), p->columns);
    nz_number *out = (nz_number *)a->out + p->segment * width + p->column;
    fold_partials(a, out, partials, count, p->columns);
    divide(a, out, 1, p->columns);
}

void NZ_FOR_TYPE(reduce_segments)(const nz_stream *stream, const void *args)
{
    static const nz_segment_steps steps = {reduce_whole, reduce_piece, join_pieces, NULL,
                                           sizeof(nz_number) * (NZ_PACK > 1 ? 1 : 2)};
    const nz_reduce_segments_args *a = args;
    nz_visit_segments(stream, &a->segments, &steps, a);
}
