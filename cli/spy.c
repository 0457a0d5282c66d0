/* nz spy: counts the entries in each block of a matrix, and draws the blocks as dots. */
#include "cli/canvas.h"
#include "cli/cli.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In pixels. A thin matrix is stretched to the shortest side. */
enum { LONGEST_SIDE = 1000, SHORTEST_SIDE = 120, LARGEST_DOT = 48, SMALLEST_TILE = 8 };
enum { MARGIN = 20, TICK = 6, TICK_SPACING = 120, SCALE_WIDTH = 200, LINE = LETTER_HEIGHT + 16 };
enum { INK = 0x30343c, FRAME = 0x9aa0aa };

/* Every dot covers as many places, but for the last: uneven ones would draw false stripes. */
typedef struct axis {
    int64_t size, span; /* places in all, and under one dot */
    int dots, dot_pixels;
    int origin; /* on the canvas */
} axis;

typedef struct plot {
    axis rows, columns;
    int64_t *counts, most, entries;
} plot;

static int pixels_of(axis a)
{
    return a.dots * a.dot_pixels;
}

static axis cut(int64_t size, int64_t span, int dot_pixels)
{
    return (axis){size, span, size > 0 ? (int)((size - 1) / span + 1) : 1, dot_pixels};
}

static axis fit(int64_t size, int pixels, int smallest_dot)
{
    axis a = cut(size, size > 0 ? (size - 1) / (pixels / smallest_dot) + 1 : 1, 0);
    a.dot_pixels = pixels / a.dots < LARGEST_DOT ? pixels / a.dots : LARGEST_DOT;
    return a;
}

/* Few entries get large dots, so that each can be seen. */
static void lay_out(plot *p, int64_t rows, int64_t columns)
{
    int dot = p->entries > 500000 ? 1 : p->entries > 5000 ? 2 : p->entries > 100 ? 4 : 8;
    axis longer = fit(rows > columns ? rows : columns, LONGEST_SIDE, dot);
    p->rows = cut(rows, longer.span, longer.dot_pixels);
    p->columns = cut(columns, longer.span, longer.dot_pixels);
    axis *shorter = rows > columns ? &p->columns : &p->rows;
    if (pixels_of(*shorter) < SHORTEST_SIDE / 2)
        *shorter = fit(shorter->size, SHORTEST_SIDE, dot);
}

/* On the last two sparse axes. One axis alone is a row. */
static plot count_entries(const nz_tensor *coo)
{
    int last = nz_tensor_sparse_rank(coo) - 1;
    int64_t nnz = nz_tensor_nnz(coo);
    const void *indices = nz_tensor_indices(coo);
    nz_dtype dtype = nz_tensor_index_dtype(coo);
    plot p = {.entries = nnz};
    lay_out(&p, last > 0 ? nz_tensor_shape(coo)[last - 1] : 1, nz_tensor_shape(coo)[last]);
    p.counts = allocate((size_t)p.rows.dots * p.columns.dots, sizeof *p.counts);
    for (int64_t i = 0; i < nnz; i++) {
        int64_t row = last > 0 ? coordinate_at(indices, dtype, (last - 1) * nnz + i) : 0;
        int64_t column = coordinate_at(indices, dtype, last * nnz + i);
        int64_t count = ++p.counts[row / p.rows.span * p.columns.dots + column / p.columns.span];
        p.most = count > p.most ? count : p.most;
    }
    return p;
}

/* From light to dark, as `level` goes from 0 to 1. Even the lightest shows well on white. */
static colour shade(double level)
{
    static const colour stops[] = {0x6cc4b8, 0x2e96c0, 0x2a5cae, 0x362478, 0x140a2c};
    double place = level * (COUNT_OF(stops) - 1);
    int stop = (int)fmin(place, COUNT_OF(stops) - 2);
    colour mixed = 0;
    for (int shift = 0; shift < 24; shift += 8) {
        double from = stops[stop] >> shift & 0xff, to = stops[stop + 1] >> shift & 0xff;
        mixed |= (colour)lround(from + (to - from) * (place - stop)) << shift;
    }
    return mixed;
}

/* The scale is logarithmic, or one dense block would wash out the rest. */
static void draw_dots(canvas *c, const plot *p)
{
    int width = p->columns.dot_pixels, height = p->rows.dot_pixels;
    int gap = width >= SMALLEST_TILE && height >= SMALLEST_TILE && p->most == 1;
    for (int row = 0; row < p->rows.dots; row++)
        for (int column = 0; column < p->columns.dots; column++) {
            double count = (double)p->counts[row * p->columns.dots + column];
            if (count > 0)
                fill(c, p->columns.origin + column * width, p->rows.origin + row * height,
                     width - gap, height - gap,
                     shade(p->most > 1 ? log(count) / log((double)p->most) : 0.65));
        }
}

/* Ticks are 1, 2 or 5 times a power of ten apart. */
static void draw_ticks(canvas *c, axis along, int edge, bool across)
{
    double pixels_per_place = along.dot_pixels / (double)along.span;
    double least = fmax(1, TICK_SPACING / pixels_per_place), power = floor(log10(least));
    double unit = pow(10, power);
    int factor = least <= unit ? 1 : least <= 2 * unit ? 2 : least <= 5 * unit ? 5 : 10;
    for (int n = 0; n == 0 || n * unit < (double)along.size; n += factor) {
        char label[32];
        if (n > 0 && power >= 6)
            snprintf(label, sizeof label, "%de%d", n, (int)power);
        else
            snprintf(label, sizeof label, "%.0f", n * unit);
        int at = along.origin + (int)((n * unit + 0.5) * pixels_per_place);
        int width = LETTER_WIDTH * (int)strlen(label);
        if (across) {
            fill(c, at, edge - TICK, 1, TICK, FRAME);
            write_line(c, at - width / 2 + 1, edge - 2 * TICK - LETTER_HEIGHT, label, INK);
        } else {
            fill(c, edge - TICK, at, TICK, 1, FRAME);
            write_line(c, edge - 2 * TICK - width, at - LETTER_HEIGHT / 2, label, INK);
        }
    }
}

static void draw_frame(canvas *c, const plot *p)
{
    int left = p->columns.origin - 2, top = p->rows.origin - 2;
    int width = pixels_of(p->columns) + 4, height = pixels_of(p->rows) + 4;
    fill(c, left, top, width, height, FRAME);
    fill(c, left + 1, top + 1, width - 2, height - 2, 0xffffff);
    draw_ticks(c, p->columns, top, true);
    draw_ticks(c, p->rows, left, false);
}

static void draw_scale(canvas *c, int left, int top, const char *label)
{
    write_line(c, left, top, "1", INK);
    left += 2 * LETTER_WIDTH;
    for (int x = 0; x < SCALE_WIDTH; x++)
        fill(c, left + x, top, 1, LETTER_HEIGHT, shade(x / (SCALE_WIDTH - 1.0)));
    write_line(c, left + SCALE_WIDTH + LETTER_WIDTH, top, label, INK);
}

static void draw(plot *p, const char *path)
{
    char title[128], scale[128];
    int title_letters =
        snprintf(title, sizeof title, "%" PRId64 " x %" PRId64 ", %" PRId64 " %s", p->rows.size,
                 p->columns.size, p->entries, p->entries == 1 ? "entry" : "entries");
    int scale_letters =
        snprintf(scale, sizeof scale, "%" PRId64 " entries in %" PRId64 " x %" PRId64, p->most,
                 p->rows.span, p->columns.span);
    int label_letters = (int)fmin(7, 1 + log10((double)p->rows.size + 1));
    int left = p->columns.origin = MARGIN + LETTER_WIDTH * label_letters + 2 * TICK;
    int top = p->rows.origin = MARGIN + 2 * LINE + TICK, bottom = top + pixels_of(p->rows);
    double width = fmax(pixels_of(p->columns) + MARGIN, LETTER_WIDTH * title_letters);
    if (p->most > 1)
        width = fmax(width, SCALE_WIDTH + LETTER_WIDTH * (3 + scale_letters));
    canvas c = new_canvas(left + (int)width + MARGIN, bottom + MARGIN + (p->most > 1 ? LINE : 0));
    write_line(&c, left, MARGIN, title, INK);
    draw_frame(&c, p);
    draw_dots(&c, p);
    if (p->most > 1)
        draw_scale(&c, left, bottom + LINE - LETTER_HEIGHT, scale);
    save_canvas(&c, path);
}

int spy_command(nz_context *ctx, const arguments *args)
{
    const char *path = args->operands.items[0];
    if (args->outputs.count != 1 || !has_extension(args->outputs.items[0], ".png"))
        fail_usage("spy needs one picture to write, as -o OUT.png");
    nz_tensor *x = read_tensor(ctx, path, sole_read_options(args)), *coo;
    if (nz_tensor_rank(x) == 0)
        fail("%s: a scalar has no axes to draw", path);
    begin_progress("drawing", path);
    check(nz_to_sparse_coo(ctx, x, 0, &coo));
    plot p = count_entries(coo);
    draw(&p, args->outputs.items[0]);
    end_progress();
    free(p.counts);
    nz_tensor_release(coo);
    nz_tensor_release(x);
    return EXIT_SUCCESS;
}
