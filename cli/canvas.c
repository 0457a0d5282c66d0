#include "cli/canvas.h"

#include "cli/cli.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { GLYPH_COLUMNS = 5, GLYPH_ROWS = 7, DOT = LETTER_HEIGHT / GLYPH_ROWS };

/* A byte for each row, with the leftmost dot in its highest bit. */
static const char letters[] = "0123456789,xeinrsty";
static const unsigned char glyphs[][GLYPH_ROWS] = {
    {0x0e, 0x11, 0x11, 0x11, 0x11, 0x11, 0x0e}, {0x04, 0x0c, 0x04, 0x04, 0x04, 0x04, 0x0e},
    {0x0e, 0x11, 0x01, 0x02, 0x04, 0x08, 0x1f}, {0x0e, 0x11, 0x01, 0x06, 0x01, 0x11, 0x0e},
    {0x02, 0x06, 0x0a, 0x12, 0x1f, 0x02, 0x02}, {0x1f, 0x10, 0x1e, 0x01, 0x01, 0x11, 0x0e},
    {0x0e, 0x10, 0x10, 0x1e, 0x11, 0x11, 0x0e}, {0x1f, 0x01, 0x02, 0x02, 0x04, 0x04, 0x04},
    {0x0e, 0x11, 0x11, 0x0e, 0x11, 0x11, 0x0e}, {0x0e, 0x11, 0x11, 0x0f, 0x01, 0x01, 0x0e},
    {0x00, 0x00, 0x00, 0x00, 0x00, 0x04, 0x08}, {0x00, 0x00, 0x11, 0x0a, 0x04, 0x0a, 0x11},
    {0x00, 0x00, 0x0e, 0x11, 0x1f, 0x10, 0x0f}, {0x04, 0x00, 0x0c, 0x04, 0x04, 0x04, 0x0e},
    {0x00, 0x00, 0x1e, 0x11, 0x11, 0x11, 0x11}, {0x00, 0x00, 0x17, 0x18, 0x10, 0x10, 0x10},
    {0x00, 0x00, 0x0f, 0x10, 0x0e, 0x01, 0x1e}, {0x08, 0x08, 0x1e, 0x08, 0x08, 0x08, 0x07},
    {0x00, 0x00, 0x11, 0x11, 0x0f, 0x01, 0x0e}};

canvas new_canvas(int width, int height)
{
    size_t size = (size_t)3 * width * height;
    return (canvas){width, height, memset(allocate(size, 1), 0xff, size)};
}

void fill(canvas *c, int left, int top, int width, int height, colour ink)
{
    const unsigned char rgb[] = {ink >> 16, ink >> 8, ink};
    for (int y = top > 0 ? top : 0; y < top + height && y < c->height; y++)
        for (int x = left > 0 ? left : 0; x < left + width && x < c->width; x++)
            memcpy(c->rgb + sizeof rgb * (y * c->width + x), rgb, sizeof rgb);
}

void write_line(canvas *c, int left, int top, const char *text, colour ink)
{
    for (; *text; text++, left += LETTER_WIDTH) {
        const char *letter = strchr(letters, *text);
        for (int row = 0; letter && row < GLYPH_ROWS; row++)
            for (int column = 0; column < GLYPH_COLUMNS; column++)
                if (glyphs[letter - letters][row] >> (GLYPH_COLUMNS - 1 - column) & 1)
                    fill(c, left + DOT * column, top + DOT * row, DOT, DOT, ink);
    }
}

void save_canvas(canvas *c, const char *path)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = c->width,
                       .height = c->height,
                       .format = PNG_FORMAT_RGB};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    void *file = allocate(size, 1);
    if (!png_image_write_to_memory(&image, file, &size, 0, c->rgb, 0, NULL))
        fail("%s: %s", path, image.message);
    write_bytes(path, file, size);
    free(file);
    free(c->rgb);
}
