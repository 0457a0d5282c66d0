/* Where the first greatest element of each column of each segment is. NaN is the greatest. */
#include "kernels/dense/cpu/fold.h"

NZ_REDUCE_KERNELS(NZ_DECLARE_KERNEL)

enum {
    BLOCK = 32 * NZ_PACK, /* the elements of a single column whose maximum is taken at once */
    FEW = 8               /* the elements that are quicker to compare one by one */
};

/* A row of a piece. It is as wide as a number, so that both fill a vector alike. */
typedef __typeof__(__builtin_choose_expr(sizeof(nz_number) == 4, (int32_t)0, (int64_t)0)) place;

NZ_INLINE bool beats(nz_number x, nz_number best)
{
    return !(x <= best) & !nz_is_nan(best);
}

/* Where the maximum `best` first is. */
NZ_INLINE int64_t find(const nz_number *x, int64_t count, nz_number best)
{
    nz_pack wanted = nz_pack_of(best);
    for (int64_t at = 0;; at += NZ_PACK) {
        nz_pack v = nz_load_within(x + at, 0, (int)nz_min(count - at, NZ_PACK), best);
        unsigned found = nz_is_nan(best) ? nz_lanes_beyond(v, v)
                                         : nz_lanes_beyond(wanted, v) ^ ((1U << NZ_PACK) - 1);
        if (found)
            return at + __builtin_ctz(found);
    }
}

/* Only the block with the maximum is read twice. */
NZ_INLINE int64_t search_row(const nz_number *x, int64_t count)
{
    int64_t at = 0;
    nz_number best = x[0];
    if (count <= FEW) {
        for (int64_t i = 1; i < count; i++) {
            int64_t better = -(int64_t)beats(x[i], best);
            at ^= (at ^ i) & better;
            best = x[at];
        }
        return at;
    }
    for (int64_t first = 0; first < count; first += BLOCK) {
        nz_pack lanes = nz_fold_row(x + first, nz_min(count - first, BLOCK), NZ_REDUCE_MAX);
        nz_number most = nz_fold_lanes(lanes, NZ_REDUCE_MAX);
        if (beats(most, best)) {
            best = most;
            at = first;
        }
    }
    return at + find(x + at, count - at, best);
}

static void search_wide(place *restrict at, const nz_number *x, int64_t rows, int64_t stride,
                        int64_t columns)
{
    _Alignas(nz_pack) nz_number best[NZ_PANEL_COLUMNS];
    memcpy(best, x, columns * sizeof *best);
    memset(at, 0, columns * sizeof *at);
    for (place row = 1; row < rows; row++) {
        x += stride;
#pragma omp simd
        for (int64_t c = 0; c < columns; c++) {
            nz_number value = x[c], old = best[c];
            place was = at[c];
            best[c] = beats(value, old) ? value : old;
            at[c] = beats(value, old) ? row : was;
        }
    }
}

/* The better of two rows of the column that starts at x, and the earlier if they tie. */
NZ_INLINE int64_t better_row(const nz_number *x, int64_t stride, int64_t a, int64_t b)
{
    int64_t early = nz_min(a, b), late = nz_max(a, b);
    return beats(x[late * stride], x[early * stride]) ? late : early;
}

/* Many narrow rows are read as fewer wide ones, whose winners then compete. */
static void search_columns(int64_t *out, const nz_number *x, int64_t rows, int64_t stride,
                           int64_t columns)
{
    _Alignas(nz_pack) place at[NZ_PANEL_COLUMNS];
    bool narrow = columns == stride && columns < 2 * NZ_PACK && rows > NZ_FOLD_FEW_ROWS;
    int64_t side = narrow ? NZ_PACK : 1, tall = narrow ? rows / NZ_PACK : rows;
    search_wide(at, x, tall, side * stride, side * columns);
    for (int64_t c = 0; c < columns; c++)
        out[c] = at[c] * side;
    for (int64_t c = 0; narrow && c < columns; c++) {
        for (int64_t i = 1; i < side; i++)
            out[c] = better_row(x + c, stride, out[c], at[i * columns + c] * side + i);
        for (int64_t row = tall * side; row < rows; row++)
            out[c] = better_row(x + c, stride, out[c], row);
    }
}

static __attribute__((noinline)) void search(int64_t *out, const nz_number *x, int64_t segments,
                                             int64_t rows, int64_t width, int64_t columns)
{
    for (int64_t i = 0; width == 1 && i < segments; i++)
        out[i] = search_row(x + i * rows, rows);
    for (int64_t i = 0; width > 1 && i < segments; i++)
        search_columns(out + i * width, x + i * rows * width, rows, width, columns);
}

static void search_whole(const void *args, const nz_stretch *s)
{
    const nz_argmax_segments_args *a = args;
    int64_t width = a->segments.width, rows = s->bounds.length, first = s->segments.begin;
    search(a->out + first * width + s->column,
           (const nz_number *)a->in + first * rows * width + s->column, s->segments.end - first,
           rows, width, s->columns);
}

/* The partial results are rows of the whole array. */
static void search_piece(const void *args, const nz_piece *p)
{
    const nz_argmax_segments_args *a = args;
    int64_t width = a->segments.width, *out = a->partials + p->partial;
    search(out, (const nz_number *)a->in + p->row * width + p->column, 1, p->rows, width,
           p->columns);
    for (int64_t c = 0; c < p->columns; c++)
        out[c] += p->row;
}

static void join_pieces(const void *args, const nz_piece *p)
{
    const nz_argmax_segments_args *a = args;
    const nz_number *x = (const nz_number *)a->in + p->column;
    int64_t width = a->segments.width, *best = a->partials + p->partial;
    for (int64_t i = 1; i < p->count; i++)
        for (int64_t c = 0; c < p->columns; c++)
            best[c] = better_row(x + c, width, best[c], best[i * width + c]);
    for (int64_t c = 0; c < p->columns; c++)
        a->out[p->segment * width + p->column + c] = best[c] - p->row;
}

void NZ_FOR_TYPE(argmax_segments)(const nz_stream *stream, const void *args)
{
    static const nz_segment_steps steps = {search_whole, search_piece, join_pieces, NULL,
                                           sizeof(nz_number) * (NZ_PACK > 1 ? 2 : 4)};
    const nz_argmax_segments_args *a = args;
    nz_visit_segments(stream, &a->segments, &steps, a);
}
