/* A picture to draw on. What falls outside it is dropped. */
#ifndef NZ_CLI_CANVAS_H
#define NZ_CLI_CANVAS_H

#include <stdint.h>

/* In pixels. A letter's width has the gap after it. */
enum { LETTER_WIDTH = 12, LETTER_HEIGHT = 14 };

typedef uint32_t colour; /* 0xRRGGBB */

typedef struct canvas {
    int width, height;
    unsigned char *rgb;
} canvas;

/* It starts white, and saving ends it. */
canvas new_canvas(int width, int height);
void save_canvas(canvas *c, const char *path);

void fill(canvas *c, int left, int top, int width, int height, colour ink);

/* It has the digits, and just the letters that nz spy needs. */
void write_line(canvas *c, int left, int top, const char *text, colour ink);

#endif
