#include "picture.h"

#include <math.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VOXELS_PER_PIXEL = 2 };

typedef struct picture {
    int64_t width, height;
    unsigned char *rgb;
} picture;

/* x is forward and y is left, both in pixels. */
static unsigned char *pixel_at(const picture *p, int64_t x, int64_t y)
{
    return p->rgb + 3 * ((p->height - 1 - x) * p->width + p->width - 1 - y);
}

static double strength_at(const nz_tensor *map, int64_t cell)
{
    const int64_t *shape = nz_tensor_shape(map);
    const float *features = nz_tensor_data(map);
    double sum = 0;
    for (int64_t channel = 0; channel < shape[1]; channel++)
        sum += fabsf(features[channel * shape[2] * shape[3] + cell]);
    return sum;
}

static void draw_map(const picture *p, const nz_tensor *map)
{
    const int64_t *shape = nz_tensor_shape(map);
    double strongest = 1e-30;
    for (int64_t cell = 0; cell < shape[2] * shape[3]; cell++)
        strongest = fmax(strongest, strength_at(map, cell));
    for (int64_t y = 0; y < p->width; y++)
        for (int64_t x = 0; x < p->height; x++) {
            int64_t cell = y * shape[2] / p->width * shape[3] + x * shape[3] / p->height;
            double heat = sqrt(strength_at(map, cell) / strongest);
            unsigned char *pixel = pixel_at(p, x, y);
            pixel[0] = (unsigned char)(255 * fmin(1.6 * heat, 1));
            pixel[1] = (unsigned char)(220 * heat * heat);
            pixel[2] = (unsigned char)(30 + 400 * heat * (1 - heat) * (1 - heat));
        }
}

static void draw_sites(const picture *p, const nz_tensor *voxels)
{
    int64_t count = nz_tensor_nnz(voxels);
    const int32_t *y = (const int32_t *)nz_tensor_indices(voxels) + 2 * count, *x = y + count;
    for (int64_t i = 0; i < count; i++)
        memset(pixel_at(p, x[i] / VOXELS_PER_PIXEL, y[i] / VOXELS_PER_PIXEL), 235, 3);
}

bool draw_from_above(const char *path, const nz_tensor *voxels, const nz_tensor *map)
{
    const int64_t *grid = nz_tensor_shape(voxels);
    picture p = {(grid[2] - 1) / VOXELS_PER_PIXEL + 1, (grid[3] - 1) / VOXELS_PER_PIXEL + 1};
    if (nz_tensor_layout(map) != NZ_DENSE || nz_tensor_dtype(map) != NZ_FLOAT32 ||
        nz_tensor_rank(map) != 4 || nz_tensor_nnz(map) == 0) {
        fprintf(stderr, "%s: the model's output is not a float32 map [1, channels, y, x]\n", path);
        return false;
    }
    p.rgb = calloc(p.width * p.height, 3);
    if (!p.rgb) {
        perror(path);
        return false;
    }
    draw_map(&p, map);
    draw_sites(&p, voxels);
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = p.width,
                       .height = p.height,
                       .format = PNG_FORMAT_RGB};
    bool written = png_image_write_to_file(&image, path, 0, p.rgb, 0, NULL);
    if (written)
        printf("wrote %s\n", path);
    else
        fprintf(stderr, "%s: %s\n", path, image.message);
    free(p.rgb);
    return written;
}
